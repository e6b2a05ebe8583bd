//! Attention for sixteen queries at a time, which lie along the lanes. Keys and values are then only ever broadcast, so
//! they are read where they lie, and the softmax needs no sums across lanes.

use std::ops::Range;

use super::{Head, KEYS};
use crate::backend::native::kernels::dropout::Counters;
use crate::backend::native::kernels::matmul::tile::{self, Operands, with_rows};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::simd::{LANES, Lanes, math, per_isa};
use crate::error::Result;
use crate::types::DType;

per_isa! {
    /// Up to 16 queries of one head.
    pub(super) unsafe fn attend<V>(head: &Head, queries: Range<usize>) -> Result<()> {
        let Head { key_size, value_size, .. } = *head;
        let scratch = Scratch::of::<V>(key_size + value_size + 2 * KEYS)?;
        let (hidden, one) = (V::splat(f32::NEG_INFINITY), V::splat(1.0));
        let sees = |query: usize| head.first_sees.map_or(head.key_count as isize, |first| first + query as isize);
        let (all_see, any_sees) = (head.seen_by(queries.start), head.seen_by(queries.end - 1));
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
                    (count, biased) = read_mask(mask.from(queries.start, first), queries.len(), head.fill, &mut biases[..count]);
                }
                let scores = &mut scores[..count];
                product(head.keys.from(first, 0), turned, scores, #[inline(always)] |_, sum| sum * V::splat(head.scale));
                for (score, &bias) in scores.iter_mut().zip(&*biases).take(if biased { count } else { 0 }) {
                    *score = bias.eq(hidden).select(V::splat(head.fill), *score + bias);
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
                if let Some((dropping, seeds)) = head.dropout {
                    let seeds = std::array::from_fn(|lane| *seeds.at::<u64>((queries.start + lane).min(queries.end - 1), 0));
                    let mut counters = Counters::across_rows(&seeds, first);
                    for score in &mut *scores {
                        *score = *score * dropping.factors::<V>(&mut counters);
                    }
                }
                (peak, weight_sum) = (new_peak, weight_sum.mul_add(decay, block_sum));
                product(head.values.from(first, 0).transposed(), scores, totals, #[inline(always)] |total, sum| total.mul_add(decay, sum));
            }
            let share = one / weight_sum.eq(V::zero()).select(V::splat(head.blind_sum), weight_sum);
            for total in &mut *totals {
                *total = *total * share;
            }
            copy_grid(head.isa, lanes_of(totals).transposed(), head.result.from(queries.start, 0), queries.len(), value_size);
        }
        Ok(())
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
            let operands =
                Operands { rows, offset: 0, step: matrix.column, weights: vectors.as_ptr().cast::<f32>(), panel: 0 };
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
unsafe fn read_mask<V: Lanes>(mask: Grid, queries: usize, fill: f32, biases: &mut [V]) -> (usize, bool) {
    // SAFETY: the caller's mask has these queries and keys.
    let read = |query: usize, key: usize| unsafe {
        match mask.dtype {
            DType::Bool if *mask.at::<bool>(query, key) => 0.0,
            DType::Bool => f32::NEG_INFINITY,
            _ => *mask.at::<f32>(query, key),
        }
    };
    // A key with a finite fill has weight where a query sees no other.
    let least = if fill == f32::NEG_INFINITY { 0 } else { biases.len() };
    if mask.row == 0 {
        // Padding hides the same keys from all queries, and mostly the last ones or none.
        let count =
            (0..biases.len()).rfind(|&key| read(0, key) != f32::NEG_INFINITY).map_or(0, |last| last + 1).max(least);
        let biased = (0..count).any(|key| read(0, key) != 0.0);
        for (key, bias) in biases[..if biased { count } else { 0 }].iter_mut().enumerate() {
            *bias = V::splat(read(0, key));
        }
        return (count, biased);
    }
    let (mut count, mut first_biased) = (least, usize::MAX);
    for (key, bias) in biases.iter_mut().enumerate() {
        let mut lanes = [read(0, key); LANES];
        (1..queries).for_each(|query| lanes[query] = read(query, key));
        *bias = V::from_array(lanes);
        if bias.eq(V::splat(f32::NEG_INFINITY)).xor(V::bits(!0)).any() {
            count = count.max(key + 1);
        }
        if bias.eq(V::zero()).xor(V::bits(!0)).any() {
            first_biased = first_biased.min(key);
        }
    }
    (count, first_biased < count)
}
