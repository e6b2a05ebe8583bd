//! Reductions and running sums along any axes.

use super::Cpu;
use super::class::{Class, with_combine};
use super::sums;
use crate::backend::native::pool::Shared;
use crate::backend::native::simd::{Isa, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

/// A longer run is reduced in pieces of this size, which threads can share, and then the pieces' results are.
pub const LONGEST_RUN: usize = 1 << 16;
/// The same for rows that are added to one another: 16 steps of a chain, each a tree of [`ROWS_AT_ONCE`].
const MOST_ROWS: usize = 128;
/// Also the number of streams that the memory system is asked for at a time.
const ROWS_AT_ONCE: usize = 8;
/// Columns of one task: their running results fill half of a first-level cache.
pub const COLUMNS: usize = 4096;

/// A row-major tensor seen as `[outer, length, inner]`, to be reduced along the middle.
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
        let (dtype, identity) = (x.dtype, C::identity(op, x.dtype));
        let Folded { mut data, outer, mut length, inner, order } = self.fold_axes(self.cast(x, C::DTYPE)?, axes)?;
        let piece = if inner == 1 { LONGEST_RUN } else { MOST_ROWS };
        loop {
            let pieces = length.div_ceil(piece).max(1);
            let result = match pieces {
                1 => Value::with_order(C::DTYPE, shape, order.iter().copied())?,
                _ => Value::new(C::DTYPE, &[outer, pieces, inner])?,
            };
            let (source, target, strips) = (data.elements::<C>(), result.shared::<C>(), inner.div_ceil(COLUMNS));
            self.pool.for_ranges(outer * pieces * strips, length.min(piece) * inner.min(COLUMNS) / 4 + 10, &|tasks| {
                for task in tasks {
                    let (slot, column) = (task / strips, task % strips * COLUMNS);
                    let start = slot % pieces * piece;
                    let rows = &source[(slot / pieces * length + start) * inner..][..piece.min(length - start) * inner];
                    // SAFETY: each task has a strip of one row of the result.
                    let target = unsafe { target.slice(slot * inner + column, COLUMNS.min(inner - column)) };
                    reduce_piece(self.isa, op, rows, inner, column, identity, target);
                }
            });
            if pieces == 1 {
                return self.cast(result, dtype);
            }
            (data, length) = (result, pieces);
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

/// Reduces rows of `pitch` elements into `target`, which stands for the columns from `column` on.
fn reduce_piece<C: Class>(
    isa: Isa,
    op: ReduceOp,
    rows: &[C],
    pitch: usize,
    column: usize,
    identity: C,
    target: &mut [C],
) {
    if C::DTYPE == DType::F32 {
        let (rows, target) = (bytemuck::cast_slice(rows), bytemuck::cast_slice_mut(target));
        match pitch {
            1 => target[0] = reduce_run(isa, op, rows, true),
            _ => combine_float_rows(isa, op, rows, pitch, column, target),
        }
    } else if pitch == 1 {
        target[0] = with_combine!(op, C, combine => tree(rows, identity, combine));
    } else {
        with_combine!(op, C, combine => combine_rows(rows, pitch, column, identity, target, combine));
    }
}

per_isa! {
    /// Reduces one run of at most [`LONGEST_RUN`].
    pub fn reduce_run<V>(op: ReduceOp, run: &[f32], streams: bool) -> f32 {
        let flip = if op == ReduceOp::Min { -0.0 } else { 0.0 };
        match op {
            ReduceOp::Sum => sums::sum::<V>(run, streams),
            ReduceOp::Prod => tree(run, 1.0, f32::times),
            _ => match sums::largest::<V>(run, flip, streams) {
                (_, true) => f32::NAN,
                (best, false) => f32::from_bits(best.to_bits() ^ flip.to_bits()),
            },
        }
    }
}

per_isa! {
    fn combine_float_rows<V>(op: ReduceOp, rows: &[f32], pitch: usize, column: usize, target: &mut [f32]) {
        with_combine!(op, f32, combine => combine_rows(rows, pitch, column, f32::identity(op, DType::F32), target, combine))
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

#[inline(always)]
fn eight<C>([a, b, c, d, e, f, g, h]: [C; 8], combine: impl Fn(C, C) -> C) -> C {
    combine(combine(combine(a, b), combine(c, d)), combine(combine(e, f), combine(g, h)))
}

#[inline(always)]
fn combine_rows<C: Class>(
    rows: &[C],
    pitch: usize,
    column: usize,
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
