//! A CPU tensor engine whose programs are typed string diagrams.
//!
//! A [`Builder`] records ops on [`Wire`]s and checks every dtype and symbolic shape as it goes. The [`Diagram`] that it
//! gives is a value: it composes, differentiates, draws and saves as JSON. Joined with [`Weights`] and a [`Backend`], it
//! becomes a [`Program`] that runs on [`Tensor`]s.
//!
//! ```
//! use marline::{Builder, Native, Tensor, Weights};
//!
//! let g = Builder::new();
//! let x = g.input("x", "f32[batch, 2]");
//! let diagram = g.finish([("y", x.matmul(g.param("w", (2, 1))).relu())])?;
//!
//! let weights = Weights::from_iter([("w", Tensor::new([2, 1], vec![1f32, -1.0])?)]);
//! let program = diagram.prepare(Native::new(), &weights)?;
//! let outputs = program.run(&[Tensor::new([2, 2], vec![5f32, 3.0, 1.0, 4.0])?])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?, [2.0, 0.0]);
//! # Ok::<(), marline::Error>(())
//! ```
//!
//! | To | Start at | Feature |
//! |---|---|---|
//! | write a model | [`Wire`], [`Scope`], [`nn`] | |
//! | read and write files | [`Diagram::load`], [`Weights::open`], [`files`] | |
//! | differentiate and train | [`Diagram::grad`], [`train`] | |
//! | batch, push tangents, recompute | [`Diagram::vmap`], [`Diagram::jvp`], [`Diagram::checkpoint`] | |
//! | adapt with LoRA | [`lora`] | |
//! | compose and transform | [`Diagram::then`], [`Diagram::tensor`], [`Functor`], [`Rewrite`] | |
//! | add an op of your own | [`Diagram::custom_op`], [`WithKernels`] | |
//! | reach inner wires | [`Diagram::wires`], [`Diagram::expose`], [`Diagram::cut`] | |
//! | draw | [`draw`] | |
//! | write a backend | [`Backend`], [`fusion`], [`conformance`], [`verify`] | |
//! | run a published model | `pretrained` | `pretrained`, on by default |
//! | import or export ONNX | `onnx` | `onnx`, on by default |
//! | exchange arrays with ndarray | `TryFrom`, to and from [`Tensor`] | `ndarray-0_17` |
//! | exchange diagrams with open-hypergraphs | `OpLabel` | `open-hypergraphs-0_3`, on by default |

#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]

// The Python package carries the command line, which knows the library by this name.
#[cfg(feature = "python")]
extern crate self as marline;

mod backend;
mod blocks;
mod bundle;
#[cfg(feature = "python")]
#[allow(unreachable_patterns, reason = "to the binary, the library's enums are not exhaustive")]
mod cli;
mod diagram;
pub mod draw;
mod error;
mod formats;
#[cfg(feature = "hub")]
pub mod hub;
mod interpreter;
mod limits;
pub mod lora;
pub mod nn;
#[cfg(feature = "onnx")]
pub mod onnx;
mod ops;
#[cfg(feature = "pretrained")]
pub mod pretrained;
#[cfg(feature = "python")]
mod python;
mod tensor;
pub mod train;
mod transform;
mod types;
mod weights;

pub use half::{bf16, f16};
pub use serde_json;

pub use backend::{Native, Ndarray, Verify, WithKernels, conformance, verify};
#[cfg(feature = "open-hypergraphs-0_3")]
pub use diagram::OpLabel;
pub use diagram::{Builder, Definition, Diagram, Operand, Operation, Port, Scope, Wire};
pub use error::{Error, ErrorKind, Location, Result};
pub use formats::files;
pub use interpreter::{Backend, Call, KernelTime, Plan, Program, Resident, fusion};
pub use ops::arange::Bound;
pub use ops::attention::Attention;
pub use ops::conv::Conv;
pub use ops::cross_entropy::CrossEntropy;
pub use ops::gather::Combine;
pub use ops::grid::{GridPadding, GridSample, Interpolation};
pub use ops::initial::Initial;
pub use ops::primitive::{MapOp, Nan, Primitive, ReduceOp, Sliding};
pub use ops::reduce::{Axes, keepdims};
pub use ops::regions::RoiAlign;
pub use ops::slice::{Index, Indices, step};
pub use ops::window::{Pool, Window};
pub use tensor::{Complex, Element, Tensor};
pub use transform::{Cost, Firing, Functor, Match, OpImage, Quantization, Rewrite, Rewritten, SourceOp};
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
    #[doc = include_str!("../docs/rewriting.md")]
    struct Rewriting;
    #[doc = include_str!("../docs/custom-ops.md")]
    struct CustomOps;
    #[doc = include_str!("../docs/training.md")]
    struct Training;
    #[doc = include_str!("../docs/transformations.md")]
    struct Transformations;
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
    #[cfg(feature = "pretrained")]
    #[doc = include_str!("../docs/encoders.md")]
    struct Encoders;
    #[cfg(feature = "pretrained")]
    #[doc = include_str!("../docs/generation.md")]
    struct Generation;
    #[cfg(feature = "pretrained")]
    #[doc = include_str!("../docs/finetuning.md")]
    struct Finetuning;
    #[cfg(feature = "audio")]
    #[doc = include_str!("../docs/speech.md")]
    struct Speech;
}
