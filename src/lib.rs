//! A CPU tensor engine whose programs are typed string diagrams.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod backend;
mod diagram;
pub mod draw;
mod error;
mod formats;
#[cfg(feature = "hub")]
pub mod hub;
mod interpreter;
mod limits;
pub mod nn;
mod ops;
#[cfg(feature = "pretrained")]
pub mod pretrained;
mod tensor;
pub mod train;
mod transform;
mod types;
mod weights;

pub use half::{bf16, f16};

pub use backend::{Backend, Call, Native, Ndarray, Verify, conformance, verify};
pub use diagram::{Builder, Definition, Diagram, Operand, Operation, Port, Scope, Wire};
pub use error::{Error, ErrorKind, Location, Result};
pub use formats::files;
#[cfg(feature = "onnx")]
pub use formats::onnx;
pub use interpreter::{KernelTime, Plan, Program, Resident};
pub use ops::arange::Bound;
pub use ops::attention::Attention;
pub use ops::conv::Conv;
pub use ops::gather::Combine;
pub use ops::primitive::{MapOp, Nan, Primitive, ReduceOp, Sliding};
pub use ops::reduce::{Axes, keepdims};
pub use ops::slice::{Index, Indices, step};
pub use ops::window::{Pool, Window};
pub use tensor::{Complex, Element, Tensor};
pub use transform::{Cost, Functor, Image, Quantization, Source};
pub use types::{Condition, DType, Dim, Scalar, Shape, Type};
pub use weights::Weights;

/// The manual's Rust snippets, run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/backends.md")]
    struct Backends;
    #[doc = include_str!("../docs/building.md")]
    struct Building;
    #[doc = include_str!("../docs/idea.md")]
    struct Idea;
    #[doc = include_str!("../docs/training.md")]
    struct Training;
    #[doc = include_str!("../docs/drawing.md")]
    struct Drawing;
    #[doc = include_str!("../docs/graph-files.md")]
    struct GraphFiles;
    #[cfg(feature = "onnx")]
    #[doc = include_str!("../docs/onnx.md")]
    struct Onnx;
    #[doc = include_str!("../docs/tensor-files.md")]
    struct TensorFiles;
    #[cfg(feature = "pretrained")]
    #[doc = include_str!("../docs/models.md")]
    struct Models;
}
