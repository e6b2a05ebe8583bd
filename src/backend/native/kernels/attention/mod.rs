//! Attention with a running softmax, which never holds more than one block of scores.

mod decoding;
mod tiled;

use super::Cpu;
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
}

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
    /// The score of a key that the mask hides.
    fill: f32,
    /// What a query whose scores are all `-inf` divides its zeros by: one, or zero if it is to give NaN.
    blind_sum: f32,
    /// For causal attention: how many keys the first query sees, which may be less than none.
    first_sees: Option<isize>,
}

impl Cpu {
    /// Takes `(q, k, v)` and perhaps a mask of bool or f32.
    pub fn attention(&self, mut operands: Vec<Value>, scoring: Scoring, shape: &[usize]) -> Result<Value> {
        let &[batch, heads, length, value_size] = shape else { unreachable!("attention has four axes") };
        let (key_count, key_size, sharing) = (operands[1].shape[2], operands[0].width(), heads / operands[1].shape[1]);
        let mask = operands.drain(3..).next().map(|mask| mask.broadcast(&[batch, heads, length, key_count]));
        let has_bool_mask = mask.as_ref().is_some_and(|mask| mask.dtype == DType::Bool);
        let Scoring { causal, scale, fill } = scoring;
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
            scale: scale.unwrap_or(1.0 / (key_size.max(1) as f32).sqrt()),
            fill: fill.filter(|_| has_bool_mask).unwrap_or(f32::NEG_INFINITY),
            blind_sum: if fill.is_some() && key_count > 0 { 0.0 } else { 1.0 },
            first_sees: causal.then_some(key_count as isize - length as isize + 1),
        };
        let (tiles, work) = (length.div_ceil(LANES), key_count * (key_size + value_size + 16) + 200);
        // Only decoding takes the other path, so a text alone is summed as it is in a batch with longer ones.
        if causal && length == 1 && mask.is_none() && fill.is_none() {
            let heads = working::collect((0..batch * heads).map(head))?;
            // SAFETY: each head has its own part of the fresh result.
            unsafe { decoding::attend(self, &heads, sharing)? };
        } else {
            // SAFETY: each task has its own queries of one head.
            self.pool.try_for_each(
                batch * heads * tiles,
                (batch * heads * tiles).saturating_mul(work),
                |task| unsafe {
                    let first = task % tiles * LANES;
                    tiled::attend(self.isa, &head(task / tiles), first..length.min(first + LANES))
                },
            )?;
        }
        Ok(result)
    }
}
