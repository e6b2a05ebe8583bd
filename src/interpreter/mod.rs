//! From a diagram to a program, and running it on any backend.

mod backend;
mod fold;
mod plan;
mod profile;
mod program;
mod schedule;
mod sizes;
mod walk;

pub use backend::{Backend, Call};
pub use plan::Plan;
pub(crate) use plan::{Action, Kernel, Step, Steps, WireId};
pub use profile::KernelTime;
#[cfg(feature = "pretrained")]
pub(crate) use program::check_weights;
pub use program::{Program, Resident};
