//! The native backend's tensors: strided views of shared memory.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use smallvec::SmallVec;

use super::memory::{Allotment, Arena, Buffer};
use super::pool::Shared;
use crate::error::Result;
use crate::ops::typing::Typed;
use crate::tensor::{Storage, Tensor, byte_count, too_large};
use crate::types::DType;

pub type Sizes = SmallVec<[usize; 5]>;
/// In elements. Zero repeats an element, and a negative one goes backwards.
pub type Strides = SmallVec<[isize; 5]>;

enum Memory {
    Host(Tensor),
    Owned(Buffer),
    State(Allotment),
}

/// Memory, and what kernels have made of views of it and wish to keep while it is unchanged.
struct Holding {
    memory: Memory,
    derived: Mutex<Vec<(View, Arc<dyn Any + Send + Sync>)>>,
}

#[derive(PartialEq)]
struct View {
    offset: isize,
    shape: Sizes,
    strides: Strides,
}

/// A tensor on the [`Native`](super::Native) backend.
///
/// Every index within `shape` leads, through `offset` and `strides`, to an element of its memory. Kernels rely on that.
#[derive(Clone)]
pub struct Value {
    holding: Arc<Holding>,
    offset: isize,
    pub(super) dtype: DType,
    pub(super) shape: Sizes,
    pub(super) strides: Strides,
    /// An axis along which the memory continues past the shape, and the size that it may grow to. These narrow types
    /// keep a value at 128 bytes, which move without a call.
    pub(super) room: Option<(u8, u32)>,
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").field("dtype", &self.dtype).finish_non_exhaustive()
    }
}

