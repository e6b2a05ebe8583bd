//! Running an encoder on texts of mixed lengths.

use super::text::Tokens;
use crate::{Backend, Program, Result, Tensor};

/// Rows enough for a matrix product to reach full speed, and few enough for a layer's values to stay in cache.
const TOKENS_PER_BATCH: usize = 1024;
/// About the cost of one more run, in tokens.
const MOST_PADDING: usize = 32;

/// The program's `width` numbers for each text, in the texts' order. Texts of like length run together.
pub(super) fn run<B: Backend>(program: &Program<B>, texts: &[Tokens], width: usize) -> Result<Vec<f32>> {
    let mut order: Vec<usize> = (0..texts.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(texts[index].ids.len()));
    let (mut results, mut waiting) = (vec![0.0; texts.len() * width], &order[..]);
    while let Some(&longest) = waiting.first() {
        let (length, mut padding) = (texts[longest].ids.len().max(1), 0);
        let mates = waiting.iter().take(TOKENS_PER_BATCH.div_ceil(length)).take_while(|&&index| {
            padding += length - texts[index].ids.len();
            padding <= MOST_PADDING
        });
        let (batch, rest) = waiting.split_at(mates.count());
        let padded = |value: fn(&Tokens, usize) -> u32| {
            let mut values = vec![0i64; batch.len() * length];
            for (row, text) in values.chunks_mut(length).zip(batch.iter().map(|&index| &texts[index])) {
                (0..text.ids.len()).for_each(|position| row[position] = value(text, position).into());
            }
            Tensor::new([batch.len(), length], values)
        };
        let inputs = [padded(|text, at| text.ids[at])?, padded(|_, _| 1)?, padded(|text, at| text.segments[at])?];
        for (&index, row) in batch.iter().zip(program.run(&inputs)?[0].as_slice::<f32>()?.chunks(width)) {
            results[index * width..][..width].copy_from_slice(row);
        }
        waiting = rest;
    }
    Ok(results)
}
