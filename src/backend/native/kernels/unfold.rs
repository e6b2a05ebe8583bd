//! Windows as a tensor of their own, and the adjoint. Both go one element of the window at a time, as strided views.

use super::Cpu;
use super::class::Class;
use crate::backend::native::layout::Walk;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Sliding;

/// For each element of the window, the parts of `plain` and of `windows` that correspond, in one shape.
fn for_taps(plain: &Value, windows: &Value, axes: &[Sliding], mut visit: impl FnMut(Value, Value)) {
    let (rank, lead) = (plain.rank(), plain.rank() - axes.len());
    for mut index in 0..axes.iter().map(|axis| axis.size).product() {
        let (mut plain, mut windows) = (plain.clone(), windows.clone());
        for (offset, sliding) in axes.iter().enumerate().rev() {
            let (axis, tap) = (lead + offset, index % sliding.size);
            index /= sliding.size;
            let inside = sliding.places_inside(tap, plain.shape[axis], 0..windows.shape[axis]);
            let start = if inside.is_empty() { 0 } else { sliding.position(inside.start, tap) };
            plain = plain.sliced(axis, start as isize, sliding.stride as isize, inside.len());
            windows =
                windows.sliced(axis, inside.start as isize, 1, inside.len()).sliced(rank + offset, tap as isize, 1, 1);
        }
        windows.shape.truncate(rank);
        windows.strides.truncate(rank);
        visit(plain, windows);
    }
}

impl Cpu {
    pub fn unfold(&self, x: &Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        // With the window's axes before the places in memory, each copy runs along rows.
        let (rank, lead) = (x.rank(), x.rank() - axes.len());
        let order: Sizes = (0..lead).chain(rank..shape.len()).chain(lead..rank).collect();
        let windows =
            Value::zeros(x.dtype, &order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?.unpermuted(&order);
        // SAFETY: each `to` is a part of `windows`, which is fresh.
        for_taps(x, &windows, axes, |from, to| unsafe { self.copy_into(&from, &to) });
        Ok(windows)
    }

    pub fn fold<C: Class>(&self, windows: Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        let dtype = windows.dtype;
        let (windows, total) = (self.cast(windows, C::DTYPE)?, Value::zeros(C::DTYPE, shape)?);
        for_taps(&total, &windows, axes, |to, from| {
            Walk::new(&to.shape, &to.memory_order(), [&from, &to]).for_tiles(
                &self.pool,
                20,
                &|grids, rows, columns| {
                    for row in 0..rows {
                        for column in 0..columns {
                            let (from, to) = (grids[0].at::<C>(row, column), grids[1].at::<C>(row, column));
                            // SAFETY: within the tile; for one tap, no two windows share an element.
                            unsafe { *to = (*to).plus(*from) };
                        }
                    }
                },
            );
        });
        self.cast(total, dtype)
    }
}
