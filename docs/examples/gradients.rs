//! Gradients are diagrams: differentiate one twice for Newton's method, and ask which pixels a digit's loss rests on.

use marline::{Builder, Diagram, Ndarray, Result, Tensor, Weights};

fn main() -> Result<()> {
    newton()?;
    saliency()
}

/// Minimises `exp(x) - 2x`, which is least at `log(2)`.
fn newton() -> Result<()> {
    let g = Builder::new();
    let x = g.input("x", "f64[]");
    let slope = g.finish([("y", x.exp() - 2.0 * x)])?.grad("y", &["x"])?;
    println!("{slope}");

    let program = slope.grad("grad.x", &["x"])?.prepare(Ndarray::new(), &Weights::new())?;
    let mut x = 0.0;
    for _ in 0..5 {
        let derivatives = program.run(&[Tensor::scalar(x)])?;
        x -= derivatives[0].as_slice::<f64>()?[0] / derivatives[1].as_slice::<f64>()?[0];
        println!("x = {x}");
    }
    println!("log(2) = {}\n", std::f64::consts::LN_2);
    Ok(())
}

/// Prints the first held-out digit beside the size of the loss's gradient at each of its pixels.
fn saliency() -> Result<()> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/models/digits");
    let weights = Weights::open(format!("{folder}/weights.safetensors"))?;
    let data = Weights::open(format!("{folder}/held-out.npz"))?;
    let gradient = Diagram::load(format!("{folder}/scored.json"))?.grad("loss", &["pixels"])?;
    let pixels = data.get("pixels")?;
    let outputs = gradient.prepare(Ndarray::new(), &weights)?.run(&[pixels.clone(), data.get("label")?])?;
    println!("{:20}gradient", "image");
    for (left, right) in shaded(&pixels.as_slice()?[..64]).iter().zip(shaded(&outputs[1].as_slice()?[..64])) {
        println!("{left:20}{right}");
    }
    Ok(())
}

fn shaded(square: &[f32]) -> Vec<String> {
    let largest = square.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let shade = |value: &f32| ["  ", "░░", "▒▒", "▓▓", "██"][(4.0 * value.abs() / largest).round() as usize];
    square.chunks(8).map(|row| row.iter().map(shade).collect()).collect()
}
