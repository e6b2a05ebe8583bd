//! Defines a small network, trains it to tell two interlocking spirals apart, and runs it on new points.

use std::f32::consts::PI;
use std::ops::ControlFlow;

use marline::train::{Optimizer, Trainer};
use marline::{Builder, DType, Diagram, Native, Result, Tensor, Weights, nn};

fn network() -> Result<Diagram> {
    let g = Builder::new();
    let (point, arm) = (g.input("point", "f32[batch, 2]"), g.input("arm", "i64[batch]"));
    let hidden = (0..2).fold(point, |x, layer| nn::linear(g.scope("layers").at(layer), x, 32).gelu());
    let logits = nn::linear(g.scope("head"), hidden, 2);
    g.finish([
        ("loss", nn::cross_entropy(logits, arm)),
        ("accuracy", logits.argmax(-1).eq(arm).cast(DType::F32).mean(..)),
    ])
}

/// Points along the two arms, in turn, and the arm of each.
fn spirals(count: usize) -> Result<[Tensor; 2]> {
    let point = |index: usize| {
        let radius = 0.3 + 2.0 * index as f32 / count as f32;
        let angle = PI * (radius + (index % 2) as f32);
        [radius * angle.cos(), radius * angle.sin()]
    };
    let arms = (0..count as i64).map(|index| index % 2).collect();
    Ok([Tensor::new([count, 2], (0..count).flat_map(point).collect())?, Tensor::vector(arms)])
}

fn main() -> Result<()> {
    let network = network()?;
    let trainer =
        Trainer::new(&network, "loss").optimizer(Optimizer::adamw()).learning_rate(0.02).epochs(30).validation(0.2);
    let weights = trainer.fit_with(Native::new(), &spirals(400)?, &Weights::new(), |progress| {
        if progress.ends_epoch && progress.epoch % 5 == 0 {
            println!("epoch {:>2}: loss {:.4}, validation {:.4?}", progress.epoch, progress.loss, progress.validation);
        }
        ControlFlow::Continue(())
    })?;
    let scores = network.prepare(Native::new(), &weights)?.run(&spirals(333)?)?;
    println!("accuracy on new points: {}", scores[1]);
    Ok(())
}
