//! Positions of extremes, and sorting.

use std::cmp::Ordering;

use super::Cpu;
use super::class::Class;
use super::reduce::{Folded, LONGEST_RUN};
use super::sums;
use crate::backend::native::simd::{LANES, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::Nan;
use crate::tensor::working;
use crate::types::DType;

/// A run is searched for its best block first, and then only that block for the position.
const BLOCK: usize = 1024;
/// Columns searched side by side.
const COLUMNS: usize = 512;
/// `argsort` gathers at least this many elements beyond those that it wants before it drops the worst.
const FEWEST_CANDIDATES: usize = 256;

/// Which element `argmax` or `argmin` looks for.
#[derive(Clone, Copy)]
pub struct Sought {
    pub largest: bool,
    pub nan: Nan,
}

impl Sought {
    /// Whether `x` takes over from an earlier `best`.
    #[inline(always)]
    fn prefers<C: Class>(self, x: C, best: C) -> bool {
        let better = if self.largest { x.exceeds(best) } else { best.exceeds(x) };
        better | if self.nan == Nan::First { x.is_nan() & !best.is_nan() } else { best.is_nan() & !x.is_nan() }
    }

    fn among<C: Class>(self, run: &[C], positions: impl Iterator<Item = usize>) -> usize {
        positions.reduce(|best, next| if self.prefers(run[next], run[best]) { next } else { best }).unwrap_or(0)
    }
}

impl Cpu {
    pub fn arg_extreme<C: Class>(&self, sought: Sought, x: Value, axis: usize, shape: &[usize]) -> Result<Value> {
        let Folded { data, outer, length, inner, order } = self.fold_axes(self.cast(x, C::DTYPE)?, &[axis])?;
        let result = Value::with_order(DType::I64, shape, order.iter().copied())?;
        let (source, target, strips) = (data.elements::<C>(), result.shared::<i64>(), inner.div_ceil(COLUMNS));
        let search = |run: &[C]| match C::DTYPE {
            DType::F32 => search_run(self.isa, sought, bytemuck::cast_slice(run)),
            _ => sought.among(run, 0..run.len()),
        };
        self.pool.for_ranges(outer * strips, length * inner.min(COLUMNS) / 3 + 20, &|tasks| {
            for task in tasks {
                let (rows, column) =
                    (&source[task / strips * length * inner..][..length * inner], task % strips * COLUMNS);
                // SAFETY: each task has a strip of one row of the result.
                let target = unsafe { target.slice(task / strips * inner + column, COLUMNS.min(inner - column)) };
                match (inner, C::DTYPE) {
                    (1, _) if length > 4 * LONGEST_RUN => {
                        target[0] = self.search_in_pieces(sought, rows, &search) as i64
                    }
                    (1, _) => target[0] = search(rows) as i64,
                    (_, DType::F32) => {
                        search_float_columns(self.isa, sought, bytemuck::cast_slice(rows), inner, column, target)
                    }
                    _ => search_columns(sought, rows, inner, column, target),
                }
            }
        });
        Ok(result)
    }

    fn search_in_pieces<C: Class>(&self, sought: Sought, run: &[C], search: &(dyn Fn(&[C]) -> usize + Sync)) -> usize {
        let found: Vec<_> = run.chunks(LONGEST_RUN).map(|_| std::sync::OnceLock::new()).collect();
        self.pool.for_each(found.len(), run.len() / 3, &|piece| {
            let start = piece * LONGEST_RUN;
            found[piece].get_or_init(|| start + search(&run[start..run.len().min(start + LONGEST_RUN)]));
        });
        sought.among(run, found.into_iter().filter_map(std::sync::OnceLock::into_inner))
    }

    /// The positions of the largest elements along an axis, as many as `shape` has there.
    pub fn argsort<C: Class>(&self, x: Value, axis: usize, shape: &[usize]) -> Result<Value> {
        let order: Sizes = (0..x.rank()).filter(|&other| other != axis).chain([axis]).collect();
        let (length, wanted) = (x.shape[axis], shape[axis]);
        let x = self.widen::<C>(x.permuted(&order))?;
        let result = Value::with_order(DType::I64, shape, order.iter().copied())?;
        let (source, target) = (x.elements::<C>(), result.shared::<i64>());
        self.pool.try_for_ranges(x.len() / length, 30 * length, |rows| {
            let mut ranked = working::with_capacity(length.min(wanted + wanted.max(FEWEST_CANDIDATES)))?;
            for row in rows {
                rank(&source[row * length..][..length], wanted, &mut ranked);
                // SAFETY: each row of the result has one task.
                let target = unsafe { target.slice(row * wanted, wanted) };
                target.iter_mut().zip(&ranked).for_each(|(slot, &(_, position))| *slot = position);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// Leaves the `wanted` largest elements of `row` in `ranked`, in order, without growing it.
///
/// Whenever it is full, it is cut down to the best. The worst of those is then a bar that later elements have to pass.
fn rank<C: Class>(row: &[C], wanted: usize, ranked: &mut Vec<(C, i64)>) {
    let keep_best = |ranked: &mut Vec<(C, i64)>| {
        let bar = ranked.select_nth_unstable_by(wanted - 1, descending).1.0;
        ranked.truncate(wanted);
        bar
    };
    let (first, rest) = row.split_at(row.len().min(ranked.capacity()));
    ranked.clear();
    ranked.extend(first.iter().copied().zip(0i64..));
    let mut bar = keep_best(ranked);
    for (&x, position) in rest.iter().zip(first.len() as i64..) {
        if x.exceeds(bar) || bar.is_nan() && !x.is_nan() {
            ranked.push((x, position));
            if ranked.len() == ranked.capacity() {
                bar = keep_best(ranked);
            }
        }
    }
    if ranked.len() > wanted {
        keep_best(ranked);
    }
    ranked.sort_unstable_by(descending);
}

fn descending<C: Class>(&(a, first): &(C, i64), &(b, second): &(C, i64)) -> Ordering {
    (a.is_nan(), b.exceeds(a), first).cmp(&(b.is_nan(), a.exceeds(b), second))
}

per_isa! {
    fn search_run<V>(sought: Sought, run: &[f32]) -> usize {
        let flip = if sought.largest { 0.0 } else { -0.0 };
        let (mut best, mut from) = (f32::NEG_INFINITY, 0);
        for (index, block) in run.chunks(BLOCK).enumerate() {
            let (largest, has_nan) = sums::largest::<V>(block, flip, true);
            if has_nan && sought.nan == Nan::First {
                return index * BLOCK + block.iter().position(|x| x.is_nan()).unwrap_or(0);
            }
            if largest > best {
                (best, from) = (largest, index * BLOCK);
            }
        }
        let wanted = if sought.largest { best } else { -best };
        while from + LANES <= run.len() && !V::read(&run[from..]).eq(V::splat(wanted)).any() {
            from += LANES;
        }
        run[from..].iter().position(|&x| x == wanted).map_or(0, |offset| from + offset)
    }
}

per_isa! {
    fn search_float_columns<V>(sought: Sought, rows: &[f32], pitch: usize, column: usize, target: &mut [i64]) {
        search_columns(sought, rows, pitch, column, target)
    }
}

#[inline(always)]
fn search_columns<C: Class>(sought: Sought, rows: &[C], pitch: usize, column: usize, target: &mut [i64]) {
    target.fill(0);
    let Some(mut best) = rows.get(column..column + target.len()).map(<[C]>::to_vec) else { return };
    for (row, position) in rows.chunks(pitch).zip(0..).skip(1) {
        for ((best, slot), &x) in best.iter_mut().zip(&mut *target).zip(&row[column..]) {
            let takes_over = sought.prefers(x, *best);
            (*best, *slot) = (if takes_over { x } else { *best }, if takes_over { position } else { *slot });
        }
    }
}