/// The strides of a tensor whose axes lie in memory in this order, outermost first.
pub fn dense_strides(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Strides {
    let (mut strides, mut span) = (Strides::from_elem(0, shape.len()), 1);
    for axis in order.rev() {
        strides[axis] = span;
        span *= shape[axis].max(1) as isize;
    }
    strides
}

impl Value {
    pub(super) fn from_host(tensor: &Tensor) -> Value {
        Value::over(Memory::Host(tensor.clone()), tensor.dtype(), tensor.shape(), 0..tensor.shape().len())
    }

    /// A row-major tensor with arbitrary contents.
    pub(super) fn new(dtype: DType, shape: &[usize]) -> Result<Value> {
        Value::with_order(dtype, shape, 0..shape.len())
    }

    /// As [`new`](Self::new), with the axes in memory in this order, outermost first.
    pub(super) fn with_order(
        dtype: DType,
        shape: &[usize],
        order: impl DoubleEndedIterator<Item = usize>,
    ) -> Result<Value> {
        let buffer = Buffer::new(byte_count(dtype, shape)?).ok_or_else(|| too_large(dtype, shape))?;
        Ok(Value::over(Memory::Owned(buffer), dtype, shape, order))
    }

    /// A row-major tensor of zeros, whose memory is not touched until it is used.
    pub(super) fn zeros(dtype: DType, shape: &[usize]) -> Result<Value> {
        let buffer = Buffer::lasting(byte_count(dtype, shape)?).ok_or_else(|| too_large(dtype, shape))?;
        Ok(Value::over(Memory::Owned(buffer), dtype, shape, 0..shape.len()))
    }

    /// A row-major tensor of zeros in an arena.
    pub(super) fn in_arena(arena: &mut Arena, dtype: DType, shape: &[usize]) -> Result<Value> {
        let region = arena.take(byte_count(dtype, shape)?).ok_or_else(|| too_large(dtype, shape))?;
        Ok(Value::over(Memory::State(region), dtype, shape, 0..shape.len()))
    }

    fn over(memory: Memory, dtype: DType, shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Value {
        Value {
            holding: Arc::new(Holding { memory, derived: Mutex::default() }),
            offset: 0,
            dtype,
            shape: shape.into(),
            strides: dense_strides(shape, order),
            room: None,
        }
    }

    /// A host tensor on the same memory. The value must be row-major.
    pub(super) fn into_host(self) -> Result<Tensor> {
        assert!(self.is_contiguous());
        Tensor::from_storage(self.dtype, self.shape.to_vec(), Arc::new(self))
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The size of the last axis, or 1 for a scalar.
    pub(super) fn width(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The element whose indices are all zero. Only a value that [`is_unique`](Self::is_unique) may be written.
    pub(super) fn start<T>(&self) -> *mut T {
        let base = match &self.holding.memory {
            Memory::Host(tensor) => tensor.as_bytes().as_ptr().cast_mut(),
            Memory::Owned(buffer) => buffer.start(),
            Memory::State(region) => region.start(),
        };
        base.wrapping_offset(self.offset * self.dtype.size() as isize).cast()
    }

    pub(super) fn shared<T>(&self) -> Shared<T> {
        Shared::new(self.start())
    }

    /// The elements of a row-major value.
    pub(super) fn elements<T: Pod>(&self) -> &[T] {
        assert!(self.is_contiguous() && size_of::<T>() == self.dtype.size());
        if self.len() == 0 {
            return &[];
        }
        let start = self.start::<T>();
        assert!(start.is_aligned());
        // SAFETY: the elements are adjacent and initialised, and any bits are a `T`.
        unsafe { std::slice::from_raw_parts(start, self.len()) }
    }

    /// The elements of a row-major value that nothing else sees.
    pub(super) fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        assert!(self.is_unique());
        let length = self.elements::<T>().len();
        // SAFETY: as in `elements`, and no other value shares the memory.
        if length == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.start(), length) } }
    }

    /// A copy of these positions along the first axis of a row-major value whose elements have four bytes.
    pub(super) fn choose_rows(&self, rows: impl ExactSizeIterator<Item = usize>) -> Result<Value> {
        let mut chosen = Value::new(self.dtype, &[&[rows.len()], &self.shape[1..]].concat())?;
        let (source, target) = (self.elements::<u32>(), chosen.elements_mut::<u32>());
        let size: usize = self.shape[1..].iter().product();
        for (index, row) in rows.enumerate() {
            target[index * size..][..size].copy_from_slice(&source[row * size..][..size]);
        }
        Ok(chosen)
    }

    /// Whether this is the only view of memory that the backend owns.
    pub(super) fn is_unique(&mut self) -> bool {
        let Some(holding) = Arc::get_mut(&mut self.holding) else { return false };
        // The caller is about to write.
        holding.derived = Mutex::default();
        !matches!(holding.memory, Memory::Host(_))
    }

    /// What `make` gave for this same view before, if the elements cannot have changed since.
    pub(super) fn derived<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        // Waiting could be for ever in a forked child.
        let Ok(mut derived) = self.holding.derived.try_lock() else { return make().map(Arc::new) };
        let view = View { offset: self.offset, shape: self.shape.clone(), strides: self.strides.clone() };
        let mut kept = derived.iter().filter(|(own, _)| *own == view);
        if let Some(found) = kept.find_map(|(_, each)| each.clone().downcast().ok()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        derived.push((view, made.clone()));
        Ok(made)
    }

    pub(super) fn is_contiguous(&self) -> bool {
        self.is_dense_in(0..self.rank())
    }

    /// Whether the elements are adjacent, with the axes in this order.
    pub(super) fn is_dense_in(&self, order: impl DoubleEndedIterator<Item = usize>) -> bool {
        let mut span = 1;
        let mut axes = order.rev().filter(|&axis| self.shape[axis] != 1);
        self.shape.contains(&0)
            || axes.all(|axis| {
                self.strides[axis] == std::mem::replace(&mut span, self.strides[axis] * self.shape[axis] as isize)
            })
    }

    /// The axes from the longest stride to the shortest. Axes that do not move through memory keep their places.
    pub(super) fn memory_order(&self) -> Sizes {
        let moves = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] != 0;
        let mut moving: Sizes = (0..self.rank()).filter(moves).collect();
        moving.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        (0..self.rank()).map(|axis| if moves(&axis) { moving.pop().unwrap_or(axis) } else { axis }).collect()
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub(super) fn permuted(self, order: &[usize]) -> Value {
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Value { shape, strides, room: None, ..self }
    }

    /// Undoes [`permuted`](Self::permuted).
    pub(super) fn unpermuted(self, order: &[usize]) -> Value {
        let mut inverse: Sizes = (0..order.len()).collect();
        inverse.sort_by_key(|&position| order[position]);
        self.permuted(&inverse)
    }

    /// NumPy's broadcast to `shape`.
    pub(super) fn broadcast(self, shape: &[usize]) -> Value {
        Value { strides: self.strides_within(shape), shape: shape.into(), room: None, ..self }
    }

    /// The strides of this value once it is broadcast to `shape`.
    pub(super) fn strides_within(&self, shape: &[usize]) -> Strides {
        let added = shape.len() - self.rank();
        assert!(self.shape.iter().zip(&shape[added..]).all(|(own, size)| own == size || *own == 1));
        let stride =
            |axis: usize| if axis < added || self.shape[axis - added] == 1 { 0 } else { self.strides[axis - added] };
        (0..shape.len()).map(stride).collect()
    }

    /// `length` positions of an axis, from `start` on.
    pub(super) fn sliced(mut self, axis: usize, start: isize, step: isize, length: usize) -> Value {
        if length > 0 {
            let within = 0..self.shape[axis] as i128;
            let last = start as i128 + (length - 1) as i128 * step as i128;
            assert!(within.contains(&(start as i128)) && within.contains(&last));
            self.offset += start * self.strides[axis];
        }
        self.strides[axis] *= if length > 1 { step } else { 1 };
        self.shape[axis] = length;
        self.room = None;
        self
    }

    /// The same elements in another shape, or the value back if that takes a copy.
    #[allow(clippy::result_large_err, reason = "both sides are a value")]
    pub(super) fn reshaped(self, shape: &[usize]) -> Result<Value, Value> {
        assert_eq!(self.len(), shape.iter().product::<usize>());
        let mut strides = dense_strides(shape, 0..shape.len());
        if !self.is_contiguous() {
            // From the last axis on, each new axis takes its size out of a run of old axes that are evenly spaced.
            let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
            let (mut left, mut stride) = (1, 1);
            for (&size, slot) in shape.iter().zip(&mut strides).rev() {
                while left % size != 0 {
                    match old.next() {
                        Some((&more, &spacing)) if left == 1 => (left, stride) = (more, spacing),
                        Some((&more, &spacing)) if spacing == stride * left as isize => left *= more,
                        _ => return Err(self),
                    }
                }
                *slot = stride;
                left /= size;
                stride *= size as isize;
            }
        }
        Ok(Value { shape: shape.into(), strides, room: None, ..self })
    }
}

impl Typed for Value {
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

impl Storage for Value {
    fn bytes(&self) -> &[u8] {
        if self.len() == 0 {
            bytemuck::cast_slice::<u64, u8>(&[])
        } else {
            // SAFETY: `into_host` saw that the elements are adjacent, and a value that a tensor shares is never written.
            unsafe { std::slice::from_raw_parts(self.start(), self.len() * self.dtype.size()) }
        }
    }
}
