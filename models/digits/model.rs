//! A classifier of handwritten digits with one hidden layer.

use marline::nn::linear;
use marline::{Builder, Diagram, Result};

/// 8 × 8 pixels from 0 to 16, row by row, to a score for each digit and the best one.
pub fn classifier() -> Result<Diagram> {
    let g = Builder::new();
    let pixels = g.input("pixels", "f32[batch, 64]");
    let hidden = linear(g.scope("hidden"), pixels / 16.0, 64).relu().named("features");
    let logits = linear(g.scope("head"), hidden, 10);
    g.finish([("logits", logits), ("digit", logits.argmax(-1))])
}
