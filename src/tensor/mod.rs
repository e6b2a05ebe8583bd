//! Tensors on the host: what programs take and give, and what files hold.

pub(crate) mod aligned;
mod element;
#[cfg(any(test, feature = "ndarray-0_17"))]
mod ndarray_0_17;
mod print;
mod strided;
pub(crate) mod working;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use element::{Complex, Element};
pub(crate) use element::{Literal, round_to_odd, with_element};

use self::aligned::Aligned;
use crate::error::{Error, Result, bail, ensure, error, listed};
use crate::limits;
use crate::types::{DType, Scalar, Type};

/// An immutable, row-major array of one dtype. Cloning shares the data; `==` compares bits.
///
/// ```
/// use marline::Tensor;
/// let x = Tensor::new([2, 2], vec![1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(x.as_slice::<f32>()?[2], 3.0);
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Arc<dyn Storage>,
}

/// Memory that holds a tensor's elements and nothing else, aligned for its dtype.
pub(crate) trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Storage for Aligned {
    fn bytes(&self) -> &[u8] {
        Aligned::bytes(self)
    }
}

/// The bytes in a tensor of this shape, if they can be counted.
pub(crate) fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let span = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
    let span = span.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| too_large(dtype, shape))?;
    Ok(if shape.contains(&0) { 0 } else { span })
}

pub(crate) fn too_large(dtype: DType, shape: &[usize]) -> Error {
    error!(Limit, "cannot allocate a tensor of {dtype}[{}]: it is too large", listed(shape))
}

impl Tensor {
    /// A tensor of this shape with these elements, in row-major order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: Vec<T>) -> Result<Tensor> {
        Tensor::from_storage(T::DTYPE, shape.into(), Arc::new(elements))
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(element: T) -> Tensor {
        Tensor { shape: Vec::new(), ..Tensor::vector(vec![element]) }
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(elements: Vec<T>) -> Tensor {
        Tensor { dtype: T::DTYPE, shape: vec![elements.len()], storage: Arc::new(elements) }
    }

    /// A tensor of zeros, or of `false`.
    pub fn zeros(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Tensor> {
        Tensor::filled_by(dtype, shape.into(), |_| Ok(()))
    }

    /// A copy of little-endian bytes, which need no alignment. A `bool` is true unless its byte is zero.
    pub fn from_bytes(dtype: DType, shape: impl Into<Vec<usize>>, bytes: &[u8]) -> Result<Tensor> {
        let shape = shape.into();
        check_length(dtype, &shape, bytes.len())?;
        Tensor::filled_by(dtype, shape, |target| {
            target.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Elements of any dtype from literals. One that the dtype cannot hold is an error; floats round.
    pub fn from_scalars(dtype: DType, shape: impl Into<Vec<usize>>, values: &[Scalar]) -> Result<Tensor> {
        if let Some(misfit) = values.iter().find(|value| !value.fits(dtype)) {
            return Err(error!(Value, "cannot hold {misfit} in {dtype}"));
        }
        with_element!(dtype, T => Tensor::new(shape, working::collect(values.iter().map(|&value| T::from_scalar(value)))?))
    }

    /// A tensor whose bytes, zero at first, `fill` writes in place.
    pub(crate) fn filled_by(
        dtype: DType,
        shape: Vec<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let mut memory = Aligned::zeroed(byte_count(dtype, &shape)?).ok_or_else(|| too_large(dtype, &shape))?;
        let bytes = memory.bytes_mut();
        fill(bytes)?;
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Tensor::from_storage(dtype, shape, Arc::new(memory))
    }

    pub(crate) fn from_storage(dtype: DType, shape: Vec<usize>, storage: Arc<dyn Storage>) -> Result<Tensor> {
        check_length(dtype, &shape, storage.bytes().len())?;
        Ok(Tensor { dtype, shape, storage })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype and shape together.
    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has size zero.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The elements in row-major order. `T` must be the tensor's own dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let mismatch = || error!(DType, "cannot read a tensor of {} as {}", self.dtype, T::DTYPE);
        if self.dtype != T::DTYPE {
            return Err(mismatch());
        }
        bytemuck::checked::try_cast_slice(self.as_bytes()).map_err(|_| mismatch())
    }

    /// A copy of the elements in row-major order. `T` must be the tensor's own dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        working::collect(self.as_slice()?.iter().copied())
    }

    /// The element of a tensor that has just one. `T` must be the tensor's own dtype.
    pub fn item<T: Element>(&self) -> Result<T> {
        let &[element] = self.as_slice()? else { bail!(Shape, "cannot read {} as one element", self.ty()) };
        Ok(element)
    }

    /// The elements' little-endian bytes.
    pub fn as_bytes(&self) -> &[u8] {
        self.storage.bytes()
    }

    /// The elements in row-major order, whatever the dtype.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.len()).map(|position| self.scalar_at(position))
    }

    fn scalar_at(&self, position: usize) -> Scalar {
        let bytes = &self.as_bytes()[position * self.dtype.size()..][..self.dtype.size()];
        with_element!(self.dtype, T => bytemuck::checked::pod_read_unaligned::<T>(bytes).to_scalar())
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Result<Tensor> {
        Tensor::from_storage(self.dtype, shape.into(), self.storage.clone())
    }
}

fn check_length(dtype: DType, shape: &[usize], bytes: usize) -> Result<()> {
    ensure!(
        shape.len() <= limits::INNER_RANK,
        Limit,
        "a tensor has {} axes; the limit is {}",
        shape.len(),
        limits::RANK
    );
    let wanted = byte_count(dtype, shape)?;
    let (has, needs) = (bytes as f64 / dtype.size() as f64, wanted / dtype.size());
    ensure!(bytes == wanted, Shape, "cannot fill {dtype}[{}] with {has} elements: it takes {needs}", listed(shape));
    Ok(())
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dtype, &self.shape, self.as_bytes()).hash(state);
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {self}", self.ty())
    }
}
