//! Some queries on one block of a paged cache, and the joining of blocks.
//!
//! A page of keys has its 16 tokens along the lanes, so a score is one chain along the key. A weighted sum is one chain
//! along the block. A key that a query does not see has a weight of exactly zero, which changes neither.

use std::ops::Range;

use half::f16;

use crate::backend::native::kernels::matmul::tile::{self, Weight, with_rows};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes, math, per_isa, prefetch};
use crate::types::DType;

/// Tokens in a page.
pub const PAGE: usize = LANES;
/// Keys in a block. It fixes the order of the sums, so changing it changes results.
pub(super) const BLOCK: usize = 16 * PAGE;
/// A partial is a weighted sum of values, then the largest score and the sum of the weights.
pub(super) const AFTER_VALUES: usize = 2;

pub(super) struct Query<'a> {
    /// In the result.
    pub row: usize,
    pub start: *const f32,
    pub seen: Range<usize>,
    pub position: usize,
    /// What to add to a key's score, by its distance. The last serves all that are farther.
    pub biases: Option<&'a [f32]>,
}

/// One head's block of keys and values.
pub(super) struct Block<'a> {
    /// The position of its first key, and its text's pages from there on.
    pub first: usize,
    pub pages: &'a [i64],
    /// A row for each page.
    pub keys: Grid,
    pub values: Grid,
    pub key_size: usize,
    pub value_size: usize,
    pub scale: f32,
    pub cap: Option<f32>,
}

impl Block<'_> {
    /// The part of some positions that lies in the block, counted from its start.
    #[inline(always)]
    fn part(&self, seen: &Range<usize>) -> Range<usize> {
        let within = |position: usize| position.saturating_sub(self.first).min(BLOCK);
        within(seen.start)..within(seen.end)
    }

    /// Asks for a page's keys or values, which lie apart from those of the page before.
    #[inline(always)]
    fn ask_for<W>(&self, cache: Grid, size: usize, page: usize) {
        if let Some(&page) = self.pages.get(page) {
            let start = cache.at::<W>(page as usize, 0).cast::<u8>();
            for line in (0..size * PAGE * size_of::<W>()).step_by(64) {
                prefetch(start.wrapping_add(line));
            }
        }
    }
}

/// Makes partials of no keys.
pub(super) fn clear(partials: &mut [f32], size: usize) {
    partials.fill(0.0);
    partials.chunks_exact_mut(size + AFTER_VALUES).for_each(|partial| partial[size] = f32::NEG_INFINITY);
}

