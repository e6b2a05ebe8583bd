//! The gradients of attention, for one block of queries at a time, whose weights are computed again. Memory is linear
//! in the number of keys.

use std::ops::Range;

use super::{Head, Heads, Scoring, matrix};
use crate::backend::native::kernels::dropout::Counters;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::{Factors, Part, Product};
use crate::backend::native::kernels::{Cpu, sums};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{Isa, LANES, math, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

/// A tile of weights, and one of their gradients, fit the second-level cache with all that they are multiplied by.
const QUERIES: usize = 96;
const KEYS: usize = 192;
/// With fewer heads of keys than this, each one's queries are dealt out to several tasks, whose sums are then added.
const LEAST_TASKS: usize = 4;

/// One head's gradients: the one that has reached its result, and those to add to.
struct Gradients {
    result: Grid,
    queries: Grid,
    keys: Grid,
    values: Grid,
}

impl Cpu {
    /// From `(q, k, v, y, dy)` and perhaps a mask, to the gradients of the first three.
    pub fn attention_gradient(&self, mut operands: Vec<Value>, scoring: Scoring) -> Result<Vec<Value>> {
        let (y, dy) = (self.with_dense_rows(operands.remove(3))?, self.with_dense_rows(operands.remove(3))?);
        let zeroed = |x: &Value, copies: usize| {
            self.zeroed(DType::F32, &[&[copies * x.shape[0]], &x.shape[1..]].concat(), &[0, 1, 2, 3])
        };
        if dy.len() == 0 || operands[1].len() + operands[2].len() == 0 {
            return operands[..3].iter().map(|x| zeroed(x, 1)).collect();
        }
        let (length, groups) = (dy.shape[2], operands[1].shape[0] * operands[1].shape[1]);
        let blocks = length.div_ceil(QUERIES);
        let shares = LEAST_TASKS.div_ceil(groups).min(blocks);
        let (dq, dk, dv) = (zeroed(&operands[0], 1)?, zeroed(&operands[1], shares)?, zeroed(&operands[2], shares)?);
        let cycles = (dy.len() + dq.len()).saturating_mul(dk.shape[2]) / 4;
        let heads = Heads::new(self, operands, scoring, y)?;
        self.pool.try_for_each(shares * groups, cycles, |task| {
            let (share, group) = (task / groups, task % groups);
            for index in group * heads.sharing..(group + 1) * heads.sharing {
                let gradients = Gradients {
                    result: matrix(&dy, index),
                    queries: matrix(&dq, index),
                    keys: matrix(&dk, task),
                    values: matrix(&dv, task),
                };
                for first in (share * QUERIES..length).step_by(shares * QUERIES) {
                    // SAFETY: each task has its own queries, and its own sums for one head of keys.
                    unsafe { add_block(&heads.get(index), &gradients, first..length.min(first + QUERIES))? };
                }
            }
            Ok(())
        })?;
        let total = |x: Value| {
            let shape = [x.shape[0] / shares, x.shape[1], x.shape[2], x.shape[3]];
            self.reduce::<f32>(ReduceOp::Sum, self.reshape(x, &[&[shares], &shape[..]].concat())?, &[0], &shape)
        };
        Ok(vec![dq, total(dk)?, total(dv)?])
    }
}

unsafe fn add_block(head: &Head, gradients: &Gradients, queries: Range<usize>) -> Result<()> {
    let Head { isa, key_size, value_size, .. } = *head;
    let (rows, seen) = (queries.len(), head.seen_by(queries.end - 1));
    // Rows an odd number of cache lines apart do not evict each other.
    let (pitch, tile_pitch) = (seen.next_multiple_of(2 * LANES) + LANES, KEYS + LANES);
    let scratch = Scratch::of::<f32>(rows * (pitch + 2 * tile_pitch))?;
    let scores = Grid::of_floats(scratch.start(), pitch);
    let weights = Grid::of_floats(scores.at(rows, 0), tile_pitch);
    let d_scores = weights.from(rows, 0);
    let (q, dy, dq) = (
        head.queries.from(queries.start, 0),
        gradients.result.from(queries.start, 0),
        gradients.queries.from(queries.start, 0),
    );
    let tiles = (0..seen).step_by(KEYS).map(|first| (first, KEYS.min(seen - first)));
    // SAFETY: the grids have these queries and keys, and the scratch holds the scores and both tiles.
    unsafe {
        for (first, count) in tiles.clone() {
            multiply(
                isa,
                [rows, key_size, count],
                q,
                head.keys.from(first, 0).transposed(),
                scores.from(0, first),
                false,
            )?;
        }
        let mut factors = [RowFactors::default(); QUERIES];
        for (row, query) in queries.clone().enumerate() {
            factors[row] =
                exponentiate(isa, head, query, std::slice::from_raw_parts_mut(scores.at(row, 0), seen), dy.at(row, 0));
        }
        for (first, count) in tiles {
            multiply(isa, [rows, value_size, count], dy, head.values.from(first, 0).transposed(), d_scores, false)?;
            through_softmax(
                isa,
                head,
                &factors[..rows],
                first..first + count,
                [scores.from(0, first), weights, d_scores],
            );
            // A filled score is a constant, though it may have weight.
            if let Some(mask) = head.mask.filter(|_| head.fill != f32::NEG_INFINITY) {
                for (row, key) in (0..rows).flat_map(|row| (0..count).map(move |key| (row, key))) {
                    if !*mask.at::<bool>(queries.start + row, first + key) {
                        *d_scores.at::<f32>(row, key) = 0.0;
                    }
                }
            }
            multiply(isa, [count, rows, value_size], weights.transposed(), dy, gradients.values.from(first, 0), true)?;
            multiply(isa, [count, rows, key_size], d_scores.transposed(), q, gradients.keys.from(first, 0), true)?;
            multiply(isa, [rows, count, key_size], d_scores, head.keys.from(first, 0), dq, true)?;
        }
    }
    Ok(())
}

/// One product on this thread, which is written or added to `result`.
unsafe fn multiply(
    isa: Isa,
    [rows, depth, columns]: [usize; 3],
    left: Grid,
    right: Grid,
    result: Grid,
    adds: bool,
) -> Result<()> {
    let factors = Factors::Float(Lhs::matrix(left, depth), Rhs::Strided(right));
    let product = Product { rows, depth, columns, factors, output: Output::plain(result) };
    // SAFETY: the caller's extents.
    unsafe { product.compute(isa, &Part { rows: 0..rows, columns: 0..columns, next_column: 0, adds }) }
}

#[derive(Clone, Copy, Default)]
struct RowFactors {
    /// What turns the exponentials into weights.
    share: f32,
    /// The weighted mean of the weights' gradients, which is `dy · y`.
    mean_gradient: f32,
    /// Of the dropout, if there is one.
    seed: u64,
}

per_isa! {
    /// Replaces a query's products with the keys by the exponentials of its scores.
    unsafe fn exponentiate<V>(head: &Head, query: usize, row: &mut [f32], dy: *const f32) -> RowFactors {
        let (seen, hidden) = row.split_at_mut(head.seen_by(query));
        hidden.fill(0.0);
        // SAFETY: the mask has this query and these keys, and both results a row for it.
        unsafe {
            for (key, score) in seen.iter_mut().enumerate() {
                *score = match head.mask {
                    None => *score * head.scale,
                    Some(mask) if mask.dtype != DType::Bool => *score * head.scale + *mask.at::<f32>(query, key),
                    Some(mask) if *mask.at::<bool>(query, key) => *score * head.scale,
                    Some(_) => head.fill,
                };
            }
            let (peak, _) = sums::largest::<V>(seen, 0.0, false);
            let shift = V::splat(if peak == f32::NEG_INFINITY { 0.0 } else { peak });
            let (start, y) = (seen.as_mut_ptr(), head.result.at::<f32>(query, 0));
            let total = sums::pairwise::<V>(seen.len(), #[inline(always)] |at, count| {
                let weight = math::exp_weight(V::load_up_to(start.add(at), count) - shift).first(count, V::zero());
                weight.store_up_to(start.add(at), count);
                weight
            });
            let mean_gradient = sums::pairwise::<V>(head.value_size, #[inline(always)] |at, count| {
                V::load_up_to(dy.add(at), count) * V::load_up_to(y.add(at), count)
            });
            let seed = head.dropout.map_or(0, |(_, seeds)| *seeds.at::<u64>(query, 0));
            RowFactors { share: if total == 0.0 { 0.0 } else { 1.0 / total }, mean_gradient, seed }
        }
    }
}

per_isa! {
    /// From the exponentials to the weights, and from the weights' gradients to the products', in place.
    unsafe fn through_softmax<V>(head: &Head, rows: &[RowFactors], keys: Range<usize>, grids: [Grid; 3]) {
        let [exponentials, weights, gradients] = grids;
        for (row, factors) in rows.iter().enumerate() {
            let mut counters = Counters::along_row(factors.seed, keys.start);
            for at in (0..keys.len()).step_by(LANES) {
                let kept = match head.dropout {
                    Some((dropping, _)) => dropping.factors::<V>(&mut counters),
                    None => V::splat(1.0),
                };
                // SAFETY: the rows of all three have room for whole vectors.
                unsafe {
                    let weight = V::load(exponentials.at(row, at)) * V::splat(factors.share);
                    (weight * kept).store(weights.at(row, at));
                    let centred = V::load(gradients.at(row, at)) * kept - V::splat(factors.mean_gradient);
                    (weight * centred * V::splat(head.scale)).store(gradients.at(row, at));
                }
            }
        }
    }
}
