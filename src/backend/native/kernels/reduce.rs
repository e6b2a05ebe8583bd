//! Reductions and running sums along any axes.

use super::Cpu;
use super::class::{Class, with_combine};
use super::columns::{ROWS_AT_ONCE, Strip, eight, reduce_columns};
use super::sums;
use crate::backend::native::pool::Shared;
use crate::backend::native::simd::{Isa, LANES, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

/// A longer run is reduced in pieces of this size, which threads can share, and then the pieces' results are.
pub const LONGEST_RUN: usize = 1 << 16;
/// The same for rows that are added to one another: 16 steps of a chain, each a tree of [`ROWS_AT_ONCE`].
const MOST_ROWS: usize = 128;
/// Columns of one task: their running results fill half of a first-level cache.
pub const COLUMNS: usize = 4096;

/// A row-major tensor seen as `[outer, length, inner]`, to be reduced along the middle.
#[derive(Clone)]
pub struct Folded {
    pub data: Value,
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
    /// The kept axes in the order in which `outer` and `inner` run through them, numbered as in the result.
    pub order: Sizes,
}

impl Cpu {
    /// Takes the layout as it is if the reduced axes are neighbours in memory, and copies it so that they are if not.
    pub fn fold_axes(&self, x: Value, axes: &[usize]) -> Result<Folded> {
        let mut order = x.memory_order();
        let moving: Sizes = order.iter().copied().filter(|&axis| x.shape[axis] != 1).collect();
        let first = moving.iter().position(|axis| axes.contains(axis)).unwrap_or(moving.len());
        let after = moving.iter().rposition(|axis| axes.contains(axis)).map_or(first, |last| last + 1);
        let inner = &moving[after..];
        order.sort_by_key(|axis| {
            if axes.contains(axis) {
                1
            } else if inner.contains(axis) {
                2
            } else {
                0
            }
        });
        let size = |axes: &[usize]| axes.iter().map(|&axis| x.shape[axis]).product::<usize>();
        let kept: Sizes = order.iter().copied().filter(|axis| !axes.contains(axis)).collect();
        let (outer, length, inner) = (size(&kept[..kept.len() - inner.len()]), size(axes), size(inner));
        let renumbered =
            kept.iter().map(|&axis| axis - axes.iter().filter(|&&reduced| reduced < axis).count()).collect();
        Ok(Folded { data: self.contiguous(x.permuted(&order))?, outer, length, inner, order: renumbered })
    }

    /// A sum, product or extreme.
    pub fn reduce<C: Class>(&self, op: ReduceOp, x: Value, axes: &[usize], shape: &[usize]) -> Result<Value> {
        if axes.iter().all(|&axis| x.shape[axis] == 1) {
            return self.reshape(x, shape);
        }
        let dtype = x.dtype;
        let folded = self.fold_axes(self.cast(x, C::DTYPE)?, axes)?;
        self.cast(self.reduce_folded(op, C::identity(op, dtype), folded, None, shape)?, dtype)
    }

    /// The squared deviations of f32 from their mean along some axes, over their count less `ddof`.
    pub fn variance(&self, x: Value, axes: &[usize], ddof: usize, shape: &[usize]) -> Result<Value> {
        let folded = self.fold_axes(x, axes)?;
        let Folded { outer, length, inner, .. } = folded;
        let divided = |sums: Value, divisor: usize| {
            let mut sums = sums.permuted(&folded.order);
            sums.elements_mut::<f32>().iter_mut().for_each(|sum| *sum /= divisor as f32);
            sums
        };
        let squares = if inner == 1 && (1..=LONGEST_RUN).contains(&length) {
            let sums = self.squared_deviations(self.reshape(folded.data.clone(), &[outer, length])?)?;
            self.reshape(sums, &folded.order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?
                .unpermuted(&folded.order)
        } else {
            let means = divided(self.reduce_folded(ReduceOp::Sum, 0f32, folded.clone(), None, shape)?, length);
            self.reduce_folded(ReduceOp::Sum, 0f32, folded.clone(), Some(means.elements()), shape)?
        };
        Ok(divided(squares, length.saturating_sub(ddof)).unpermuted(&folded.order))
    }

    /// With `centres`, `[outer, inner]` of f32, it sums the squared distances from those.
    fn reduce_folded<C: Class>(
        &self,
        op: ReduceOp,
        identity: C,
        folded: Folded,
        mut centres: Option<&[f32]>,
        shape: &[usize],
    ) -> Result<Value> {
        let Folded { mut data, outer, mut length, inner, order } = folded;
        let piece = if inner == 1 { LONGEST_RUN } else { MOST_ROWS };
        loop {
            let pieces = length.div_ceil(piece).max(1);
            let result = match pieces {
                1 => Value::with_order(C::DTYPE, shape, order.iter().copied())?,
                _ => Value::new(C::DTYPE, &[outer, pieces, inner])?,
            };
            let (source, target, strips) = (data.elements::<C>(), result.shared::<C>(), inner.div_ceil(COLUMNS));
            let are_whole_rows = C::DTYPE == DType::F32 && inner == 1 && pieces == 1 && centres.is_none();
            self.pool.for_ranges(outer * pieces * strips, length.min(piece) * inner.min(COLUMNS) / 4 + 10, &|tasks| {
                if are_whole_rows {
                    let runs = bytemuck::cast_slice(&source[tasks.start * length..tasks.end * length]);
                    // SAFETY: each task has one element of the result.
                    let target = unsafe { target.slice(tasks.start, tasks.len()) };
                    return reduce_runs(self.isa, op, runs, bytemuck::cast_slice_mut(target), true);
                }
                for task in tasks {
                    let (slot, column) = (task / strips, task % strips * COLUMNS);
                    let start = slot % pieces * piece;
                    let rows = &source[(slot / pieces * length + start) * inner..][..piece.min(length - start) * inner];
                    // SAFETY: each task has a strip of one row of the result.
                    let target = unsafe { target.slice(slot * inner + column, COLUMNS.min(inner - column)) };
                    let centres = centres.map(|all| &all[slot / pieces * inner + column..]);
                    reduce_piece(self.isa, op, Strip { rows, pitch: inner, column }, identity, centres, target);
                }
            });
            if pieces == 1 {
                return Ok(result);
            }
            (data, length, centres) = (result, pieces, None);
        }
    }

    pub fn cumulate<C: Class>(&self, x: Value, axis: usize) -> Result<Value> {
        let dtype = x.dtype;
        let (x, mut width) = (self.widen::<C>(x)?, COLUMNS / 4);
        let (length, inner) = (x.shape[axis], x.shape[axis + 1..].iter().product::<usize>());
        width = width.min(inner.div_ceil(self.pool.threads()).max(64));
        let result = Value::new(C::DTYPE, &x.shape)?;
        let (source, target, strips) = (x.elements::<C>(), result.shared::<C>(), inner.div_ceil(width));
        self.pool.for_ranges(x.len() / (length * inner) * strips, length * inner.min(width), &|tasks| {
            let mut totals = Vec::new();
            for task in tasks {
                let column = task % strips * width;
                totals.clear();
                totals.resize(width.min(inner - column), C::Wide::default());
                running_sums(source, &target, task / strips * length * inner + column, length, inner, &mut totals);
            }
        });
        self.cast(result, dtype)
    }
}

fn running_sums<C: Class>(
    source: &[C],
    target: &Shared<C>,
    start: usize,
    rows: usize,
    pitch: usize,
    totals: &mut [C::Wide],
) {
    if let [total] = totals {
        let mut sum = *total;
        for position in (start..).step_by(pitch).take(rows) {
            sum = sum.plus(source[position].into());
            // SAFETY: the result has the source's shape, and each task a strip of it.
            unsafe { target.at(position).write(C::narrowed(sum)) };
        }
        return;
    }
    for position in (start..).step_by(pitch).take(rows) {
        // SAFETY: as above.
        let row = unsafe { target.slice(position, totals.len()) };
        for ((total, slot), &x) in totals.iter_mut().zip(row).zip(&source[position..]) {
            *total = total.plus(x.into());
            *slot = C::narrowed(*total);
        }
    }
}

/// Reduces as many columns as `target` has.
fn reduce_piece<C: Class>(
    isa: Isa,
    op: ReduceOp,
    strip: Strip<C>,
    identity: C,
    centres: Option<&[f32]>,
    target: &mut [C],
) {
    let Strip { rows, pitch, column } = strip;
    if C::DTYPE == DType::F32 {
        let (rows, target) = (bytemuck::cast_slice(rows), bytemuck::cast_slice_mut(target));
        match (pitch, centres) {
            (1, Some(centres)) => target[0] = sum_of_squares(isa, rows, centres[0]),
            (1, None) => reduce_runs(isa, op, rows, target, true),
            _ => reduce_columns(isa, op, Strip { rows, pitch, column }, centres, target),
        }
    } else if pitch == 1 {
        target[0] = with_combine!(op, C, combine => tree(rows, identity, combine));
    } else {
        with_combine!(op, C, combine => combine_rows(strip, identity, target, combine));
    }
}

per_isa! {
    /// Reduces one run of at most [`LONGEST_RUN`] into each element of `target`.
    pub fn reduce_runs<V>(op: ReduceOp, runs: &[f32], target: &mut [f32], streams: bool) {
        let length = runs.len() / target.len();
        let flip = if op == ReduceOp::Min { -0.0 } else { 0.0 };
        for (index, slot) in target.iter_mut().enumerate() {
            let run = &runs[index * length..][..length];
            *slot = match op {
                ReduceOp::Sum if length <= LANES => (V::zero() + V::read(run)).sum(),
                ReduceOp::Sum => sums::sum::<V>(run, streams),
                ReduceOp::Prod => tree(run, 1.0, f32::times),
                _ => match sums::largest::<V>(run, flip, streams) {
                    (_, true) => f32::NAN,
                    (best, false) => f32::from_bits(best.to_bits() ^ flip.to_bits()),
                },
            };
        }
    }
}

per_isa! {
    fn sum_of_squares<V>(run: &[f32], centre: f32) -> f32 {
        sums::sum_of_squares::<V>(run, centre)
    }
}

/// Combines by halves, in lanes of eight at the bottom.
fn tree<C: Class>(run: &[C], identity: C, combine: impl Fn(C, C) -> C + Copy) -> C {
    if run.len() > MOST_ROWS {
        let (left, right) = run.split_at(run.len().next_power_of_two() / 2);
        return combine(tree(left, identity, combine), tree(right, identity, combine));
    }
    let mut lanes = [identity; 8];
    run.chunks(8).for_each(|chunk| lanes.iter_mut().zip(chunk).for_each(|(lane, &x)| *lane = combine(*lane, x)));
    eight(lanes, combine)
}

fn combine_rows<C: Class>(
    Strip { rows, pitch, column }: Strip<C>,
    identity: C,
    target: &mut [C],
    combine: impl Fn(C, C) -> C + Copy,
) {
    let width = target.len();
    target.fill(identity);
    // Identities stand in for the rows that the last group lacks, so that padding changes no result.
    let filler = if rows.len().is_multiple_of(ROWS_AT_ONCE * pitch) { Vec::new() } else { target.to_vec() };
    for group in rows.chunks(ROWS_AT_ONCE * pitch) {
        let row = |index: usize| {
            &group.get(index * pitch + column..).filter(|rest| !rest.is_empty()).unwrap_or(&filler)[..width]
        };
        let (a, b, c, d, e, f, g, h) = (row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7));
        for i in 0..width {
            target[i] = combine(target[i], eight([a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i]], combine));
        }
    }
}
