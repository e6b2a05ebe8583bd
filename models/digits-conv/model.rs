//! A convolutional classifier of handwritten digits.

use marline::nn::{conv2d, linear};
use marline::{Builder, Diagram, Pool, Result, Scope, Window, Wire};

/// 8 × 8 pixels from 0 to 16, row by row, to a score for each digit and the best one.
pub fn classifier() -> Result<Diagram> {
    let g = Builder::new();
    let image = (g.input("pixels", "f32[batch, 64]") / 16.0).reshape(("batch", 1, 8, 8)).named("image");
    let edges = stage(g.scope("first"), image, 16).named("edges");
    let strokes = stage(g.scope("second"), edges, 32).named("strokes");
    let logits = linear(g.scope("head"), strokes.reshape(("batch", 32 * 2 * 2)), 10);
    g.finish([("logits", logits), ("digit", logits.argmax(-1))])
}

/// A 3 × 3 convolution, then the largest of each 2 × 2 square.
fn stage<'g>(p: Scope<'g>, x: Wire<'g>, channels: usize) -> Wire<'g> {
    let maps = conv2d(p, x, channels, 3, 1, 1).relu();
    maps.reduce_window(Pool::Max, Window::new([1, 1, 2, 2]).strides([1, 1, 2, 2]))
}
