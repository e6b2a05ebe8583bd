//! The program of docs/tutorial.md: a classifier of digits, from its definition to an ONNX file.

use marline::draw::Drawing;
use marline::train::Trainer;
use marline::{Builder, DType, Diagram, Native, Quantization, Result, Rewrite, Tensor, Weights, nn};

fn classifier() -> Result<Diagram> {
    let g = Builder::new();
    let pixels = g.input("pixels", "f32[batch, 64]");
    let label = g.input("label", "i64[batch]");
    let sums = nn::linear(g.scope("hidden"), pixels / 16.0, 64);
    let logits = nn::linear(g.scope("head"), sums * sums.sigmoid(), 10);
    let digit = logits.argmax(-1);
    let accuracy = digit.eq(label).cast(DType::F32).mean(..);
    g.finish([("digit", digit), ("accuracy", accuracy), ("loss", nn::cross_entropy(logits, label))])
}

fn examples(file: &str) -> Result<[Tensor; 2]> {
    let tensors = Weights::open(format!("models/digits/{file}"))?;
    Ok([tensors.get("pixels")?, tensors.get("label")?])
}

fn accuracy(model: &Diagram, weights: &Weights) -> Result<f32> {
    let program = model.prepare(Native::new(), weights)?;
    program.run(&examples("held-out.npz")?)?[1].item()
}

fn main() -> Result<()> {
    let folder = std::env::temp_dir();
    let model = classifier()?;
    println!("{model}");

    let g = Builder::new();
    let scores = g.input("pixels", "f32[batch, 64]").matmul(g.param("weight", (10, 64)));
    println!("{}\n", g.finish([("scores", scores)]).unwrap_err());

    Drawing::new(&model).title("digits").save(folder.join("digits.html"))?;

    let trainer = Trainer::new(&model, "loss").learning_rate(0.03).cosine_decay(true).epochs(30);
    let weights = trainer.fit(Native::new(), &examples("train.npz")?, &Weights::new())?;
    println!("trained:   {:.3}", accuracy(&model, &weights)?);

    let silu = Rewrite::new("silu", |[x]| x * x.sigmoid(), |[x]| x.silu());
    silu.check()?;
    let model = model.rewrite(&[silu])?;
    println!("rewritten: {:.3}", accuracy(&model, &weights)?);

    let (narrow, narrow_weights) = model.quantize(&weights, Quantization::Q8)?;
    println!("quantized: {:.3}", accuracy(&narrow, &narrow_weights)?);

    weights.save(folder.join("digits.safetensors"))?;
    model.clone().with_weights_location("digits.safetensors").save(folder.join("digits.json"))?;
    marline::onnx::export(&model, &weights, folder.join("digits.onnx"))?;
    println!("the files are in {}", folder.display());
    Ok(())
}
