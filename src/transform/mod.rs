//! Maps from diagrams to diagrams.

mod functor;
mod lower;
mod rename;

pub use functor::{Functor, Image, Source};
pub(crate) use lower::Keep;
