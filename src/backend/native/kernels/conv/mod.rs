//! Convolution with the channels last in memory, where a patch is a few runs of adjacent elements and needs no copy.

mod deal;
mod depthwise;
mod direct;
mod filters;
mod gradient;
mod planar;
mod target;
mod transposed;
mod winograd;

pub use self::filters::{Filters, Reuse};
pub use self::target::Target;
pub use self::transposed::Phases;
use self::winograd::Points;
use super::Cpu;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::tensor::working;
use crate::types::DType;

/// What is known of the input of a convolution, beyond its elements.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Floats,
    /// Each f32 is exactly a bf16.
    Rounded,
    /// Bytes, with their zero point and that of the filters.
    Bytes([&'a Value; 2]),
}

/// The axes of `[n, channels, size..]` with the channels last.
fn channels_last(rank: usize) -> Sizes {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Every sum of one offset from each axis, in row-major order. An axis is a count and the distance between its offsets.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Result<Vec<usize>> {
    let mut offsets = vec![0];
    for (count, distance) in axes {
        let mut finer = working::with_capacity(offsets.len().saturating_mul(count))?;
        for start in offsets {
            finer.extend((0..count).map(|i| start + i * distance));
        }
        offsets = finer;
    }
    Ok(offsets)
}

/// The padding of each axis of `[n, size.., channels]`.
fn padding_of(axes: &[Sliding]) -> Vec<[usize; 2]> {
    [[0, 0]].into_iter().chain(axes.iter().map(|axis| [axis.before, axis.after])).chain([[0, 0]]).collect()
}

impl Cpu {
    /// Convolves `[n, channels, size..]`.
    pub fn conv(&self, x: Value, input: Input, filters: &Filters, axes: &[Sliding], target: Target) -> Result<Value> {
        let order = channels_last(x.rank());
        if planar::suits(&x.clone().permuted(&order), filters, axes) {
            let mut padding = padding_of(axes);
            padding[1..].rotate_right(1);
            let (x, target) = (self.dense_with_zeros(x, &padding)?.permuted(&order), target.planar()?);
            let axes = Vec::from_iter(axes.iter().map(|&axis| Sliding { before: 0, after: 0, ..axis }));
            // SAFETY: the target is fresh, the checker gave its shape, and the padding is in `x`.
            unsafe { self.planar(&x, filters, &axes, &target)? };
            return Ok(target.into_result());
        }
        // SAFETY: the target is fresh, and the checker gave its shape.
        unsafe { self.conv_into(x.permuted(&order), input, filters, axes, &target)? };
        Ok(target.into_result())
    }

    /// # Safety
    /// Nothing else uses the target, which has the shape that `[n, size.., channels]` gives with these filters and axes.
    unsafe fn conv_into(
        &self,
        x: Value,
        input: Input,
        filters: &Filters,
        axes: &[Sliding],
        target: &Target,
    ) -> Result<()> {
        let winograd = |x: Value, points: Points| {
            let matrices = target.as_matrices(self)?.expect("only a whole result has these filters");
            // SAFETY: the caller's promise.
            unsafe { self.winograd(&self.contiguous(x)?, points, axes, target.shape(), &matrices.line(0)) }
        };
        // SAFETY: the caller's promise.
        unsafe {
            match filters {
                Filters::Depthwise(weights) => self.depthwise(&self.with_dense_rows(x)?, weights, axes, target),
                Filters::Winograd(points) => winograd(x, Points::Floats(points)),
                #[cfg(target_arch = "x86_64")]
                Filters::IntegerWinograd(points, groups) => match input {
                    Input::Bytes([zero, filter_zeros]) if self.right_zeros(filter_zeros.clone(), 1)?.is_empty() => {
                        winograd(x, Points::Integers(points, self.widen::<i32>(zero.clone())?.elements::<i32>()[0]))
                    }
                    _ => self.direct(x, input, groups, axes, target),
                },
                Filters::Direct(groups) => self.direct(x, input, groups, axes, target),
            }
        }
    }

    /// Row-major f32, with this many zeros before and after each axis.
    fn dense_with_zeros(&self, x: Value, padding: &[[usize; 2]]) -> Result<Value> {
        match padding.iter().all(|pair| *pair == [0, 0]) {
            true => self.contiguous(x),
            false => self.padded(&x, padding, &self.zeroed(DType::F32, &[], &[])?),
        }
    }

    /// `[n, size.., channels]` with zeros around it. The pixels along its last spatial axis are adjacent.
    fn padded_with_zeros(&self, x: Value, axes: &[Sliding]) -> Result<Value> {
        if axes.iter().any(|axis| axis.before + axis.after > 0) {
            return self.dense_with_zeros(x, &padding_of(axes));
        }
        let has_dense_lines = x.is_dense_in(x.rank() - 2..x.rank()) && x.strides.iter().all(|&stride| stride >= 0);
        if has_dense_lines { Ok(x) } else { self.duplicate(&x) }
    }
}
