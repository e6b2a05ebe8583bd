//! Pooling. A box-shaped window is reduced one axis at a time.

use std::ops::Range;

use super::class::{Class, with_combine};
use super::separable::Pass;
use super::{Cpu, sums};
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::{ReduceOp, Sliding};
use crate::types::DType;

/// Longer windows are summed in pieces, so that rounding errors do not pile up.
const LONGEST_CHAIN: usize = 64;

impl Sliding {
    /// Along an axis that windows leave alone.
    pub(super) const STILL: Sliding = Sliding { size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The places among `places` whose element `tap` lies within an axis of `length`.
    pub(super) fn places_inside(&self, tap: usize, length: usize, places: Range<usize>) -> Range<usize> {
        let reach = tap * self.dilation;
        let first = self.before.saturating_sub(reach).div_ceil(self.stride).max(places.start);
        first..(length + self.before).saturating_sub(reach).div_ceil(self.stride).min(places.end).max(first)
    }

    /// The elements of the window at `place` that lie within an axis of `length`.
    pub(super) fn taps_inside(&self, place: usize, length: usize) -> Range<usize> {
        let reach = place * self.stride;
        let first = self.before.saturating_sub(reach).div_ceil(self.dilation);
        first..(length + self.before).saturating_sub(reach).div_ceil(self.dilation).min(self.size).max(first)
    }

    /// Where element `tap` of the window at `place` lies, if not in the padding before.
    pub(super) fn position(&self, place: usize, tap: usize) -> usize {
        place * self.stride + tap * self.dilation - self.before
    }

    fn is_trivial(&self) -> bool {
        self.size == 1 && self.stride == 1 && self.before + self.after == 0
    }
}

/// Results whose windows have the same taps, and start `step` elements apart.
#[derive(Clone, Copy)]
struct Run {
    step: usize,
    taps: usize,
    tap_distance: usize,
}

impl Run {
    #[inline(always)]
    fn chain(&self) -> usize {
        if self.taps <= LONGEST_CHAIN { LONGEST_CHAIN } else { LONGEST_CHAIN.max(self.taps.isqrt()) }
    }
}

impl Cpu {
    pub fn window<C: Class>(&self, op: ReduceOp, x: Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        self.window_over::<C>(op, x, axes, shape, None)
    }

    /// The sums of the windows of f32, over their size.
    pub fn window_mean(&self, x: Value, axes: &[Sliding], shape: &[usize]) -> Result<Value> {
        let size: f64 = axes.iter().map(|axis| axis.size as f64).product();
        self.window_over::<f32>(ReduceOp::Sum, x, axes, shape, Some(size as f32))
    }

