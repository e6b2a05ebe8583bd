//! From a diagram to a program, and running it on any backend.

mod backend;
mod constants;
mod fold;
pub mod fusion;
mod listing;
mod loops;
mod order;
mod plan;
mod profile;
mod program;
mod schedule;
mod segments;
mod sizes;
mod steps;
mod walk;

pub use backend::{Backend, Call, Plan};
pub(crate) use constants::ConstantKey;
pub use profile::KernelTime;
#[cfg(any(feature = "onnx", feature = "pretrained"))]
pub(crate) use program::check_weights;
pub use program::{Program, Resident};
