//! Maps from diagrams to diagrams.

mod checkpoint;
mod compose;
mod cost;
mod definitions;
mod functor;
mod grad;
mod lower;
mod mapper;
mod params;
mod quantize;
mod rename;
mod replay;
mod rewrite;
mod select;
#[cfg(test)]
mod tests;
pub(crate) mod training;
mod vmap;
mod wires;

pub use cost::Cost;
pub use functor::{Functor, OpImage, SourceOp};
pub(crate) use lower::Keep;
pub(crate) use quantize::Narrowed;
pub use quantize::Quantization;
pub(crate) use rewrite::{Fidelity, Given, Sides};
pub use rewrite::{Firing, Match, Rewrite, Rewritten};
