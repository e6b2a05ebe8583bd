//! States a rule, checks it and applies it to a model; then shows a false rule being caught.

use marline::{Builder, Diagram, Native, Result, Rewrite, Tensor, Weights, nn};

/// Three calls of a layer whose gate is spelt out.
fn model() -> Result<Diagram> {
    let g = Builder::new();
    let x = g.input("x", "f32[batch, 4]");
    let hidden = nn::linear_no_bias(g.scope("up"), x, 4);
    let layer = g.finish([("y", x + (hidden.sigmoid() * hidden).named("gate"))])?.define("layer");

    let g = Builder::new();
    let y = (0..3).fold(g.input("x", "f32[batch, 4]"), |x, index| g.scope("layers").at(index).call(&layer, &[x])[0]);
    g.finish([("y", y)])
}

fn main() -> Result<()> {
    let silu = Rewrite::new("silu", |[x]| x * x.sigmoid(), |[x]| x.silu());
    silu.check()?;
    println!("the rule `silu` holds");

    let model = model()?;
    let rewritten = model.rewrite_with_report(&[silu])?;
    rewritten.firings().iter().for_each(|firing| println!("fired: {firing}"));
    println!("\n{}", rewritten.diagram());

    let matrix = Tensor::new([4, 4], (0..16).map(|index| (index as f32).sin()).collect())?;
    let weights: Weights = model.params().iter().map(|param| (param.name(), matrix.clone())).collect();
    let x = [Tensor::new([1, 4], vec![0.5f32, -1.0, 2.0, 0.0])?];
    println!("before: {}", model.prepare(Native::new(), &weights)?.run(&x)?[0]);
    println!("after:  {}\n", rewritten.diagram().prepare(Native::new(), &weights)?.run(&x)?[0]);

    let linear_relu = Rewrite::new("relu is linear", |[a, b]| (a + b).relu(), |[a, b]| a.relu() + b.relu());
    let refusal = linear_relu.check().expect_err("relu is not linear");
    println!("{refusal}");
    Ok(())
}
