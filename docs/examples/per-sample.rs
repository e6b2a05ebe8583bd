//! Per-sample gradients: write the loss of one example, differentiate it, and map that over a batch.
//!
//! The digits whose gradients are longest are those that the classifier finds hardest.

use marline::{Builder, Diagram, Native, Result, Weights};

fn main() -> Result<()> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/models/digits");
    let weights = Weights::open(format!("{folder}/weights.safetensors"))?;
    let data = Weights::open(format!("{folder}/held-out.npz"))?;

    // The stored model scores a batch. Here its batch is one digit.
    let model = Diagram::load(format!("{folder}/scored.json"))?.substitute([("batch", 1)])?;
    let params: Vec<String> = model.params().iter().map(|param| param.name().to_owned()).collect();
    let gradient = model.grad("loss", &params)?;

    // The length of all of one digit's gradients together.
    let g = Builder::new();
    let wires: Vec<_> = gradient.outputs().iter().map(|port| g.input(port.name(), port.ty().clone())).collect();
    let squares: Vec<_> = wires[1..].iter().map(|&slope| (slope * slope).sum(..).unsqueeze(0)).collect();
    let length = g.finish([("loss", wires[0]), ("length", g.concat(&squares, 0).sum(0).sqrt())])?;

    // The params stay shared, so each layer's forward pass is still one product for all the digits.
    let per_sample = gradient.then(&length)?.vmap(&["pixels", "label"], "digits")?;
    let program = per_sample.prepare(Native::new(), &weights)?;
    println!("{program}");

    let (pixels, labels) = (data.get("pixels")?, data.get("label")?);
    let count = labels.len();
    let outputs = program.run(&[pixels.reshaped([count, 1, 64])?, labels.reshaped([count, 1])?])?;
    let (losses, lengths) = (outputs[0].as_slice::<f32>()?, outputs[1].as_slice::<f32>()?);

    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
    println!("digit  label   loss  gradient");
    for &digit in &order[..5] {
        let label = labels.as_slice::<i64>()?[digit];
        println!("{digit:5}  {label:5}  {:5.2}  {:8.2}", losses[digit], lengths[digit]);
    }
    println!("the median gradient of {count} digits is {:.4}", lengths[order[count / 2]]);
    Ok(())
}