    fn window_over<C: Class>(
        &self,
        op: ReduceOp,
        x: Value,
        axes: &[Sliding],
        shape: &[usize],
        divisor: Option<f32>,
    ) -> Result<Value> {
        let (dtype, identity) = (x.dtype, C::identity(op, x.dtype));
        let moving: Sizes = (0..x.rank()).filter(|&axis| !axes[axis].is_trivial()).collect();
        if moving.is_empty() {
            return Ok(x);
        }
        if x.len() == 0 {
            let mut result = Value::new(C::DTYPE, shape)?;
            result.elements_mut().fill(identity);
            return self.cast(result, dtype);
        }
        let taps = moving.iter().map(|&axis| axes[axis].size).sum();
        let result = self.separable::<C>(x, &moving, shape, taps, &|pass, places, from, to| {
            let sliding = &axes[pass.axis];
            if C::DTYPE == DType::F32 {
                let (from, to) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
                slide_floats(self.isa, op, sliding, pass, places, from, to, divisor.filter(|_| pass.is_last));
            } else {
                slide(
                    sliding,
                    pass,
                    places,
                    from,
                    to,
                    |run, from, to| with_combine!(op, C, combine => reduce_scalars(run, from, to, identity, combine)),
                );
            }
            Ok(())
        })?;
        self.cast(result, dtype)
    }
}

/// Cuts a pass into runs. `reduce` is given the source from a run's first tap on, and the run's results.
#[inline(always)]
fn slide<C>(
    sliding: &Sliding,
    pass: &Pass,
    places: Range<usize>,
    source: &[C],
    target: &mut [C],
    reduce: impl Fn(Run, &[C], &mut [C]),
) {
    let Pass { length, inner, .. } = *pass;
    let whole = sliding.places_inside(sliding.size - 1, length, sliding.places_inside(0, length, places.clone()));
    let are_evenly_spaced = sliding.stride == 1 || inner == 1;
    let step = if inner == 1 { sliding.stride } else { 1 };
    let mut place = places.start;
    while place < places.end {
        let is_whole = whole.contains(&place);
        let taps = if is_whole { 0..sliding.size } else { sliding.taps_inside(place, length) };
        let count = if is_whole && are_evenly_spaced { whole.end - place } else { 1 };
        let run = Run { step, taps: taps.len(), tap_distance: sliding.dilation * inner };
        let start = if taps.is_empty() { 0 } else { sliding.position(place, taps.start) * inner };
        let (mut from, mut to) = (start, (place - places.start) * inner);
        while to < target.len() {
            reduce(run, &source[from..], &mut target[to..][..count * inner]);
            from += length * inner;
            to += places.len() * inner;
        }
        place += count;
    }
}

#[inline(always)]
fn reduce_scalars<C: Copy>(run: Run, from: &[C], to: &mut [C], identity: C, combine: impl Fn(C, C) -> C + Copy) {
    for (index, slot) in to.iter_mut().enumerate() {
        *slot = over_taps(
            run,
            identity,
            combine,
            #[inline(always)]
            |offset| from[index * run.step + offset],
        );
    }
}

/// Combines what `read` gives at the offset of each tap.
#[inline(always)]
fn over_taps<T: Copy>(run: Run, identity: T, combine: impl Fn(T, T) -> T, read: impl Fn(usize) -> T) -> T {
    let (mut total, mut first, chain) = (identity, 0, run.chain());
    while first < run.taps {
        let mut partial = read(first * run.tap_distance);
        for tap in first + 1..run.taps.min(first + chain) {
            partial = combine(partial, read(tap * run.tap_distance));
        }
        total = if first == 0 { partial } else { combine(total, partial) };
        first += chain;
    }
    total
}

per_isa! {
    #[allow(clippy::too_many_arguments, reason = "it is compiled for each instruction set, so it takes no closure")]
    fn slide_floats<V>(op: ReduceOp, sliding: &Sliding, pass: &Pass, places: Range<usize>, source: &[f32], target: &mut [f32], divisor: Option<f32>) {
        let identity = f32::identity(op, DType::F32);
        macro_rules! slide_by {
            ($vectors:expr, $scalars:expr) => {
                slide(sliding, pass, places, source, target, #[inline(always)] |run, from, to| match to.len() {
                    ..4 => reduce_scalars(run, from, to, identity, $scalars),
                    _ => reduce_vectors::<V>(run, from, to, identity, $vectors),
                })
            };
        }
        match op {
            ReduceOp::Max => slide_by!(V::maximum, <f32 as Class>::maximum),
            ReduceOp::Min => slide_by!(V::minimum, <f32 as Class>::minimum),
            _ => slide_by!(V::add, f32::plus),
        }
        if let Some(divisor) = divisor {
            target.iter_mut().for_each(|sum| *sum /= divisor);
        }
    }
}

#[inline(always)]
fn reduce_vectors<V: Lanes>(run: Run, from: &[f32], to: &mut [f32], identity: f32, combine: impl Fn(V, V) -> V + Copy) {
    let Some(last_tap) = run.taps.checked_sub(1) else { return to.fill(identity) };
    let (reach, last, identity) = (last_tap * run.tap_distance, to.len().saturating_sub(LANES), V::splat(identity));
    macro_rules! each_vector {
        ($taps:expr, |$at:ident| $read:expr) => {
            for at in (0..to.len()).step_by(LANES) {
                // The last vector steps back to end with the run.
                let at = at.min(last);
                over_taps(
                    Run { taps: $taps, ..run },
                    identity,
                    combine,
                    #[inline(always)]
                    |offset| {
                        let $at = at * run.step + offset;
                        $read
                    },
                )
                .write(&mut to[at..]);
            }
        };
    }
    // Lanes past a short run read what follows it, and are dropped.
    macro_rules! within_bounds {
        (|$at:ident| $read:expr) => {
            // SAFETY: the caller's guard keeps every tap's vectors within `from`.
            unsafe {
                match run.taps {
                    2 => each_vector!(2, |$at| $read),
                    3 => each_vector!(3, |$at| $read),
                    taps => each_vector!(taps, |$at| $read),
                }
            }
        };
    }
    let start = from.as_ptr();
    match run.step {
        1 if last + reach + LANES <= from.len() => {
            (0..to.len()).step_by(LANES).for_each(|at| sums::read_ahead(start.wrapping_add(at + reach)));
            within_bounds!(|at| V::load(start.add(at)))
        }
        2 if 2 * last + reach + 2 * LANES <= from.len() => {
            within_bounds!(|at| V::load(start.add(at)).even_lanes(V::load(start.add(at + LANES))))
        }
        step => each_vector!(run.taps, |at| {
            let mut lanes = [0.0; LANES];
            lanes.iter_mut().zip(from[at..].iter().step_by(step)).for_each(|(lane, &x)| *lane = x);
            V::from_array(lanes)
        }),
    }
}
