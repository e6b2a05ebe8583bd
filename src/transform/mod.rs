//! Maps from diagrams to diagrams.

mod cost;
mod functor;
mod grad;
mod lower;
mod params;
mod quantize;
mod rename;
mod replay;

pub use cost::Cost;
pub use functor::{Functor, Image, Source};
pub(crate) use lower::Keep;
pub use quantize::Quantization;
