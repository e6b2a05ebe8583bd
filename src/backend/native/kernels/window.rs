//! Pooling. A box-shaped window is reduced one axis at a time, outermost in memory first.

use std::ops::Range;

use super::class::{Class, with_combine};
use super::{Cpu, sums};
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::{ReduceOp, Sliding};
use crate::tensor::working;
use crate::types::DType;

/// Elements that a task takes through all its passes, so that they stay in cache.
const SLAB: usize = 4096;
/// Longer windows are summed in pieces, so that rounding errors do not pile up.
const LONGEST_CHAIN: usize = 64;

/// The reduction of `[.., length, inner]` to `[.., places, inner]`.
#[derive(Clone, Copy)]
struct Pass {
    sliding: Sliding,
    length: usize,
    places: usize,
    inner: usize,
}

impl Sliding {
    /// The places among `places` whose element `tap` lies within an axis of `length`.
    pub(super) fn places_inside(&self, tap: usize, length: usize, places: Range<usize>) -> Range<usize> {
        let reach = tap * self.dilation;
        let first = self.before.saturating_sub(reach).div_ceil(self.stride).max(places.start);
        first..(length + self.before).saturating_sub(reach).div_ceil(self.stride).min(places.end).max(first)
    }

    /// Where element `tap` of the window at `place` lies, if not in the padding before.
    pub(super) fn position(&self, place: usize, tap: usize) -> usize {
        place * self.stride + tap * self.dilation - self.before
    }

    fn is_trivial(&self) -> bool {
        self.size == 1 && self.stride == 1 && self.before + self.after == 0
    }
}

impl Cpu {
    pub fn window<C: Class>(&self, op: ReduceOp, x: Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        let (dtype, identity, order) = (x.dtype, C::identity(op, x.dtype), x.memory_order());
        let x = self.widen::<C>(x.permuted(&order))?;
        let pass = |at: usize| Pass {
            sliding: axes[order[at]],
            length: x.shape[at],
            places: shape[order[at]],
            inner: x.shape[at + 1..].iter().product(),
        };
        let passes: Vec<Pass> = (0..x.rank()).map(pass).filter(|pass| !pass.sliding.is_trivial()).collect();
        let Some(&Pass { length, places, inner, .. }) = passes.first() else {
            return self.cast(x.unpermuted(&order), dtype);
        };
        let mut result = Value::new(C::DTYPE, &order.iter().map(|&axis| shape[axis]).collect::<Sizes>())?;
        if x.len() == 0 {
            result.elements_mut().fill(identity);
            return self.cast(result.unpermuted(&order), dtype);
        }
        let (source, target, outer) = (x.elements::<C>(), result.shared::<C>(), x.len() / (length * inner));
        let (group, made) = ((SLAB / inner).max(1), result.len() / (outer * places));
        let groups = places.div_ceil(group);
        self.pool.try_for_ranges(
            outer * groups,
            group.min(places) * inner * passes[0].sliding.size / 2 + 50,
            |tasks| {
                let mut spare = [Vec::new(), Vec::new()];
                for task in tasks {
                    let (plane, first) = (task / groups, task % groups * group);
                    let range = first..places.min(first + group);
                    // SAFETY: each task has its own places of one plane.
                    let target = unsafe { target.slice((plane * places + first) * made, range.len() * made) };
                    let mut count = length * inner;
                    for (index, pass) in passes.iter().enumerate() {
                        let [from, to] = &mut spare;
                        let (from, range) = match index {
                            0 => (&source[plane * count..][..count], range.clone()),
                            _ => (&from[..count], 0..pass.places),
                        };
                        count = count / pass.length * range.len();
                        if index + 1 < passes.len() {
                            working::grow(to, count, identity)?;
                        }
                        let to = if index + 1 == passes.len() { &mut *target } else { &mut to[..count] };
                        match C::DTYPE {
                            DType::F32 => slide_floats(
                                self.isa,
                                op,
                                pass,
                                range,
                                bytemuck::cast_slice(from),
                                bytemuck::cast_slice_mut(to),
                            ),
                            _ => slide(pass, range, from, to, identity, |to, from, step| merge(op, to, from, step)),
                        }?;
                        spare.swap(0, 1);
                    }
                }
                Ok(())
            },
        )?;
        self.cast(result.unpermuted(&order), dtype)
    }
}

per_isa! {
    fn slide_floats<V>(op: ReduceOp, pass: &Pass, places: Range<usize>, source: &[f32], target: &mut [f32]) -> Result<()> {
        let identity = f32::identity(op, DType::F32);
        macro_rules! slide_by {
            ($combine:expr) => {
                slide(pass, places, source, target, identity, #[inline(always)] |to, from, step| merge_floats::<V>(to, from, step, $combine))
            };
        }
        match op {
            ReduceOp::Max => slide_by!(V::maximum),
            ReduceOp::Min => slide_by!(V::minimum),
            _ => slide_by!(V::add),
        }
    }
}

/// Combines every `step`th element of `from` into `to`.
#[inline(always)]
fn merge_floats<V: Lanes>(to: &mut [f32], from: &[f32], step: usize, combine: impl Fn(V, V) -> V) {
    for (index, to) in to.chunks_mut(LANES).enumerate() {
        let from = &from[index * LANES * step..];
        let taken = match step {
            1 => {
                sums::read_ahead(from.as_ptr());
                V::read(from)
            }
            2 => V::read(from).even_lanes(V::read(from.get(LANES..).unwrap_or(&[]))),
            _ => {
                let mut lanes = [0.0; LANES];
                lanes.iter_mut().zip(from.iter().step_by(step)).for_each(|(lane, &x)| *lane = x);
                V::from_array(lanes)
            }
        };
        combine(V::read(to), taken).write(to);
    }
}

fn merge<C: Class>(op: ReduceOp, to: &mut [C], from: &[C], step: usize) {
    with_combine!(op, C, combine => to.iter_mut().zip(from.iter().step_by(step)).for_each(|(y, &x)| *y = combine(*y, x)));
}

#[inline(always)]
fn slide<C: Class>(
    pass: &Pass,
    places: Range<usize>,
    source: &[C],
    target: &mut [C],
    identity: C,
    merge: impl Fn(&mut [C], &[C], usize),
) -> Result<()> {
    let Pass { sliding, length, inner, .. } = *pass;
    let (chain, mut partial) = (LONGEST_CHAIN.max(sliding.size.isqrt()), Vec::new());
    target.fill(identity);
    for first in (0..sliding.size).step_by(chain) {
        partial.clear();
        working::grow(&mut partial, if first == 0 { 0 } else { target.len() }, identity)?;
        for tap in first..sliding.size.min(first + chain) {
            let inside = sliding.places_inside(tap, length, places.clone());
            if inside.is_empty() {
                continue;
            }
            let (read, written) = (sliding.position(inside.start, tap) * inner, (inside.start - places.start) * inner);
            // One run for all the places where they are evenly spaced elements, and else one for each place.
            let (runs, run, step) = match (sliding.stride, inner) {
                (1, _) | (_, 1) => (1, inside.len() * inner, sliding.stride),
                _ => (inside.len(), inner, 1),
            };
            let sums = if first == 0 { &mut *target } else { &mut partial };
            for (plane, to) in sums.chunks_exact_mut(places.len() * inner).enumerate() {
                for index in 0..runs {
                    merge(
                        &mut to[written + index * run..][..run],
                        &source[(plane * length + index * sliding.stride) * inner + read..],
                        step,
                    );
                }
            }
        }
        merge(&mut target[..partial.len()], &partial, 1);
    }
    Ok(())
}
