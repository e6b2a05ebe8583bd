//! Moving elements, by their width alone.

use std::cmp::Reverse;
use std::ops::Range;

use super::Cpu;
use crate::backend::native::layout::Walk;
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::types::DType;

/// A growing cache gets room for this many times its length, so that appending copies each element twice at most.
const GROWTH: usize = 2;
/// At first it gets room for this many positions, or this many bytes if that is less.
const LEAST_ROOM: usize = 256;
const LEAST_ROOM_BYTES: usize = 256 << 10;

impl Cpu {
    /// Writes `source`, broadcast, through `target`.
    ///
    /// # Safety
    /// `target` repeats no element, its memory is the backend's own, and nothing else reads or writes those elements
    /// meanwhile, `source` included.
    pub unsafe fn copy_into(&self, source: &Value, target: &Value) {
        assert_eq!(source.dtype, target.dtype);
        let walk = Walk::new(&target.shape, &target.memory_order(), [source, target]).across_first_operand();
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
        let strided = match x.reshaped(shape) {
            Ok(view) => return Ok(view),
            Err(strided) => strided,
        };
        let copy = Value::with_order(strided.dtype, &strided.shape, order_for_reshaping(&strided, shape).into_iter())?;
        // SAFETY: the copy is fresh.
        unsafe { self.copy_into(&strided, &copy) };
        Ok(copy.reshaped(shape).expect("the axes that merge are neighbours"))
    }

    /// Zeros that will all be written to, with the axes in memory in this order.
    pub fn zeroed(&self, dtype: DType, shape: &[usize], order: &[usize]) -> Result<Value> {
        let zeros = Value::with_order(dtype, shape, order.iter().copied())?;
        let bytes = zeros.shared::<u8>();
        // SAFETY: ranges of the fresh elements, which are adjacent, do not overlap.
        self.pool.for_ranges(zeros.len(), 1, &|range| unsafe {
            bytes.at(range.start * dtype.size()).write_bytes(0, range.len() * dtype.size())
        });
        Ok(zeros)
    }

    /// A row-major copy with `[before, after]` copies of the scalar `fill` along each axis.
    pub fn padded(&self, x: &Value, padding: &[[usize; 2]], fill: &Value) -> Result<Value> {
        let shape: Sizes = x.shape.iter().zip(padding).map(|(size, [before, after])| before + size + after).collect();
        let whole = Value::new(x.dtype, &shape)?;
        let mut inside = whole.clone();
        for (axis, &[before, after]) in padding.iter().enumerate() {
            for (start, length) in [(0, before), (before + x.shape[axis], after)].into_iter().filter(|part| part.1 > 0)
            {
                // SAFETY: a part of `whole`, which is fresh.
                unsafe { self.copy_into(fill, &inside.clone().sliced(axis, start as isize, 1, length)) };
            }
            inside = inside.sliced(axis, before as isize, 1, x.shape[axis]);
        }
        // SAFETY: as above.
        unsafe { self.copy_into(x, &inside) };
        Ok(whole)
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
        let room_of = |size: usize| Some((axis as u8, u32::try_from(size).unwrap_or(u32::MAX)));
        if first.room.is_some_and(|(along, room)| usize::from(along) == axis && length <= room as usize)
            && first.is_unique()
        {
            let mut whole = parts.remove(0);
            let filled = std::mem::replace(&mut whole.shape[axis], length);
            // SAFETY: `whole` is unique, and its room is memory that it has not used.
            unsafe { self.place(&parts, axis, filled, &whole) };
            return Ok(whole);
        }
        // State starts empty or comes from an earlier step; anything else is a plain concat.
        if first.room.is_none() && first.len() > 0 {
            let mut whole = self.concat(&parts, axis, shape)?;
            whole.room = room_of(length);
            return Ok(whole);
        }
        let mut roomy: Sizes = shape.into();
        let position_bytes = shape.iter().product::<usize>() / length * first.dtype.size();
        roomy[axis] = (GROWTH * length).max(LEAST_ROOM.min(LEAST_ROOM_BYTES / position_bytes));
        let whole = Value::in_arena(&mut self.state(), first.dtype, &roomy)?;
        let mut whole = whole.sliced(axis, 0, 1, length);
        // SAFETY: `whole` is fresh.
        unsafe { self.place(&parts, axis, 0, &whole) };
        whole.room = room_of(roomy[axis]);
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

/// An order of axes in memory in which `x` can take this shape. Axes that merge or split together stay together, and
/// such groups keep the order that they have in `x`, so that a shuffle of channels leaves them last.
fn order_for_reshaping(x: &Value, shape: &[usize]) -> Sizes {
    let ends = shape.iter().scan(1, |count, size| {
        *count *= size;
        Some(*count)
    });
    let ends: Sizes = ends.collect();
    let mut groups = Vec::new();
    let (mut first, mut count) = (0, 1);
    for (axis, size) in x.shape.iter().enumerate() {
        count *= size;
        if ends.contains(&count) {
            groups.push(first..axis + 1);
            first = axis + 1;
        }
    }
    let moves = |axis: &usize| x.shape[*axis] > 1;
    if (0..x.rank()).filter(moves).all(|axis| x.strides[axis] != 0) {
        let least_stride = |axes: Range<usize>| axes.filter(moves).map(|axis| x.strides[axis].unsigned_abs()).min();
        groups.sort_by_key(|axes| Reverse(least_stride(axes.clone()).unwrap_or(usize::MAX)));
    }
    groups.into_iter().flatten().collect()
}
