//! Attention with a running softmax, which never holds more than one block of scores.

mod decoding;
mod gradient;
mod page_block;
mod paged;
mod tiled;

pub use self::page_block::PAGE;
use super::Cpu;
use super::dropout::Dropping;
use crate::backend::native::layout::{Grid, offset_of};
use crate::backend::native::simd::{Isa, LANES};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::working;
use crate::types::DType;

/// Keys between rescalings of the running sums: whole register tiles, whose scores fit the first-level cache with their
/// values. It fixes the order of the sums, so changing it changes results.
const KEYS: usize = 96;

/// The attributes of the op.
#[derive(Clone, Copy)]
pub struct Scoring {
    pub causal: bool,
    pub scale: Option<f32>,
    pub fill: Option<f32>,
    /// It acts only if there are seeds.
    pub dropping: Option<Dropping>,
}

/// One head's matrices, with dense rows.
#[derive(Clone, Copy)]
struct Head {
    isa: Isa,
    queries: Grid,
    keys: Grid,
    values: Grid,
    mask: Option<Grid>,
    /// With a seed for each query.
    dropout: Option<(Dropping, Grid)>,
    result: Grid,
    key_count: usize,
    key_size: usize,
    value_size: usize,
    scale: f32,
    /// The score of a key that the mask hides.
    fill: f32,
    /// What a query whose scores are all `-inf` divides its zeros by: one, or zero if it is to give NaN.
    blind_sum: f32,
    /// For causal attention: how many keys the first query sees, which may be less than none.
    first_sees: Option<isize>,
}

impl Head {
    /// How many keys, from the first on, causality lets a query see.
    #[inline(always)]
    fn seen_by(&self, query: usize) -> usize {
        self.first_sees.map_or(self.key_count, |first| (first + query as isize).max(0) as usize)
    }
}

/// The matrix of one head of `[batch, heads, length, size]`, whose rows are dense.
fn matrix(x: &Value, index: usize) -> Grid {
    Grid { column: 1, ..Grid::of(x) }.moved(offset_of(index, &x.shape[..2], &x.strides[..2]))
}

/// Every head of one attention.
struct Heads {
    isa: Isa,
    /// `q`, `k` and `v`.
    operands: Vec<Value>,
    mask: Option<Value>,
    seeds: Option<Value>,
    result: Value,
    scoring: Scoring,
    has_bool_mask: bool,
    /// Heads of queries for each head of keys.
    sharing: usize,
}

impl Heads {
    fn new(cpu: &Cpu, mut operands: Vec<Value>, scoring: Scoring, result: Value) -> Result<Heads> {
        let scores = [&result.shape[..3], &[operands[1].shape[2]]].concat();
        let seeds = operands.pop_if(|last| last.dtype == DType::U64);
        let seeds = seeds.map(|seeds| seeds.broadcast(&[&scores[..3], &[1]].concat()));
        let has_bool_mask = operands.get(3).is_some_and(|mask| mask.dtype == DType::Bool);
        let mask = operands.drain(3..).next().map(|mask| mask.broadcast(&scores));
        let operands = operands.into_iter().map(|x| cpu.with_dense_rows(x)).collect::<Result<Vec<_>>>()?;
        Ok(Heads {
            isa: cpu.isa,
            sharing: result.shape[1] / operands[1].shape[1],
            operands,
            mask,
            seeds,
            result,
            scoring,
            has_bool_mask,
        })
    }

    fn get(&self, index: usize) -> Head {
        let Heads {
            operands, mask, seeds, result, sharing, scoring: Scoring { causal, scale, fill, dropping }, ..
        } = self;
        let (key_count, key_size) = (operands[1].shape[2], operands[0].width());
        Head {
            isa: self.isa,
            queries: matrix(&operands[0], index),
            keys: matrix(&operands[1], index / sharing),
            values: matrix(&operands[2], index / sharing),
            mask: mask.as_ref().map(|mask| Grid { column: mask.strides[3], ..matrix(mask, index) }),
            dropout: dropping.zip(seeds.as_ref().map(|seeds| matrix(seeds, index))),
            result: matrix(result, index),
            key_count,
            key_size,
            value_size: result.width(),
            scale: scale.unwrap_or(1.0 / (key_size.max(1) as f32).sqrt()),
            fill: fill.filter(|_| self.has_bool_mask).unwrap_or(f32::NEG_INFINITY),
            blind_sum: if fill.is_some() && key_count > 0 { 0.0 } else { 1.0 },
            first_sees: causal.then_some(key_count as isize - result.shape[2] as isize + 1),
        }
    }
}

impl Cpu {
    /// Takes `(q, k, v)` and perhaps a mask of bool or f32, and seeds.
    pub fn attention(&self, operands: Vec<Value>, scoring: Scoring, shape: &[usize]) -> Result<Value> {
        let (count, length, tiles) = (shape[0] * shape[1], shape[2], shape[2].div_ceil(LANES));
        let work = operands[1].shape[2] * (operands[0].width() + shape[3] + 16) + 200;
        // With the heads side by side in memory, the reshape that follows in every transformer is free.
        let result = Value::with_order(DType::F32, shape, [0, 2, 1, 3].into_iter())?;
        let heads = Heads::new(self, operands, scoring, result)?;
        // Only decoding takes the other path, so a text alone is summed as it is in a batch with longer ones.
        if scoring.causal && length == 1 && heads.mask.is_none() && heads.seeds.is_none() && scoring.fill.is_none() {
            let all = working::collect((0..count).map(|index| heads.get(index)))?;
            // SAFETY: each head has its own part of the fresh result.
            unsafe { decoding::attend(self, &all, heads.sharing)? };
        } else {
            self.pool.try_for_each(count * tiles, (count * tiles).saturating_mul(work), |task| {
                let first = task % tiles * LANES;
                // SAFETY: each task has its own queries of one head.
                unsafe { tiled::attend(self.isa, &heads.get(task / tiles), first..length.min(first + LANES)) }
            })?;
        }
        Ok(heads.result)
    }
}
