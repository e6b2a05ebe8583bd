//! Attention with a running softmax, which never holds more than one block of scores.
//!
//! Sixteen queries lie along the lanes. Keys and values are then only ever broadcast, so they are read where they lie,
//! and the softmax needs no sums across lanes.

use std::ops::Range;

use super::matmul::tile::{self, Operands, with_rows};
use super::{Cpu, sums};
use crate::backend::native::layout::{Grid, offset_of};
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::simd::{Isa, LANES, Lanes, math, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// Keys between rescalings of the running sums: whole register tiles, whose scores fit the first-level cache with their
/// values. It fixes the order of the sums, so changing it changes results.
const KEYS: usize = 96;

/// One head's matrices, with dense rows.
#[derive(Clone, Copy)]
struct Head {
    isa: Isa,
    queries: Grid,
    keys: Grid,
    values: Grid,
    mask: Option<Grid>,
    result: Grid,
    key_count: usize,
    key_size: usize,
    value_size: usize,
    scale: f32,
    /// For causal attention: how many keys the first query sees, which may be less than none.
    first_sees: Option<isize>,
}

impl Cpu {
    /// Takes `(q, k, v)` and perhaps a mask of bool or f32.
    pub fn attention(&self, mut operands: Vec<Value>, causal: bool, scale: f32, shape: &[usize]) -> Result<Value> {
        let &[batch, heads, length, value_size] = shape else { unreachable!("attention has four axes") };
        let (key_count, key_size, sharing) = (operands[1].shape[2], operands[0].width(), heads / operands[1].shape[1]);
        let mask = operands.drain(3..).next().map(|mask| mask.broadcast(&[batch, heads, length, key_count]));
        let operands = operands.into_iter().map(|x| self.with_dense_rows(x)).collect::<Result<Vec<_>>>()?;
        // With the heads side by side in memory, the reshape that follows in every transformer is free.
        let result = Value::with_order(DType::F32, shape, [0, 2, 1, 3].into_iter())?;
        let matrix = |x: &Value, index: usize| {
            Grid { column: 1, ..Grid::of(x) }.moved(offset_of(index, &x.shape[..2], &x.strides[..2]))
        };
        let head = |index: usize| Head {
            isa: self.isa,
            queries: matrix(&operands[0], index),
            keys: matrix(&operands[1], index / sharing),
            values: matrix(&operands[2], index / sharing),
            mask: mask.as_ref().map(|mask| Grid { column: mask.strides[3], ..matrix(mask, index) }),
            result: matrix(&result, index),
            key_count,
            key_size,
            value_size,
            scale,
            first_sees: causal.then_some(key_count as isize - length as isize + 1),
        };
        let (tiles, work) = (length.div_ceil(LANES), key_count * (key_size + value_size + 16) + 200);
        // Only decoding takes the other path, so a text alone is summed as it is in a batch with longer ones.
        if causal && length == 1 && mask.is_none() {
            // SAFETY: each head has its own part of the fresh result.
            self.pool.for_each(batch * heads, batch * heads * work / 4, &|index| unsafe {
                attend_one(self.isa, &head(index))
            });
        } else {
            // SAFETY: each task has its own queries of one head.
            self.pool.for_each(batch * heads * tiles, batch * heads * tiles * work, &|task| unsafe {
                let first = task % tiles * LANES;
                attend(self.isa, &head(task / tiles), first..length.min(first + LANES))
            });
        }
        Ok(result)
    }
}

per_isa! {
    /// Up to 16 queries of one head.
    unsafe fn attend<V>( head: &Head, queries: Range<usize>) {
        let Head { key_size, value_size, .. } = *head;
        let scratch = Scratch::of::<V>(key_size + value_size + 2 * KEYS);
        let (hidden, one) = (V::splat(f32::NEG_INFINITY), V::splat(1.0));
        let sees = |query: usize| head.first_sees.map_or(head.key_count as isize, |first| first + query as isize);
        let (all_see, any_sees) = (sees(queries.start).max(0) as usize, sees(queries.end - 1).max(0) as usize);
        // SAFETY: the scratch holds these vectors; the grids have these queries and keys.
        unsafe {
            let vectors = std::slice::from_raw_parts_mut(scratch.start::<V>(), key_size + value_size + 2 * KEYS);
            let (turned, rest) = vectors.split_at_mut(key_size);
            let (totals, rest) = rest.split_at_mut(value_size);
            let (scores, biases) = rest.split_at_mut(KEYS);
            let lanes_of = |vectors: &mut [V]| Grid::of_floats(vectors.as_mut_ptr().cast(), LANES);
            if queries.len() < LANES {
                turned.fill(V::zero());
            }
            copy_grid(head.isa, head.queries.from(queries.start, 0).transposed(), lanes_of(turned), key_size, queries.len());
            totals.fill(V::zero());
            let (mut peak, mut weight_sum) = (hidden, V::zero());
            for first in (0..any_sees).step_by(KEYS) {
                let mut count = KEYS.min(any_sees - first);
                let mut biased = false;
                if let Some(mask) = head.mask {
                    (count, biased) = read_mask(mask.from(queries.start, first), queries.len(), &mut biases[..count]);
                }
                let scores = &mut scores[..count];
                product(head.keys.from(first, 0), turned, scores, #[inline(always)] |_, sum| sum * V::splat(head.scale));
                for (score, &bias) in scores.iter_mut().zip(&*biases).take(if biased { count } else { 0 }) {
                    *score = bias.eq(hidden).select(hidden, *score + bias);
                }
                for key in all_see.max(first)..first + count {
                    let blind = V::positions().le(V::splat((key as isize - sees(queries.start)) as f32));
                    scores[key - first] = blind.select(hidden, scores[key - first]);
                }
                let mut new_peak = peak;
                for &score in &*scores {
                    new_peak = score.max(new_peak);
                }
                let shift = new_peak.eq(hidden).select(V::zero(), new_peak);
                let (decay, mut block_sum) = (math::exp_weight(peak - shift), V::zero());
                for score in &mut *scores {
                    *score = math::exp_weight(*score - shift);
                    block_sum = block_sum + *score;
                }
                (peak, weight_sum) = (new_peak, weight_sum.mul_add(decay, block_sum));
                product(head.values.from(first, 0).transposed(), scores, totals, #[inline(always)] |total, sum| total.mul_add(decay, sum));
            }
            let share = one / weight_sum.eq(V::zero()).select(one, weight_sum);
            for total in &mut *totals {
                *total = *total * share;
            }
            copy_grid(head.isa, lanes_of(totals).transposed(), head.result.from(queries.start, 0), queries.len(), value_size);
        }
    }
}

/// Sets each `results[i]` to `merge(results[i], matrix[i] · vectors)`.
#[inline(always)]
unsafe fn product<V: Lanes>(matrix: Grid, vectors: &[V], results: &mut [V], merge: impl Fn(V, V) -> V) {
    let mut row = 0;
    macro_rules! rows {
        ($R:expr) => {{
            let (mut sums, mut rows) = ([[V::zero()]; $R], [std::ptr::null(); $R]);
            for (offset, start) in rows.iter_mut().enumerate() {
                *start = matrix.at::<f32>(row + offset, 0);
            }
            let operands = Operands { rows, step: matrix.column, weights: vectors.as_ptr().cast::<f32>(), panel: 0 };
            // SAFETY: the caller's matrix has a row for each result and a column for each vector.
            unsafe { tile::accumulate(&mut sums, operands, vectors.len(), None) };
            for (result, [sum]) in results[row..row + $R].iter_mut().zip(sums) {
                *result = merge(*result, sum);
            }
            row += $R;
        }};
    }
    if const { V::PLENTIFUL } {
        while row + 8 <= results.len() {
            rows!(8);
        }
    }
    while row < results.len() {
        with_rows!(tile::next_rows(results.len() - row), R => rows!(R));
    }
}

/// Reads what to add to each key's scores. Gives how many keys there are before the rest are all hidden, and whether
/// any of those has a bias.
#[inline(always)]
unsafe fn read_mask<V: Lanes>(mask: Grid, queries: usize, biases: &mut [V]) -> (usize, bool) {
    // SAFETY: the caller's mask has these queries and keys.
    let read = |query: usize, key: usize| unsafe {
        match mask.dtype {
            DType::Bool if *mask.at::<bool>(query, key) => 0.0,
            DType::Bool => f32::NEG_INFINITY,
            _ => *mask.at::<f32>(query, key),
        }
    };
    if mask.row == 0 {
        // Padding hides the same keys from all queries, and mostly the last ones or none.
        let count = (0..biases.len()).rfind(|&key| read(0, key) != f32::NEG_INFINITY).map_or(0, |last| last + 1);
        let biased = (0..count).any(|key| read(0, key) != 0.0);
        for (key, bias) in biases[..if biased { count } else { 0 }].iter_mut().enumerate() {
            *bias = V::splat(read(0, key));
        }
        return (count, biased);
    }
    let (mut count, mut first_biased) = (0, usize::MAX);
    for (key, bias) in biases.iter_mut().enumerate() {
        let mut lanes = [read(0, key); LANES];
        (1..queries).for_each(|query| lanes[query] = read(query, key));
        *bias = V::from_array(lanes);
        if bias.eq(V::splat(f32::NEG_INFINITY)).xor(V::bits(!0)).any() {
            count = key + 1;
        }
        if bias.eq(V::zero()).xor(V::bits(!0)).any() {
            first_biased = first_biased.min(key);
        }
    }
    (count, first_biased < count)
}

per_isa! {
    /// One query that sees every key. Here the lanes lie along each key and value.
    unsafe fn attend_one<V>(head: &Head) {
        /// Rows of the cache to ask for ahead of their use.
        const AHEAD: usize = 8;
        let Head { key_count, key_size, value_size, .. } = *head;
        let scratch = Scratch::of::<f32>(key_count);
        // SAFETY: the scratch has a score for each key, and the grids have dense rows of these sizes.
        unsafe {
            let scores = std::slice::from_raw_parts_mut(scratch.start::<f32>(), key_count);
            for (key, score) in scores.iter_mut().enumerate() {
                let mut sum = V::zero();
                for at in (0..key_size).step_by(LANES) {
                    prefetch(head.keys.at::<f32>(key + AHEAD, at));
                    prefetch(head.values.at::<f32>(key, at));
                    let query = V::load_up_to(head.queries.at(0, at), key_size - at);
                    sum = query.mul_add(V::load_up_to(head.keys.at(key, at), key_size - at), sum);
                }
                *score = sum.sum() * head.scale;
            }
            let peak = sums::largest::<V>(scores, 0.0, false).0;
            let shift = V::splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak });
            let weight_sum = sums::pairwise::<V>(key_count, #[inline(always)] |at, count| {
                let weights = math::exp_weight(V::read(&scores[at..][..count]) - shift).first(count, V::zero());
                weights.write(&mut scores[at..][..count]);
                weights
            });
            let share = V::splat(if weight_sum == 0.0 { 0.0 } else { 1.0 / weight_sum });
            for start in (0..value_size).step_by(4 * LANES) {
                let mut totals = [V::zero(); 4];
                let left = |part: usize| value_size.saturating_sub(start + part * LANES);
                for (key, &weight) in scores.iter().enumerate() {
                    for (part, total) in totals.iter_mut().enumerate() {
                        if left(part) > 0 {
                            *total = V::splat(weight).mul_add(V::load_up_to(head.values.at(key, start + part * LANES), left(part)), *total);
                        }
                    }
                }
                for (part, &total) in totals.iter().enumerate().filter(|(part, _)| left(*part) > 0) {
                    (total * share).store_up_to(head.result.at(0, start + part * LANES), left(part));
                }
            }
        }
    }
}
