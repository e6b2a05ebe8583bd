//! Moving elements, by their width alone.

use super::Cpu;
use crate::backend::native::layout::Walk;
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;

/// A growing cache gets room for this many times its length, so that appending copies each element twice at most.
const GROWTH: usize = 2;
const LEAST_ROOM: usize = 256;

impl Cpu {
    /// Writes `source`, broadcast, through `target`.
    ///
    /// # Safety
    /// `target` repeats no element, its memory is the backend's own, and nothing else reads or writes those elements
    /// meanwhile, `source` included.
    pub unsafe fn copy_into(&self, source: &Value, target: &Value) {
        assert_eq!(source.dtype, target.dtype);
        let walk = Walk::new(&target.shape, &target.memory_order(), [source, target]);
        // SAFETY: both grids lie within their values, and tiles do not overlap.
        walk.for_tiles(&self.pool, 2 * target.dtype.size(), &|grids, rows, columns| unsafe {
            copy_grid(self.isa, grids[0], grids[1], rows, columns)
        });
    }

    /// A row-major copy.
    pub fn duplicate(&self, x: &Value) -> Result<Value> {
        let copy = Value::new(x.dtype, &x.shape)?;
        // SAFETY: the copy is fresh.
        unsafe { self.copy_into(x, &copy) };
        Ok(copy)
    }

    pub fn contiguous(&self, x: Value) -> Result<Value> {
        if x.is_contiguous() { Ok(x) } else { self.duplicate(&x) }
    }

    /// The value with adjacent elements along its last axis.
    pub fn with_dense_rows(&self, x: Value) -> Result<Value> {
        if x.width() == 1 || x.strides.last() == Some(&1) { Ok(x) } else { self.duplicate(&x) }
    }

    pub fn reshape(&self, x: Value, shape: &[usize]) -> Result<Value> {
        x.reshaped(shape).or_else(|strided| self.reshape(self.duplicate(&strided)?, shape))
    }

    pub fn concat(&self, parts: &[Value], axis: usize, shape: &[usize]) -> Result<Value> {
        let largest = parts.iter().max_by_key(|part| part.len()).expect("concat has an operand");
        let whole = Value::with_order(largest.dtype, shape, largest.memory_order().into_iter())?;
        // SAFETY: `whole` is fresh.
        unsafe { self.place(parts, axis, 0, &whole) };
        Ok(whole)
    }

    /// A concat for state that grows step by step: it leaves room along the axis, and fills that room in place.
    pub fn append(&self, mut parts: Vec<Value>, axis: usize, shape: &[usize]) -> Result<Value> {
        let (first, length) = (&mut parts[0], shape[axis]);
        if first.room.is_some_and(|(along, room)| usize::from(along) == axis && length <= room) && first.is_unique() {
            let mut whole = parts.remove(0);
            let filled = std::mem::replace(&mut whole.shape[axis], length);
            // SAFETY: `whole` is unique, and its room is memory that it has not used.
            unsafe { self.place(&parts, axis, filled, &whole) };
            return Ok(whole);
        }
        // State starts empty or comes from an earlier step; anything else is a plain concat.
        if first.room.is_none() && first.len() > 0 {
            let mut whole = self.concat(&parts, axis, shape)?;
            whole.room = Some((axis as u8, length));
            return Ok(whole);
        }
        let mut roomy: Sizes = shape.into();
        roomy[axis] = (GROWTH * length).max(LEAST_ROOM);
        let whole = Value::in_arena(&mut self.state(), first.dtype, &roomy)?;
        let mut whole = whole.sliced(axis, 0, 1, length);
        // SAFETY: `whole` is fresh.
        unsafe { self.place(&parts, axis, 0, &whole) };
        whole.room = Some((axis as u8, roomy[axis]));
        Ok(whole)
    }

    /// Fills `whole` with the parts, from `start` along `axis` to its end.
    ///
    /// # Safety
    /// `whole` may be the target of [`copy_into`](Self::copy_into).
    unsafe fn place(&self, parts: &[Value], axis: usize, mut start: usize, whole: &Value) {
        for part in parts {
            // SAFETY: the caller's promise.
            unsafe { self.copy_into(part, &whole.clone().sliced(axis, start as isize, 1, part.shape[axis])) };
            start += part.shape[axis];
        }
        assert_eq!(start, whole.shape[axis]);
    }
}
