//! Trains a small network on one curve, quantizes it, and then teaches it another through a LoRA adapter.

use marline::lora::{Adapter, Lora};
use marline::train::Trainer;
use marline::{Builder, Diagram, Native, Quantization, Result, Tensor, Weights, nn};

fn network() -> Result<Diagram> {
    let g = Builder::new();
    let (x, y) = (g.input("x", "f32[batch, 1]"), g.input("y", "f32[batch, 1]"));
    let hidden = (0..3).fold(x, |x, layer| nn::linear(g.scope("layers").at(layer), x, 64).gelu());
    let miss = nn::linear(g.scope("head"), hidden, 1) - y;
    g.finish([("loss", (miss * miss).mean(..))])
}

fn curve(height: fn(f32) -> f32) -> Result<[Tensor; 2]> {
    let xs: Vec<f32> = (0..256).map(|index| index as f32 / 64.0 - 2.0).collect();
    Ok([Tensor::new([256, 1], xs.clone())?, Tensor::new([256, 1], xs.into_iter().map(height).collect())?])
}

fn main() -> Result<()> {
    let (network, old, new) = (network()?, curve(f32::sin)?, curve(f32::cos)?);
    let report = |what: &str, diagram: &Diagram, weights: &Weights| -> Result<()> {
        println!("{what:>9}: loss {:.4}", diagram.prepare(Native::new(), weights)?.run(&new)?[0].item::<f32>()?);
        Ok(())
    };
    let trainer = |diagram: &Diagram| Trainer::new(diagram, "loss").learning_rate(0.01).cosine_decay(true).epochs(40);
    let weights = trainer(&network).fit(Native::new(), &old, &Weights::new())?;
    let (narrow, narrow_weights) = network.quantize(&weights, Quantization::Q8)?;
    report("before", &narrow, &narrow_weights)?;

    // The rewrite finds the products by itself, quantized or not. Only the thin factors are trained.
    let adapter = Lora::new(2).targets(["layers.1", "layers.2"]).adapter_for(&narrow)?;
    let (adapted, start) = narrow.adapted(&narrow_weights, &adapter)?;
    let trained = trainer(&adapted).adapter(&adapter).fit(Native::new(), &new, &start)?;
    report("adapted", &adapted, &trained)?;

    let folder = std::env::temp_dir().join("marline-lora");
    adapter.with_weights(&trained)?.save(&folder)?;
    report("merged", &network, &Adapter::open(&folder)?.merge_into(&network, &weights)?)?;
    println!("the adapter is in {}", folder.display());
    Ok(())
}
