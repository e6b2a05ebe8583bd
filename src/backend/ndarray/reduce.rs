//! Reductions, running sums and sorting.

use std::cmp::Ordering;

use super::array::{Array, Lanes};
use super::elements::{Reader, generate, load};
use super::number::Number;
use crate::error::Result;
use crate::interpreter::Call;
use crate::ops::primitive::{Nan, ReduceOp};
use crate::tensor::{Tensor, working};
use crate::types::DType;

/// A sum that keeps what each addition rounds away, so that its error does not grow with its length.
#[derive(Clone, Copy)]
pub(super) struct Sum<N> {
    total: N,
    lost: N,
}

impl<N: Number> Sum<N> {
    pub const ZERO: Self = Sum { total: N::ZERO, lost: N::ZERO };

    /// Knuth's two-sum.
    pub fn plus(self, term: N) -> Self {
        let total = self.total.add(term);
        let taken = total.sub(self.total);
        let error = self.total.sub(total.sub(taken)).add(term.sub(taken));
        Sum { total, lost: self.lost.add(error) }
    }

    pub fn value(self) -> N {
        if self.lost.is_finite() { self.total.add(self.lost) } else { self.total }
    }
}

/// Combines some elements of a tensor of `dtype`. `ArgMax` and `ArgMin` give the extreme itself.
pub(super) fn combine<N: Number>(op: ReduceOp, dtype: DType, elements: impl Iterator<Item = N>) -> N {
    let infinities = (N::from_real(f64::NEG_INFINITY), N::from_real(f64::INFINITY));
    let (least, greatest) =
        dtype.integer_range().map_or(infinities, |(low, high)| (N::from_integer(low), N::from_integer(high)));
    match op {
        ReduceOp::Sum => elements.fold(Sum::ZERO, Sum::plus).value(),
        ReduceOp::Prod => elements.reduce(N::mul).unwrap_or(N::ONE),
        ReduceOp::Max | ReduceOp::ArgMax(_) => elements.fold(least, N::maximum),
        ReduceOp::Min | ReduceOp::ArgMin(_) => elements.fold(greatest, N::minimum),
    }
}

pub(super) fn reduce<N: Number>(op: ReduceOp, x: &Array, axes: &[usize], call: &Call) -> Result<Tensor> {
    let kept = (0..x.shape().len()).filter(|axis| !axes.contains(axis));
    let rows = x.permuted(&kept.chain(axes.iter().copied()).collect::<Vec<_>>()).to_tensor()?;
    let (elements, length) = (Reader::<N>::new(&rows), axes.iter().map(|&axis| x.shape()[axis]).product::<usize>());
    let row = |row: usize| (row * length..(row + 1) * length).map(|position| elements.at(position));
    match op {
        ReduceOp::ArgMax(nan) | ReduceOp::ArgMin(nan) => generate(call, |i| {
            let first_nan = if nan == Nan::First { row(i).position(N::is_nan) } else { None };
            let extreme = combine(op, x.dtype(), row(i).filter(|element| !element.is_nan()));
            first_nan.or_else(|| row(i).position(|element| element == extreme)).unwrap_or(0) as i128
        }),
        _ => generate(call, |i| combine(op, x.dtype(), row(i))),
    }
}

pub(super) fn cumulate<N: Number>(x: &Array, axis: usize, call: &Call) -> Result<Tensor> {
    let (mut elements, lanes) = (load::<N>(x)?, Lanes::of(x.shape(), axis));
    for lane in 0..lanes.count() {
        let mut sum = Sum::ZERO;
        for position in (0..lanes.length).map(|i| lanes.position(lane, i)) {
            sum = sum.plus(elements[position]);
            elements[position] = sum.value();
        }
    }
    generate(call, |position| elements[position])
}

/// Each lane is read in batches, and only the best elements so far are kept from one batch to the next.
pub(super) fn argsort<N: Number>(x: &Array, axis: usize, call: &Call) -> Result<Tensor> {
    const SMALLEST_BATCH: usize = 1024;
    let tensor = x.to_tensor()?;
    let elements = Reader::<N>::new(&tensor);
    let (lanes, kept) = (Lanes::of(x.shape(), axis), Lanes::of(call.shape, axis));
    let batch = kept.length.max(SMALLEST_BATCH);
    let mut best = working::with_capacity(lanes.length.min(kept.length + batch))?;
    Tensor::filled_by(call.dtype, call.shape.to_vec(), |bytes| {
        let result: &mut [i64] = bytemuck::cast_slice_mut(bytes);
        for lane in 0..lanes.count() {
            best.clear();
            for first in (0..lanes.length).step_by(batch) {
                best.extend(
                    (first..lanes.length.min(first + batch)).map(|i| (elements.at(lanes.position(lane, i)), i)),
                );
                best.sort_unstable_by(|&(a, i), &(b, j)| descending(a, b).then(i.cmp(&j)));
                best.truncate(kept.length);
            }
            for (rank, &(_, i)) in best.iter().enumerate() {
                result[kept.position(lane, rank)] = i as i64;
            }
        }
        Ok(())
    })
}

/// NaN comes last.
fn descending<N: Number>(a: N, b: N) -> Ordering {
    b.partial_cmp(&a).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}
