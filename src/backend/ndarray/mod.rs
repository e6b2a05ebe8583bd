//! The plain backend: safe, simple code on `ndarray`, against which the native one is judged.

use super::{Backend, Call};
use crate::error::{Result, bail};
use crate::ops::primitive::Primitive;
use crate::tensor::Tensor;

/// The plain backend, written to be read. It shares no arithmetic with the native one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ndarray;

impl Ndarray {
    /// The backend; it has no settings.
    pub fn new() -> Ndarray {
        Ndarray
    }
}

impl Backend for Ndarray {
    type Value = Tensor;

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        Ok(tensor.clone())
    }

    fn download(&self, value: Tensor) -> Result<Tensor> {
        Ok(value)
    }

    fn apply(&self, primitive: &Primitive, _: Vec<Tensor>, _: &Call) -> Result<Tensor> {
        bail!(Unsupported, "has no ndarray kernel for {}", primitive.name())
    }
}
