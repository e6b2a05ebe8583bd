//! Kernels for more than one primitive, on any backend.
//!
//! A backend lists its [`Compiler`]s in [`Backend::compilers`](crate::Backend::compilers). Each says which ops it takes
//! whole and which elementwise functions it can run in a [`Formula`]. When a program is prepared, marline finds the
//! regions, epilogues and sibling products, and asks the compiler for a [`Kernel`] for each. What no compiler takes is
//! lowered to primitives.

mod compiler;
mod formula;
mod group;
mod planner;
mod regions;
mod siblings;
mod wiring;

pub(crate) use self::compiler::Ticket;
pub use self::compiler::{Claim, Compiler, Compilers, Invocation, Kernel, Signature};
pub use self::formula::{Formula, Function, Region, Term};
pub use self::group::{OpGroup, WholeOp};
pub(super) use self::planner::{fuse, is_taken};
