//! The two backends that ship with marline, and the means to test any other against them.

pub mod conformance;
mod native;
mod ndarray;
mod rule_check;
mod verify;
mod with_kernels;

pub use self::native::Native;
pub use self::ndarray::Ndarray;
pub use self::verify::{Verify, verify};
pub use self::with_kernels::WithKernels;
use crate::error::Result;
use crate::interpreter::{Backend, Call};
use crate::ops::primitive::Primitive;
use crate::ops::typing::Typed;
use crate::types::DType;

impl Typed for Call<'_> {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn rank(&self) -> usize {
        self.shape.len()
    }

    fn size(&self, axis: usize) -> Option<usize> {
        Some(self.shape[axis])
    }
}

impl Call<'_> {
    /// Downloads the operands, runs the primitive on the [`Ndarray`] backend, and uploads the result.
    pub fn on_host<B: Backend>(&self, backend: &B, primitive: &Primitive, operands: Vec<B::Value>) -> Result<B::Value> {
        let host = Ndarray::new();
        let operands =
            operands.into_iter().map(|value| host.upload(&backend.download(value)?)).collect::<Result<_>>()?;
        backend.upload(&host.download(host.apply(primitive, operands, self)?)?)
    }
}
