//! A CPU tensor engine whose programs are typed string diagrams.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod error;
mod limits;
mod tensor;
mod types;

pub use half::{bf16, f16};

pub use error::{Error, ErrorKind, Location, Result};
pub use tensor::{Complex, Element, Tensor};
pub use types::{Condition, DType, Dim, Scalar, Shape, Type};
