//! Maps from diagrams to diagrams.

mod cost;
mod functor;
mod lower;
mod rename;

pub use cost::Cost;
pub use functor::{Functor, Image, Source};
pub(crate) use lower::Keep;
