//! Gather, scatter and iota.

use super::Cpu;
use super::class::{Class, with_combine};
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::value::Value;
use crate::error::{Result, bail};
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

impl Cpu {
    pub fn iota(&self, start: i64, step: i64, length: usize) -> Result<Value> {
        let mut result = Value::new(DType::I64, &[length])?;
        result
            .elements_mut()
            .iter_mut()
            .zip(0i64..)
            .for_each(|(slot, i)| *slot = start.wrapping_add(i.wrapping_mul(step)));
        Ok(result)
    }

    /// The indices as `i64` positions within an axis of `size`, in their own shape. Each distinct one is checked once.
    pub fn positions(&self, indices: Value, size: usize) -> Result<Value> {
        let (shape, is_u64, mut distinct) = (indices.shape.clone(), indices.dtype == DType::U64, indices);
        for axis in 0..shape.len() {
            if distinct.strides[axis] == 0 {
                distinct = distinct.sliced(axis, 0, 1, shape[axis].min(1));
            }
        }
        let mut positions = self.duplicate(&self.cast(distinct, DType::I64)?)?;
        for index in positions.elements_mut::<i64>() {
            let given = if is_u64 { i128::from(*index as u64) } else { i128::from(*index) };
            match if given < 0 { given + size as i128 } else { given } {
                position if (0..size as i128).contains(&position) => *index = position as i64,
                _ => bail!(Value, "has the index {given}, out of range for an axis of {size}"),
            }
        }
        Ok(positions.broadcast(&shape))
    }

    /// The indices, if each is at least zero and below `size`.
    pub fn check_index(&self, indices: Value, size: i64) -> Result<Value> {
        let is_u64 = indices.dtype == DType::U64;
        for &index in self.widen::<i64>(indices.clone())?.elements::<i64>() {
            if !(0..size).contains(&index) {
                let given = if is_u64 { i128::from(index as u64) } else { i128::from(index) };
                bail!(Value, "has the index {given}, out of the range 0..{size}");
            }
        }
        Ok(indices)
    }

    pub fn gather(&self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        let positions = self.positions(indices, x.shape[axis])?;
        let (result, stride) = (Value::new(x.dtype, &positions.shape)?, x.strides[axis]);
        let first = x.sliced(axis, 0, 1, 1);
        let walk = Walk::new(&result.shape, &result.memory_order(), [&first, &positions, &result]);
        walk.for_tiles(&self.pool, 16, &|grids, rows, columns| {
            let &[first, positions, target] = grids else { return };
            for row in 0..rows {
                let (first, positions, target) = (first.from(row, 0), positions.from(row, 0), target.from(row, 0));
                // SAFETY: checked positions keep to `x`, and tiles of the result do not overlap.
                unsafe {
                    match (positions.column, target.dtype.size()) {
                        (0, _) => copy_grid(
                            self.isa,
                            first.moved(*positions.at::<i64>(0, 0) as isize * stride),
                            target,
                            1,
                            columns,
                        ),
                        (_, 1) => pick::<u8>(first, positions, stride, target, columns),
                        (_, 2) => pick::<u16>(first, positions, stride, target, columns),
                        (_, 4) => pick::<u32>(first, positions, stride, target, columns),
                        _ => pick::<[u32; 2]>(first, positions, stride, target, columns),
                    }
                }
            }
        });
        Ok(result)
    }

    /// Takes `(x, indices, updates)`. It runs on one thread, since updates to one place have an order.
    pub fn scatter<C: Class>(
        &self,
        [x, indices, updates]: [Value; 3],
        axis: usize,
        op: Option<ReduceOp>,
    ) -> Result<Value> {
        let (dtype, positions) = (x.dtype, self.positions(indices, x.shape[axis])?);
        let (mut total, updates) = (self.widen::<C>(x)?, self.cast(updates, C::DTYPE)?);
        if !total.is_unique() {
            total = self.duplicate(&total)?;
        }
        let (stride, order) = (total.strides[axis], Vec::from_iter(0..total.rank()));
        let first = total.clone().sliced(axis, 0, 1, 1);
        let walk = Walk::new(&updates.shape, &order, [&first, &positions, &updates]);
        walk.for_tiles_in_order(&|grids, rows, columns| {
            // SAFETY: checked positions keep to `total`, which nothing else sees.
            unsafe {
                match op {
                    Some(op) => with_combine!(op, C, combine => update(grids, stride, rows, columns, combine)),
                    None => update::<C>(grids, stride, rows, columns, |_, new| new),
                }
            }
        });
        self.cast(total, dtype)
    }
}

unsafe fn pick<T: Copy>(first: Grid, positions: Grid, stride: isize, target: Grid, columns: usize) {
    for column in 0..columns {
        // SAFETY: the caller's promises.
        unsafe {
            *target.at(0, column) = *first.at::<T>(0, column).offset(*positions.at::<i64>(0, column) as isize * stride)
        };
    }
}

unsafe fn update<C: Copy>(grids: &[Grid], stride: isize, rows: usize, columns: usize, combine: impl Fn(C, C) -> C) {
    let &[first, positions, updates] = grids else { return };
    for row in 0..rows {
        if (first.column, positions.column, updates.column) == (1, 0, 1) {
            // SAFETY: the caller's promises; a whole row goes to one place, and the updates are other memory.
            let (places, new) = unsafe {
                let start = first.at::<C>(row, 0).offset(*positions.at::<i64>(row, 0) as isize * stride);
                (
                    std::slice::from_raw_parts_mut(start, columns),
                    std::slice::from_raw_parts(updates.at(row, 0), columns),
                )
            };
            places.iter_mut().zip(new).for_each(|(place, &new)| *place = combine(*place, new));
            continue;
        }
        for column in 0..columns {
            // SAFETY: the caller's promises.
            unsafe {
                let place = first.at::<C>(row, column).offset(*positions.at::<i64>(row, column) as isize * stride);
                *place = combine(*place, *updates.at(row, column));
            }
        }
    }
}
