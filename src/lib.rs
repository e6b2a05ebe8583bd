//! A CPU tensor engine whose programs are typed string diagrams.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod error;
mod formats;
#[cfg(feature = "hub")]
pub mod hub;
mod limits;
mod tensor;
mod types;
mod weights;

pub use half::{bf16, f16};

pub use error::{Error, ErrorKind, Location, Result};
pub use tensor::{Complex, Element, Tensor};
pub use types::{Condition, DType, Dim, Scalar, Shape, Type};
pub use weights::Weights;

/// Reading tensors for a program's inputs, and writing files so that a failure loses nothing.
pub mod files {
    pub use crate::formats::{AtomicFile, NpyWriter, Table, read_input, read_inputs, write};
}
