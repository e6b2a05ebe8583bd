//! An op of our own, with a kernel and a derivative, and a network that is trained through it.
//!
//! The op rounds to a few levels. Its true slope is zero, so nothing before it would learn; the derivative that we give
//! it lets the gradient straight through.

use marline::train::{Optimizer, Trainer};
use marline::{Builder, Definition, Diagram, Native, Ndarray, Result, Tensor, Weights, WithKernels, nn};

const LEVELS: f32 = 8.0;

fn staircase() -> Result<Definition> {
    let g = Builder::new();
    let x = g.input("x", "f32[rows, columns]");
    let body = g.finish([("y", (x.maximum(-1).minimum(1) * LEVELS).round() / LEVELS)])?;

    let g = Builder::new();
    let (x, dy) = (g.input("x", "f32[rows, columns]"), g.input("dy", "f32[rows, columns]"));
    let derivative = g.finish([("dx", x.abs().le(1).select(dy, 0))])?;
    body.custom_op("staircase")?.with_derivative(derivative)
}

fn network(staircase: &Definition) -> Result<Diagram> {
    let g = Builder::new();
    let (x, target) = (g.input("x", "f32[batch, 1]"), g.input("target", "f32[batch, 1]"));
    let [hidden] = g.root().call_n(staircase, &[nn::linear(g.scope("hidden"), x, 32)]);
    let miss = nn::linear(g.scope("head"), hidden, 1) - target;
    g.finish([("loss", (miss * miss).mean(..))])
}

fn main() -> Result<()> {
    let staircase = staircase()?;
    let backend = WithKernels::new(Native::new()).kernel(&staircase, |operands, results| {
        let steps =
            operands[0].as_slice::<f32>()?.iter().map(|x| (x.clamp(-1.0, 1.0) * LEVELS).round_ties_even() / LEVELS);
        Ok(vec![Tensor::new(results[0].shape(), steps.collect())?])
    });
    let points: Vec<f32> = (0..256).map(|index| index as f32 / 64.0 - 2.0).collect();
    let wave = points.iter().map(|x| (3.0 * x).sin()).collect();
    let data = [Tensor::new([256, 1], points)?, Tensor::new([256, 1], wave)?];

    // The reference backend has no kernel, so it runs the body.
    let g = Builder::new();
    let alone = g.finish([("y", g.root().call(&staircase, &[g.input("x", "f32[n, 1]")])[0])])?;
    marline::verify(&alone, &Weights::new(), &data[..1], backend.clone(), Ndarray::new())?;
    println!("the kernel agrees with the body");

    let network = network(&staircase)?;
    let trainer = Trainer::new(&network, "loss").optimizer(Optimizer::adamw()).learning_rate(0.03).epochs(60);
    let weights = trainer.fit(backend.clone(), &data, &Weights::new())?;

    let program = network.prepare(backend, &weights)?;
    println!("{program}\nmean squared error after training: {}", program.run(&data)?[0]);
    Ok(())
}
