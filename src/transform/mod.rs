//! Maps from diagrams to diagrams.

mod cost;
mod functor;
mod grad;
mod lower;
mod mapper;
mod params;
mod quantize;
mod rename;
mod replay;
mod select;

pub use cost::Cost;
pub use functor::{Functor, OpImage, SourceOp};
pub(crate) use lower::Keep;
pub use quantize::Quantization;
