//! What the interpreter asks of a backend.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::fusion::Compilers;
use crate::error::Result;
use crate::ops::primitive::Primitive;
use crate::tensor::Tensor;
use crate::types::DType;

/// Something that holds tensors and applies primitives to them.
///
/// The interpreter has checked every shape and dtype before it calls. A backend may give any primitive, a future one
/// included, to [`Call::on_host`], and may put off an error until [`download`](Self::download).
pub trait Backend: Sized + Send + Sync + 'static {
    /// A tensor as this backend holds it. Cloning should share the data.
    type Value: Clone + Send + Sync + 'static;

    /// Brings a tensor to the backend.
    fn upload(&self, tensor: &Tensor) -> Result<Self::Value>;

    /// Brings a value back to the host.
    fn download(&self, value: Self::Value) -> Result<Tensor>;

    /// Runs one primitive. An operand at its last use is handed over, not cloned, so it may be overwritten.
    fn apply(&self, primitive: &Primitive, operands: Vec<Self::Value>, call: &Call) -> Result<Self::Value>;

    /// What makes its kernels for whole ops and for regions; see [`fusion`](crate::fusion). A backend that wraps another
    /// and has its values passes that one's on, perhaps after some of its own.
    fn compilers(&self) -> Result<Compilers<'_, Self::Value>> {
        Ok(Vec::new())
    }

    /// Is called for each diagram that is about to be lowered, and may refuse it. Kernels come from
    /// [`compilers`](Self::compilers).
    fn rewrite(&self, _plan: &mut Plan<'_, Self>) -> Result<()> {
        Ok(())
    }
}

/// One backend for several programs, whose [resident](crate::Resident) values then pass between them.
impl<B: Backend> Backend for Arc<B> {
    type Value = B::Value;

    fn upload(&self, tensor: &Tensor) -> Result<B::Value> {
        B::upload(self, tensor)
    }

    fn download(&self, value: B::Value) -> Result<Tensor> {
        B::download(self, value)
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<B::Value>, call: &Call) -> Result<B::Value> {
        B::apply(self, primitive, operands, call)
    }

    fn compilers(&self) -> Result<Compilers<'_, B::Value>> {
        B::compilers(self)
    }

    fn rewrite(&self, _: &mut Plan<'_, Self>) -> Result<()> {
        B::rewrite(self, &mut Plan(PhantomData))
    }
}

/// A diagram that is being prepared, as [`Backend::rewrite`] sees it. It has no public methods.
pub struct Plan<'a, B: Backend>(pub(crate) PhantomData<&'a B>);

impl<B: Backend> fmt::Debug for Plan<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").finish_non_exhaustive()
    }
}

/// A dtype and a shape at run time: of the result that [`Backend::apply`] has to give, or of an operand or a result of
/// a [`Kernel`](crate::fusion::Kernel).
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [usize],
}

impl<'a> Call<'a> {
    /// The dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The number of elements, for profiles.
    pub(crate) fn count(&self) -> f64 {
        self.shape.iter().product::<usize>() as f64
    }
}
