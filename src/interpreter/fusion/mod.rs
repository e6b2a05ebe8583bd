//! Kernels for more than one primitive, on any backend.
//!
//! A backend lists its [`Compiler`]s in [`Backend::compilers`](crate::Backend::compilers). Each says which ops it takes
//! whole and which elementwise functions it can run in a [`Formula`]. When a program is prepared, marline finds the
//! regions, epilogues and sibling products, and asks the compiler for a [`Kernel`] for each. What no compiler takes is
//! lowered to primitives.
//!
//! This compiler takes `relu` whole, for a backend whose values are [`Tensor`](crate::Tensor)s:
//!
//! ```
//! use marline::fusion::{Claim, Compiler, Compilers, Invocation, Kernel, OpGroup, Signature};
//! use marline::{DType, Result, Tensor};
//!
//! struct Relu;
//!
//! impl Compiler<Tensor> for Relu {
//!     fn claim(&self, op: &Signature) -> Claim {
//!         let fits = op.name() == "relu" && op.operand_types()[0].dtype() == DType::F32;
//!         if fits { Claim::Op } else { Claim::Nothing }
//!     }
//!
//!     fn compile_ops(&mut self, _: &mut OpGroup<Tensor>) -> Result<Box<dyn Kernel<Tensor>>> {
//!         Ok(Box::new(Relu))
//!     }
//! }
//!
//! impl Kernel<Tensor> for Relu {
//!     fn name(&self) -> String {
//!         "my relu".into()
//!     }
//!
//!     fn run(&self, operands: Vec<Tensor>, invocation: &Invocation) -> Result<Vec<Tensor>> {
//!         let values = operands[0].as_slice::<f32>()?.iter().map(|&x| if x < 0.0 { 0.0 } else { x });
//!         Ok(vec![Tensor::new(invocation.results()[0].shape(), values.collect())?])
//!     }
//! }
//!
//! // What the backend's `compilers` gives.
//! let compilers: Compilers<Tensor> = vec![Box::new(Relu)];
//! ```

mod compiler;
mod formula;
mod group;
mod planner;
mod regions;
mod siblings;
mod wiring;

pub(crate) use self::compiler::Ticket;
pub use self::compiler::{Claim, Compiler, Compilers, Invocation, Kernel, Signature};
pub use self::formula::{Formula, Function, Reduction, Region, Term};
pub use self::group::{OpGroup, WholeOp};
pub(super) use self::planner::{fuse, is_taken};
