//! Kernels that go down the columns of row-major f32, a strip at a time, with the lanes along the rows.

use super::Cpu;
use super::class::Class;
use crate::backend::native::simd::{LANES, Lanes, math, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

/// Rows that are combined as a tree. Also the number of streams that the memory system is asked for at a time.
pub const ROWS_AT_ONCE: usize = 8;
/// Elements of a softmax's strip, which has to stay in the second-level cache for three passes.
const STRIP: usize = 32 << 10;
const WIDEST_STRIP: usize = 1024;
/// Rows that a softmax sums in one chain.
const CHAIN: usize = 256;

/// Rows of `pitch` elements, of which a kernel takes those from `column` on.
#[derive(Clone, Copy)]
pub struct Strip<'a, T> {
    pub rows: &'a [T],
    pub pitch: usize,
    pub column: usize,
}

#[inline(always)]
pub fn eight<C>([a, b, c, d, e, f, g, h]: [C; ROWS_AT_ONCE], combine: impl Fn(C, C) -> C) -> C {
    combine(combine(combine(a, b), combine(c, d)), combine(combine(e, f), combine(g, h)))
}

per_isa! {
    /// Reduces as many columns as `target` has. With `centres`, it sums the squared distances from those.
    pub fn reduce_columns<V>(op: ReduceOp, strip: Strip<f32>, centres: Option<&[f32]>, target: &mut [f32]) {
        let identity = f32::identity(op, DType::F32);
        macro_rules! by {
            ($combine:expr) => { combine_rows::<V>(strip, identity, target, #[inline(always)] |x, _| x, $combine) };
        }
        match (op, centres) {
            (_, Some(centres)) => combine_rows::<V>(strip, 0.0, target, #[inline(always)] |x, at| {
                let distance = x - V::read(&centres[at..]);
                distance * distance
            }, V::add),
            (ReduceOp::Sum, _) => by!(V::add),
            (ReduceOp::Prod, _) => by!(V::mul),
            (ReduceOp::Min, _) => by!(V::minimum),
            _ => by!(V::maximum),
        }
    }
}

#[inline(always)]
fn combine_rows<V: Lanes>(
    Strip { rows, pitch, column }: Strip<f32>,
    identity: f32,
    target: &mut [f32],
    term: impl Fn(V, usize) -> V,
    combine: impl Fn(V, V) -> V + Copy,
) {
    let width = target.len();
    assert!(column + width <= pitch && rows.len().is_multiple_of(pitch));
    if rows.is_empty() {
        return target.fill(identity);
    }
    for (index, group) in rows.chunks(ROWS_AT_ONCE * pitch).enumerate() {
        let height = group.len() / pitch;
        macro_rules! vector {
            ($at:expr, $count:expr, $height:expr) => {{
                // Identities stand in for the rows that the last group lacks, so that padding changes no result.
                let mut terms = [V::splat(identity); ROWS_AT_ONCE];
                // SAFETY: the group has these rows, and they and the target these columns.
                unsafe {
                    for row in 0..ROWS_AT_ONCE {
                        if row < $height {
                            terms[row] =
                                term(V::load_up_to(group.as_ptr().add(row * pitch + column + $at), $count), $at);
                        }
                    }
                    let (slot, total) = (target.as_mut_ptr().add($at), eight(terms, combine));
                    if index == 0 { total } else { combine(V::load_up_to(slot, $count), total) }
                        .store_up_to(slot, $count);
                }
            }};
        }
        let whole = width / LANES * LANES;
        if height == ROWS_AT_ONCE {
            for at in (0..whole).step_by(LANES) {
                vector!(at, LANES, ROWS_AT_ONCE);
            }
        } else {
            for at in (0..whole).step_by(LANES) {
                vector!(at, LANES, height);
            }
        }
        if whole < width {
            vector!(whole, width - whole, height);
        }
    }
}

impl Cpu {
    /// A softmax along any axis. The result is laid out as `x` is, unless few elements lie between two of that axis.
    pub fn softmax_along(&self, x: Value, axis: usize, log: bool) -> Result<Value> {
        let order = x.memory_order();
        let later = order.iter().skip_while(|&&each| each != axis).skip(1);
        let (length, inner) = (x.shape[axis], later.map(|&each| x.shape[each]).product::<usize>());
        // Along the last axis it is always summed as a row, so that padding a batch changes no bit.
        if axis + 1 == x.rank() || inner == 1 || inner < LANES / 2 && length > LANES {
            let last: Sizes = (0..x.rank()).filter(|&each| each != axis).chain([axis]).collect();
            return Ok(self.softmax(x.permuted(&last), log)?.unpermuted(&last));
        }
        let x = self.contiguous(x.permuted(&order))?;
        let result = Value::new(DType::F32, &x.shape)?;
        let widest = (STRIP / length).clamp(4 * LANES, WIDEST_STRIP) / LANES * LANES;
        let width = inner.div_ceil(inner.div_ceil(widest)).next_multiple_of(LANES);
        let (source, target, strips) = (x.elements::<f32>(), result.shared::<f32>(), inner.div_ceil(width));
        self.pool.for_ranges(x.len() / (length * inner) * strips, length * width, &|tasks| {
            for task in tasks {
                let (start, column) = (task / strips * length * inner, task % strips * width);
                let strip = Strip { rows: &source[start..][..length * inner], pitch: inner, column };
                // SAFETY: the fresh result has the source's shape, and each task a strip of it.
                unsafe { softmax(self.isa, strip, width.min(inner - column), target.at(start), log) };
            }
        });
        Ok(result.unpermuted(&order))
    }
}

per_isa! {
    /// `target` is the first row of a matrix like the strip's.
    unsafe fn softmax<V>(strip: Strip<f32>, width: usize, target: *mut f32, log: bool) {
        const VECTORS: usize = WIDEST_STRIP / LANES;
        let Strip { rows, pitch, column } = strip;
        let (length, vectors) = (rows.len() / pitch, width.div_ceil(LANES));
        let mut peaks = [V::splat(f32::NEG_INFINITY); VECTORS];
        let (mut totals, mut chains) = ([V::zero(); VECTORS], [V::zero(); VECTORS]);
        macro_rules! each_vector {
            ($rows:expr, |$vector:ident, $x:ident, $y:pat_param, $count:ident| $body:expr) => {
                for row in $rows {
                    for $vector in 0..vectors {
                        let (at, $count) = (row * pitch + column + $vector * LANES, width - $vector * LANES);
                        // SAFETY: within the strip, in both matrices.
                        unsafe {
                            let ($x, $y) = (V::load_up_to(rows.as_ptr().add(at), $count), target.add(at));
                            $body
                        }
                    }
                }
            };
        }
        each_vector!(0..length, |vector, x, _, count| peaks[vector] = x.max(peaks[vector]));
        for first in (0..length).step_by(CHAIN) {
            each_vector!(first..length.min(first + CHAIN), |vector, x, y, count| {
                let weight = math::exp_weight(x - peaks[vector]);
                weight.store_up_to(y, count);
                chains[vector] = chains[vector] + weight;
            });
            for vector in 0..vectors {
                totals[vector] = totals[vector] + std::mem::replace(&mut chains[vector], V::zero());
            }
        }
        for total in &mut totals[..vectors] {
            *total = if log { math::log(*total) } else { V::splat(1.0) / *total };
        }
        if log {
            each_vector!(0..length, |vector, x, y, count| (x - peaks[vector] - totals[vector]).store_up_to(y, count));
        } else {
            each_vector!(0..length, |vector, _x, y, count| (V::load_up_to(y, count) * totals[vector]).store_up_to(y, count));
        }
    }
}
