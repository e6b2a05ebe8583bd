//! A drawing as text. Each format has one function through which every user's name passes.

pub(super) mod dot;
pub(super) mod html;
pub(super) mod svg;
pub(super) mod tikz;

/// A length to a tenth of a pixel, which prints briefly.
fn tenths(length: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (length * 10.0).round() / 10.0 + 0.0
}
