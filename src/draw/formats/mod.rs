//! A drawing as text. Each format has one function through which every user's name passes.

pub(super) mod dot;
pub(super) mod html;
pub(super) mod svg;
pub(super) mod tikz;

use super::scene::Stretch;

/// Each stretch of a path, and whether the pen has to move to its start.
fn strokes(stretches: &[Stretch]) -> impl Iterator<Item = (&Stretch, bool)> {
    let ends = std::iter::once(None).chain(stretches.iter().map(|stretch| Some(stretch.to)));
    stretches.iter().zip(ends).map(|(stretch, pen)| (stretch, pen != Some(stretch.from)))
}

/// A length to a tenth of a pixel, which prints briefly.
fn tenths(length: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (length * 10.0).round() / 10.0 + 0.0
}
