//! Sliding windows.

use super::array::{Array, Lanes};
use super::elements::{generate, load, scratch};
use super::number::Number;
use super::reduce::{Sum, combine};
use crate::error::Result;
use crate::interpreter::Call;
use crate::ops::primitive::{ReduceOp, Sliding};
use crate::tensor::Tensor;
use crate::types::DType;

/// The positions that a window covers on an axis of `length`, padding left out.
fn covered(sliding: Sliding, window: usize, length: usize) -> impl Iterator<Item = usize> {
    let start = window * sliding.stride;
    let reaching = |padded: usize| padded.saturating_sub(start).div_ceil(sliding.dilation).min(sliding.size);
    let inside = reaching(sliding.before)..reaching(sliding.before + length);
    inside.map(move |j| start + j * sliding.dilation - sliding.before)
}

/// A box of a window is pooled one axis at a time.
pub(super) fn pool<N: Number>(op: ReduceOp, x: &Array, axes: &[Sliding], call: &Call) -> Result<Tensor> {
    let (mut elements, mut shape) = (load::<N>(x)?, x.shape().to_vec());
    // Axes that shrink go first, so that no stage is larger than both the operand and the result.
    let mut order: Vec<usize> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| call.shape[axis] > shape[axis]);
    for axis in order {
        let (lanes, windows) = (Lanes::of(&shape, axis), call.shape[axis]);
        shape[axis] = windows;
        elements = scratch(call.dtype, &shape, |position| {
            let (row, column) = (position / lanes.inner, position % lanes.inner);
            let first = row / windows * lanes.length * lanes.inner + column;
            let window = covered(axes[axis], row % windows, lanes.length).map(|i| elements[first + i * lanes.inner]);
            combine(op, call.dtype, window)
        })?;
    }
    generate(call, |position| elements[position])
}

/// For each element of one plane's windows, where in the plane it is; `None` in the padding.
fn sources(dtype: DType, axes: &[Sliding], plain: &[usize], unfolded: &[usize]) -> Result<(usize, Vec<Option<usize>>)> {
    let lead = plain.len() - axes.len();
    let (plane, windows) = (&plain[lead..], &unfolded[lead..]);
    let area: usize = axes.iter().map(|axis| axis.size).product();
    let sources = scratch(dtype, windows, |position| {
        // Which window, and where within it. Each gives up one axis's index in turn, from the last.
        let (mut window, mut within) = (position / area, position % area);
        let mut source = 0;
        let mut stride = 1;
        for (axis, sliding) in axes.iter().enumerate().rev() {
            let padded = window % windows[axis] * sliding.stride + within % sliding.size * sliding.dilation;
            source += stride * padded.checked_sub(sliding.before).filter(|&i| i < plane[axis])?;
            window /= windows[axis];
            within /= sliding.size;
            stride *= plane[axis];
        }
        Some(source)
    })?;
    Ok((plane.iter().product(), sources))
}

pub(super) fn unfold(x: &Array, axes: &[Sliding], call: &Call) -> Result<Tensor> {
    let (x, size) = (x.to_tensor()?, call.dtype.size());
    Tensor::filled_by(call.dtype, call.shape.to_vec(), |bytes| {
        let (plane_length, sources) = sources(call.dtype, axes, x.shape(), call.shape)?;
        for (plane, windows) in bytes.chunks_exact_mut(sources.len() * size).enumerate() {
            let plane = &x.as_bytes()[plane * plane_length * size..];
            for (cell, source) in windows.chunks_exact_mut(size).zip(&sources) {
                if let Some(source) = source {
                    cell.copy_from_slice(&plane[source * size..][..size]);
                }
            }
        }
        Ok(())
    })
}

pub(super) fn fold<N: Number>(x: &Array, axes: &[Sliding], call: &Call) -> Result<Tensor> {
    let (plane_length, sources) = sources(call.dtype, axes, call.shape, x.shape())?;
    let mut sums = scratch(call.dtype, call.shape, |_| Sum::ZERO)?;
    for (position, element) in load::<N>(x)?.into_iter().enumerate() {
        if let Some(source) = sources[position % sources.len()] {
            let sum = &mut sums[position / sources.len() * plane_length + source];
            *sum = sum.plus(element);
        }
    }
    generate(call, |position| sums[position].value())
}
