//! Attention for one query that sees every key. The time goes to reading the cache, so a task takes one block of keys
//! for all the heads that share it, and the blocks' softmaxes are joined afterwards. The lanes lie along each key.

use std::ops::Range;

use super::{Head, KEYS};
use crate::backend::native::kernels::{Cpu, sums};
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{LANES, Lanes, math, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// Rows of the cache to ask for ahead of their use.
const AHEAD: usize = 8;
/// A head's *partial* result for a block is its weighted sum of values, its largest score and its sum of weights.
const AFTER_VALUES: usize = 2;

/// Each run of `sharing` heads has the same keys and values.
///
/// # Safety
/// The heads' grids have the sizes that they state, and their results overlap nothing.
pub(super) unsafe fn attend(cpu: &Cpu, heads: &[Head], sharing: usize) -> Result<()> {
    let Head { key_count, key_size, value_size, .. } = heads[0];
    let (blocks, groups) = (key_count.div_ceil(KEYS), heads.len() / sharing);
    let pitch = sharing * (value_size + AFTER_VALUES);
    let partials = Value::new(DType::F32, &[groups, blocks, pitch])?;
    let (target, cycles) = (partials.shared::<f32>(), heads.len() * key_count * (key_size + value_size + 16) / 4);
    cpu.pool.try_for_each(groups * blocks, cycles, |task| {
        let (group, first) = (&heads[task / blocks * sharing..][..sharing], task % blocks * KEYS);
        // SAFETY: the caller's heads; each task has its own partials.
        unsafe { attend_block(cpu.isa, group, first..key_count.min(first + KEYS), target.slice(task * pitch, pitch)) }
    })?;
    let partials = partials.elements::<f32>();
    cpu.pool.for_each(heads.len(), cycles / KEYS, &|index| {
        let group = &partials[index / sharing * blocks * pitch..][..blocks * pitch];
        // SAFETY: the caller's head.
        unsafe { join_blocks(cpu.isa, &heads[index], group, pitch, index % sharing * (value_size + AFTER_VALUES)) }
    });
    Ok(())
}

per_isa! {
    /// Gives each head's partial for these keys.
    unsafe fn attend_block<V>(heads: &[Head], keys: Range<usize>, partials: &mut [f32]) -> Result<()> {
        let (shared, count) = (&heads[0], keys.len());
        let scratch = Scratch::of::<f32>(heads.len() * count)?;
        // SAFETY: the scratch has a score for each head and key, and the grids have dense rows of these sizes.
        unsafe {
            let scores = std::slice::from_raw_parts_mut(scratch.start::<f32>(), heads.len() * count);
            for (offset, key) in keys.clone().enumerate() {
                (0..shared.key_size).step_by(LANES).for_each(|at| prefetch(shared.keys.at::<f32>(key + AHEAD, at)));
                (0..shared.value_size).step_by(LANES).for_each(|at| prefetch(shared.values.at::<f32>(key, at)));
                for (index, head) in heads.iter().enumerate() {
                    let product = dot::<V>(head.queries.at(0, 0), shared.keys.at(key, 0), shared.key_size);
                    scores[index * count + offset] = product * shared.scale;
                }
            }
            let partials = partials.chunks_exact_mut(shared.value_size + AFTER_VALUES);
            for (scores, partial) in scores.chunks_exact_mut(count).zip(partials) {
                let peak = sums::largest::<V>(scores, 0.0, false).0;
                let weight_sum = sums::pairwise::<V>(count, #[inline(always)] |at, count| {
                    let weights = math::exp_weight(V::read(&scores[at..][..count]) - shift(peak)).first(count, V::zero());
                    weights.write(&mut scores[at..][..count]);
                    weights
                });
                let (totals, rest) = partial.split_at_mut(shared.value_size);
                weigh_values::<V>(shared, keys.start, scores, totals);
                rest.copy_from_slice(&[peak, weight_sum]);
            }
        }
        Ok(())
    }
}

/// What to take from scores before `exp`: their largest, unless all are hidden.
#[inline(always)]
fn shift<V: Lanes>(peak: f32) -> V {
    V::splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak })
}

#[inline(always)]
unsafe fn dot<V: Lanes>(a: *const f32, b: *const f32, length: usize) -> f32 {
    let (mut sum, mut at) = (V::zero(), 0);
    // SAFETY: the caller has `length` elements at both.
    unsafe {
        while at + LANES <= length {
            sum = V::load(a.add(at)).mul_add(V::load(b.add(at)), sum);
            at += LANES;
        }
        if at < length {
            sum = V::load_few(a.add(at), length - at).mul_add(V::load_few(b.add(at), length - at), sum);
        }
    }
    sum.sum()
}

/// Sums the values from key `first` on, each times its weight.
#[inline(always)]
unsafe fn weigh_values<V: Lanes>(head: &Head, first: usize, weights: &[f32], totals: &mut [f32]) {
    // Four chains hide a multiply-add's latency.
    let (wide, narrow) = totals.as_chunks_mut::<{ 4 * LANES }>();
    // SAFETY: the caller's head has these keys, and a value has as many elements as the totals.
    unsafe {
        for (index, target) in wide.iter_mut().enumerate() {
            let mut sums = [V::zero(); 4];
            for (key, &weight) in weights.iter().enumerate() {
                let values = head.values.at::<f32>(first + key, index * 4 * LANES);
                for part in 0..4 {
                    sums[part] = V::splat(weight).mul_add(V::load(values.add(part * LANES)), sums[part]);
                }
            }
            for part in 0..4 {
                sums[part].write(&mut target[part * LANES..]);
            }
        }
        for (index, target) in narrow.chunks_mut(LANES).enumerate() {
            let mut sum = V::zero();
            for (key, &weight) in weights.iter().enumerate() {
                let values = head.values.at(first + key, (4 * wide.len() + index) * LANES);
                sum = V::splat(weight).mul_add(V::load_up_to(values, target.len()), sum);
            }
            sum.write(target);
        }
    }
}

per_isa! {
    /// Gives a head's result from its partials, which are at `offset` in each `pitch` of its group's.
    unsafe fn join_blocks<V>(head: &Head, group: &[f32], pitch: usize, offset: usize) {
        let size = head.value_size;
        let partials = group.chunks_exact(pitch).map(|block| &block[offset..][..size + AFTER_VALUES]);
        let peak = partials.clone().map(|partial| partial[size]).fold(f32::NEG_INFINITY, f32::max);
        for at in (0..size).step_by(LANES) {
            let (mut total, mut weight_sum, one) = (V::zero(), V::zero(), V::splat(1.0));
            for partial in partials.clone() {
                let decay = math::exp_weight(V::splat(partial[size]) - shift(peak));
                total = V::read(&partial[at..size]).mul_add(decay, total);
                weight_sum = V::splat(partial[size + 1]).mul_add(decay, weight_sum);
            }
            let result = total / weight_sum.eq(V::zero()).select(one, weight_sum);
            // SAFETY: the caller's result has a dense row of this size.
            unsafe { result.store_up_to(head.result.at(0, at), size - at) };
        }
    }
}
