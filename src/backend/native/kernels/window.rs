//! Pooling. A box-shaped window is reduced one axis at a time, outermost in memory first.

use std::ops::Range;

use super::Cpu;
use super::class::{Class, with_combine};
use crate::backend::native::simd::per_isa;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::{ReduceOp, Sliding};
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
        self.pool.for_ranges(outer * groups, group.min(places) * inner * passes[0].sliding.size / 2 + 50, &|tasks| {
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
                    if index + 1 < passes.len() && to.len() < count {
                        to.resize(count, identity);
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
                        _ => with_combine!(op, C, combine => slide(pass, range, from, to, identity, combine)),
                    }
                    spare.swap(0, 1);
                }
            }
        });
        self.cast(result.unpermuted(&order), dtype)
    }
}

per_isa! {
    fn slide_floats<V>(op: ReduceOp, pass: &Pass, places: Range<usize>, source: &[f32], target: &mut [f32]) {
        with_combine!(op, f32, combine => slide(pass, places, source, target, f32::identity(op, DType::F32), combine))
    }
}

#[inline(always)]
fn slide<C: Class>(
    pass: &Pass,
    places: Range<usize>,
    source: &[C],
    target: &mut [C],
    identity: C,
    combine: impl Fn(C, C) -> C + Copy,
) {
    let size = pass.sliding.size;
    let chain = LONGEST_CHAIN.max(size.isqrt());
    let mut partial = Vec::new();
    for first in (0..size).step_by(chain) {
        if first == 0 {
            target.fill(identity);
        } else {
            partial.clear();
            partial.resize(target.len(), identity);
        }
        for tap in first..size.min(first + chain) {
            take_in(pass, tap, places.clone(), source, if first == 0 { &mut *target } else { &mut partial }, combine);
        }
        target.iter_mut().zip(&partial).for_each(|(total, &part)| *total = combine(*total, part));
    }
}

/// Combines one element of every window into the results.
#[inline(always)]
fn take_in<C: Class>(
    pass: &Pass,
    tap: usize,
    places: Range<usize>,
    source: &[C],
    target: &mut [C],
    combine: impl Fn(C, C) -> C,
) {
    let Pass { sliding, length, inner, .. } = *pass;
    let inside = sliding.places_inside(tap, length, places.clone());
    if inside.is_empty() {
        return;
    }
    let (read, written) = (sliding.position(inside.start, tap) * inner, (inside.start - places.start) * inner);
    for (from, to) in source.chunks_exact(length * inner).zip(target.chunks_exact_mut(places.len() * inner)) {
        let (from, to) = (&from[read..], &mut to[written..][..inside.len() * inner]);
        // The first two are the third with sizes that let the compiler use vectors.
        match (sliding.stride, inner) {
            (1, _) => to.iter_mut().zip(from).for_each(|(y, &x)| *y = combine(*y, x)),
            (2, 1) => {
                let pairs = from.as_chunks::<2>().0;
                to.iter_mut().zip(pairs).for_each(|(y, pair)| *y = combine(*y, pair[0]));
                if let Some(last) = to.get_mut(pairs.len()) {
                    *last = combine(*last, from[2 * pairs.len()]);
                }
            }
            (stride, _) => {
                for (to, from) in to.chunks_exact_mut(inner).zip(from.chunks(stride * inner)) {
                    to.iter_mut().zip(from).for_each(|(y, &x)| *y = combine(*y, x));
                }
            }
        }
    }
}