per_isa! {
    /// Gives each query's partial. The pages are checked, and the queries see no position beyond them.
    pub(super) unsafe fn attend<V>(block: &Block, queries: &[Query], partials: &mut [f32]) {
        let (mut done, pitch) = (0, block.value_size + AFTER_VALUES);
        let mut weights = [[0.0; BLOCK]; tile::ROWS];
        while done < queries.len() {
            let count = tile::next_rows(queries.len() - done);
            let (own, partials) = (&queries[done..][..count], &mut partials[done * pitch..][..count * pitch]);
            // SAFETY: the caller's promises pass through.
            unsafe {
                with_rows!(count, R => match block.keys.dtype {
                    DType::F16 => V::apart(#[inline(always)] || strip::<V, f16, R>(block, own, &mut weights, partials, done == 0)),
                    _ => V::apart(#[inline(always)] || strip::<V, f32, R>(block, own, &mut weights, partials, done == 0)),
                })
            }
            done += count;
        }
    }
}

type Weights = [[f32; BLOCK]; tile::ROWS];

/// Evaluates `$body` for tiles over `$range`, with `$P` as wide as the registers allow beside `$R` rows.
macro_rules! in_tiles {
    ($V:ident, $R:ident, $range:expr, |$at:ident, $P:ident| $body:expr) => {{
        let Range { start: mut $at, end } = $range;
        in_tiles!(@width 4, const { $V::PLENTIFUL || $R == 1 }, $at, end, $P, $body);
        in_tiles!(@width 2, const { !$V::PLENTIFUL && $R <= 3 }, $at, end, $P, $body);
        in_tiles!(@width 1, true, $at, end, $P, $body);
    }};
    (@width $width:literal, $fits:expr, $at:ident, $end:ident, $P:ident, $body:expr) => {
        while $fits && $end - $at >= $width {
            const $P: usize = $width;
            $body;
            $at += $width;
        }
    };
}

#[inline(always)]
unsafe fn strip<V: Lanes, W: Weight<V> + Default, const R: usize>(
    block: &Block,
    queries: &[Query],
    weights: &mut Weights,
    partials: &mut [f32],
    is_first: bool,
) {
    let parts = queries.iter().map(|query| block.part(&query.seen)).filter(|part| !part.is_empty());
    let Some(keys) = parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return clear(partials, block.value_size);
    };
    let (pages, size, pitch) =
        (keys.start / PAGE..keys.end.div_ceil(PAGE), block.value_size, block.value_size + AFTER_VALUES);
    // SAFETY: pages that a query sees a part of, or that lie between those.
    unsafe {
        in_tiles!(V, R, pages.clone(), |page, P| {
            for own in page..if is_first { page + P } else { page } {
                block.ask_for::<W>(block.keys, block.key_size, own + P.max(2));
                block.ask_for::<W>(block.values, size, own);
            }
            score::<V, W, R, P>(block, queries, page, weights)
        });
        for (row, query) in queries.iter().enumerate() {
            if let Some(biases) = query.biases {
                for key in block.part(&query.seen) {
                    weights[row][key] += biases[(query.position - block.first - key).min(biases.len() - 1)];
                }
            }
            let own = &mut weights[row][pages.start * PAGE..pages.end * PAGE];
            if let Some(cap) = block.cap.map(V::splat) {
                for page in own.as_chunks_mut::<PAGE>().0 {
                    (math::tanh(V::read(page) / cap) * cap).write(page);
                }
            }
            partials[row * pitch + size..][..AFTER_VALUES].copy_from_slice(&weigh::<V>(
                own,
                pages.start * PAGE,
                block.part(&query.seen),
            ));
        }
        in_tiles!(V, R, 0..size / LANES, |vector, P| sum_values::<V, W, R, P>(
            block,
            weights,
            keys.clone(),
            vector * LANES,
            LANES,
            partials
        ));
        if let tail @ 1.. = size % LANES {
            sum_values::<V, W, R, 1>(block, weights, keys, size - tail, tail, partials);
        }
    }
}

/// The scores of `R` queries for `P` pages.
#[inline(always)]
unsafe fn score<V: Lanes, W: Weight<V>, const R: usize, const P: usize>(
    block: &Block,
    queries: &[Query],
    page: usize,
    scores: &mut Weights,
) {
    let (mut sums, mut rows, mut keys) = ([[V::zero(); P]; R], [std::ptr::null(); R], [std::ptr::null(); P]);
    for r in 0..R {
        rows[r] = queries[r].start;
    }
    for p in 0..P {
        keys[p] = block.keys.at::<W>(block.pages[page + p] as usize, 0).cast_const();
    }
    for k in 0..block.key_size {
        let mut column = [V::zero(); P];
        // SAFETY: an element of each query, and of the keys of each page.
        unsafe {
            for p in 0..P {
                column[p] = W::load(keys[p].add(k * PAGE));
            }
            for r in 0..R {
                let x = V::splat(*rows[r].add(k));
                for p in 0..P {
                    sums[r][p] = x.mul_add(column[p], sums[r][p]);
                }
            }
        }
    }
    for r in 0..R {
        for p in 0..P {
            (sums[r][p] * V::splat(block.scale)).write(&mut scores[r][(page + p) * PAGE..][..PAGE]);
        }
    }
}

/// Turns the scores from key `first` on into weights. Gives the largest score that is `seen`, and the weights' sum.
#[inline(always)]
fn weigh<V: Lanes>(scores: &mut [f32], first: usize, seen: Range<usize>) -> [f32; AFTER_VALUES] {
    let hidden = V::splat(f32::NEG_INFINITY);
    let mut peaks = hidden;
    for (index, page) in scores.as_chunks_mut::<PAGE>().0.iter_mut().enumerate() {
        let (start, mut own) = (first + index * PAGE, V::read(page));
        if start < seen.start || start + PAGE > seen.end {
            own = hidden.first(seen.start.saturating_sub(start), own.first(seen.end.saturating_sub(start), hidden));
            own.write(page);
        }
        peaks = own.max(peaks);
    }
    let peak = peaks.fold(|a, b| if a > b { a } else { b });
    let (shift, mut total) = (shift::<V>(peak), V::zero());
    for page in scores.as_chunks_mut::<PAGE>().0 {
        let weights = math::exp_weight(V::read(page) - shift);
        weights.write(page);
        total = total + weights;
    }
    [peak, total.sum()]
}

/// What to take from scores before `exp`: their largest, unless all are hidden.
#[inline(always)]
fn shift<V: Lanes>(peak: f32) -> V {
    V::splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak })
}

