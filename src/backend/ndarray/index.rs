//! Primitives that choose and place elements.

use ndarray::{ArrayViewD, Axis, Zip};

use super::array::{Array, Lanes, filled, misfit, with_width};
use super::elements::{Reader, generate, load, scratch};
use super::number::Number;
use super::reduce::combine;
use crate::error::{Result, bail};
use crate::interpreter::Call;
use crate::ops::primitive::ReduceOp;
use crate::tensor::Tensor;

pub(super) fn concat(parts: &[Array], axis: usize, call: &Call) -> Result<Tensor> {
    let (lanes, mut start) = (Lanes::of(call.shape, axis), 0);
    let slab = lanes.inner * call.dtype.size();
    Tensor::filled_by(call.dtype, call.shape.to_vec(), |bytes| {
        for part in parts.iter().filter(|part| part.shape()[axis] > 0) {
            let (part, width) = (part.to_tensor()?, part.shape()[axis] * slab);
            for (row, piece) in bytes.chunks_exact_mut(lanes.length * slab).zip(part.as_bytes().chunks_exact(width)) {
                row[start..start + width].copy_from_slice(piece);
            }
            start += width;
        }
        Ok(())
    })
}

pub(super) fn select(condition: &Array, if_true: &Array, if_false: &Array, call: &Call) -> Result<Tensor> {
    let (condition, if_true, if_false) = (condition.to_tensor()?, if_true.to_tensor()?, if_false.to_tensor()?);
    let (choices, size) = ([if_false.as_bytes(), if_true.as_bytes()], call.dtype.size());
    Tensor::filled_by(call.dtype, call.shape.to_vec(), |bytes| {
        for (position, (cell, &truth)) in bytes.chunks_exact_mut(size).zip(condition.as_bytes()).enumerate() {
            cell.copy_from_slice(&choices[usize::from(truth)][position * size..][..size]);
        }
        Ok(())
    })
}

/// The indices in row-major order, counted from the front of an axis of `length`.
fn resolve(indices: &Array, length: usize) -> Result<Vec<usize>> {
    let (indices, length) = (indices.to_tensor()?, length as i128);
    let reader = Reader::<i128>::new(&indices);
    if let Some(index) = (0..indices.len()).map(|i| reader.at(i)).find(|index| !(-length..length).contains(index)) {
        bail!(Value, "has the index {index}, out of range for an axis of {length}");
    }
    let from_front = |index: i128| if index < 0 { index + length } else { index };
    scratch(indices.dtype(), indices.shape(), |i| from_front(reader.at(i)) as usize)
}

pub(super) fn check(indices: &Array, size: &Array) -> Result<Tensor> {
    let (indices, size) = (indices.to_tensor()?, size.to_tensor()?.item::<i64>()?);
    let reader = Reader::<i128>::new(&indices);
    if let Some(index) = (0..indices.len()).map(|i| reader.at(i)).find(|index| !(0..size.into()).contains(index)) {
        bail!(Value, "has the index {index}, out of the range 0..{size}");
    }
    Ok(indices)
}

pub(super) fn gather(x: &Array, indices: &Array, axis: usize, call: &Call) -> Result<Tensor> {
    let indices = resolve(indices, x.shape()[axis])?;
    let (indices, axis) = (ArrayViewD::from_shape(call.shape, &indices).map_err(misfit)?, Axis(axis));
    with_width!(call.dtype, Cell => filled::<Cell>(call.dtype, call.shape, |mut result| {
        let x = x.view::<Cell>()?;
        Zip::from(result.lanes_mut(axis)).and(x.lanes(axis)).and(indices.lanes(axis)).for_each(|mut result, x, indices| {
            (0..result.len()).for_each(|i| result[i] = x[indices[i]]);
        });
        Ok(())
    }))
}

pub(super) fn scatter<N: Number>(
    x: &Array,
    indices: &Array,
    updates: &Array,
    axis: usize,
    op: Option<ReduceOp>,
    call: &Call,
) -> Result<Tensor> {
    let (from, to) = (Lanes::of(indices.shape(), axis), Lanes::of(x.shape(), axis));
    let (indices, updates, mut result) = (resolve(indices, to.length)?, load::<N>(updates)?, load::<N>(x)?);
    for lane in 0..from.count() {
        for source in (0..from.length).map(|i| from.position(lane, i)) {
            let (place, update) = (&mut result[to.position(lane, indices[source])], updates[source]);
            *place = op.map_or(update, |op| combine(op, call.dtype, [*place, update].into_iter()));
        }
    }
    generate(call, |position| result[position])
}
