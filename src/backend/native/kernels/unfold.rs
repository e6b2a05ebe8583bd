//! Windows as a tensor of their own, the adjoint, and the gradient of a window's extreme. All go one element of the
//! window at a time, as strided views.

use std::ops::Range;

use smallvec::SmallVec;

use super::Cpu;
use super::class::Class;
use super::formula::{Opcode, Routine};
use crate::backend::native::layout::Walk;
use crate::backend::native::simd::LANES;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::{MapOp, Sliding};
use crate::types::DType;

/// One element of the window. Its methods give the parts of tensors that correspond, in one shape.
struct Tap(SmallVec<[Along; 4]>);

struct Along {
    axis: usize,
    sliding: Sliding,
    tap: usize,
    /// The places at which it is not in the padding.
    inside: Range<usize>,
}

/// The taps of windows over the last axes of `plain`, which take these places.
fn taps<'a>(plain: &'a [usize], places: &'a [usize], axes: &'a [Sliding]) -> impl Iterator<Item = Tap> + 'a {
    (0..axes.iter().map(|axis| axis.size).product()).map(move |mut index: usize| {
        let along = |(axis, &sliding): (usize, &Sliding)| {
            let tap = index % sliding.size;
            index /= sliding.size;
            Along { axis, sliding, tap, inside: sliding.places_inside(tap, plain[axis], 0..places[axis]) }
        };
        Tap((0..plain.len()).rev().zip(axes.iter().rev()).map(along).collect())
    })
}

impl Tap {
    fn of_plain(&self, plain: &Value) -> Value {
        self.0.iter().fold(plain.clone(), |part, Along { axis, sliding, tap, inside }| {
            let start = if inside.is_empty() { 0 } else { sliding.position(inside.start, *tap) };
            part.sliced(*axis, start as isize, sliding.stride as isize, inside.len())
        })
    }

    fn of_places(&self, places: &Value) -> Value {
        self.0.iter().fold(places.clone(), |part, along| {
            part.sliced(along.axis, along.inside.start as isize, 1, along.inside.len())
        })
    }

    fn of_windows(&self, windows: &Value) -> Value {
        let added = self.0.len();
        let mut part = self
            .0
            .iter()
            .fold(self.of_places(windows), |part, along| part.sliced(along.axis + added, along.tap as isize, 1, 1));
        part.shape.truncate(windows.rank() - added);
        part.strides.truncate(windows.rank() - added);
        part
    }
}

impl Cpu {
    pub fn unfold(&self, x: &Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        // With the window's axes before the places in memory, each copy runs along rows.
        let (rank, lead) = (x.rank(), x.rank() - axes.len());
        let order: Sizes = (0..lead).chain(rank..shape.len()).chain(lead..rank).collect();
        let windows =
            Value::zeros(x.dtype, &order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?.unpermuted(&order);
        for tap in taps(&x.shape, shape, axes) {
            // SAFETY: a part of `windows`, which is fresh.
            unsafe { self.copy_into(&tap.of_plain(x), &tap.of_windows(&windows)) };
        }
        Ok(windows)
    }

    pub fn fold<C: Class>(&self, windows: Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        let dtype = windows.dtype;
        let windows = self.cast(windows, C::DTYPE)?;
        let order: Sizes = windows.memory_order().into_iter().filter(|&axis| axis < shape.len()).collect();
        let total = self.zeroed(C::DTYPE, shape, &order)?;
        let add = Routine::new(2, &[(Opcode::Map(MapOp::Add), vec![0, 1])]);
        for tap in taps(shape, &windows.shape, axes) {
            let (to, from) = (tap.of_plain(&total), tap.of_windows(&windows));
            if C::DTYPE == DType::F32 {
                // SAFETY: a part of `total`, which is fresh; for one tap, no two windows share an element.
                unsafe { self.evaluate_into(&add, &[to.clone(), from], &to, &order)? };
                continue;
            }
            Walk::new(&to.shape, &order, [&from, &to]).for_tiles(&self.pool, 20, &|grids, rows, columns| {
                for row in 0..rows {
                    for column in 0..columns {
                        let (from, to) = (grids[0].at::<C>(row, column), grids[1].at::<C>(row, column));
                        // SAFETY: as above, and within the tile.
                        unsafe { *to = (*to).plus(*from) };
                    }
                }
            });
        }
        self.cast(total, dtype)
    }

    /// Shares each of `dy` out equally among the elements of its window of `x` that equal `y`. All are f32.
    pub fn extreme_gradient(&self, [x, y, dy]: [Value; 3], axes: &[Sliding]) -> Result<Value> {
        use {MapOp::*, Opcode::Map};
        // An axis that the windows leave alone, and that is last in memory, can lie along the lanes.
        let order = x.memory_order();
        let sliding = |axis: usize| (axis + axes.len()).checked_sub(x.rank()).map_or(Sliding::STILL, |at| axes[at]);
        let in_memory = Vec::from_iter(order.iter().map(|&axis| sliding(axis)));
        if let [Sliding::STILL, down, across, Sliding::STILL] = in_memory[..]
            && x.shape[order[3]] >= LANES / 2
        {
            let operands = [x, y, dy].map(|operand| operand.permuted(&order));
            return Ok(self.extreme_gradient_by_pixels(operands, [down, across])?.unpermuted(&order));
        }
        let zero = self.zeroed(DType::F32, &[], &[])?;
        let count = Routine::new(3, &[(Map(Eq), vec![1, 2]), (Map(Add), vec![0, 3])]);
        let pass_on = Routine::new(5, &[(Map(Eq), vec![1, 2]), (Map(Where), vec![5, 3, 4]), (Map(Add), vec![0, 6])]);
        let (shares, dx) = (self.zeroed(DType::F32, &y.shape, &order)?, self.zeroed(DType::F32, &x.shape, &order)?);
        // SAFETY: each target is a part of a fresh value; for one tap, no two windows share an element.
        unsafe {
            for tap in taps(&x.shape, &y.shape, axes) {
                let ties = tap.of_places(&shares);
                self.evaluate_into(&count, &[ties.clone(), tap.of_plain(&x), tap.of_places(&y)], &ties, &order)?;
            }
            // Where nothing equals `y`, nothing reads the quotient.
            self.evaluate_into(&Routine::new(2, &[(Map(Div), vec![0, 1])]), &[dy, shares.clone()], &shares, &order)?;
            for tap in taps(&x.shape, &y.shape, axes) {
                let to = tap.of_plain(&dx);
                let operands = [to.clone(), tap.of_plain(&x), tap.of_places(&y), tap.of_places(&shares), zero.clone()];
                self.evaluate_into(&pass_on, &operands, &to, &order)?;
            }
        }
        Ok(dx)
    }
}