/// The weighted sums of `P` vectors of the values from `column` on, each of so many `lanes`.
#[inline(always)]
unsafe fn sum_values<V: Lanes, W: Weight<V> + Default, const R: usize, const P: usize>(
    block: &Block,
    weights: &Weights,
    keys: Range<usize>,
    column: usize,
    lanes: usize,
    partials: &mut [f32],
) {
    let mut sums = [[V::zero(); P]; R];
    for page in keys.start / PAGE..keys.end.div_ceil(PAGE) {
        let values = block.values.at::<W>(block.pages[page] as usize, column);
        for key in keys.start.max(page * PAGE)..keys.end.min((page + 1) * PAGE) {
            let mut value = [V::zero(); P];
            // SAFETY: these lanes of one value of the page, and a weight within the block.
            unsafe {
                let start = values.add((key - page * PAGE) * block.value_size);
                for p in 0..P {
                    value[p] = if lanes == LANES { W::load(start.add(p * LANES)) } else { load_few(start, lanes) };
                }
                for r in 0..R {
                    let weight = V::splat(*weights[r].as_ptr().add(key));
                    for p in 0..P {
                        sums[r][p] = weight.mul_add(value[p], sums[r][p]);
                    }
                }
            }
        }
    }
    for r in 0..R {
        for p in 0..P {
            sums[r][p].write(&mut partials[r * (block.value_size + AFTER_VALUES) + column + p * LANES..][..lanes]);
        }
    }
}

#[inline(always)]
unsafe fn load_few<V: Lanes, W: Weight<V> + Default>(source: *const W, count: usize) -> V {
    let mut lanes = [W::default(); LANES];
    // SAFETY: the caller has that many there, and the array a whole vector.
    unsafe {
        source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
        W::load(lanes.as_ptr())
    }
}

per_isa! {
    /// Adds the partials of the next block to those of all before it.
    pub(super) fn join<V>(totals: &mut [f32], partials: &[f32], size: usize) {
        for (total, next) in totals.chunks_exact_mut(size + AFTER_VALUES).zip(partials.chunks_exact(size + AFTER_VALUES)) {
            let peak = total[size].max(next[size]);
            let both = math::exp_weight(V::splat(total[size]).first(1, V::splat(next[size])) - shift(peak)).to_array();
            let (old, new) = (V::splat(both[0]), V::splat(both[1]));
            for (total, next) in total[..size].chunks_mut(LANES).zip(next[..size].chunks(LANES)) {
                (V::read(total) * old + V::read(next) * new).write(total);
            }
            total[size] = peak;
            total[size + 1] = total[size + 1] * both[0] + next[size + 1] * both[1];
        }
    }
}

per_isa! {
    /// A query that sees nothing gives zeros.
    pub(super) fn finish<V>(total: &[f32], result: &mut [f32]) {
        let weight = total[result.len() + 1];
        let share = if weight == 0.0 { 1.0 } else { 1.0 / weight };
        result.iter_mut().zip(total).for_each(|(slot, sum)| *slot = sum * share);
    }
}
