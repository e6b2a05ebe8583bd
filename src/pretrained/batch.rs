//! Running an encoder on texts of mixed lengths.

use super::tokenizer::Tokens;
use crate::error::error;
use crate::{Backend, Port, Program, Result, Tensor};

/// Rows enough for a matrix product to reach full speed, and few enough for a layer's values to stay in cache.
const TOKENS_PER_BATCH: usize = 1024;
/// About the cost of one more run, in tokens.
const MOST_PADDING: usize = 32;

/// What an encoder may take.
pub(super) const INPUTS: [&str; 3] = ["input_ids", "attention_mask", "token_type_ids"];

/// The program's numbers for each text, in the texts' order; if it gives some for each token, padding's follow the
/// text's own. Texts of like length run together.
pub(super) fn run<B: Backend>(program: &Program<B>, texts: &[Tokens]) -> Result<Vec<Vec<f32>>> {
    let mut order: Vec<usize> = (0..texts.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(texts[index].ids.len()));
    let mut results = vec![Vec::new(); texts.len()];
    let mut waiting = &order[..];
    while !waiting.is_empty() {
        let (batch, rest) = waiting.split_at(batch_size(waiting.iter().map(|&index| texts[index].ids.len())));
        let members: Vec<&Tokens> = batch.iter().map(|&index| &texts[index]).collect();
        let outputs = program.run(&inputs(program.inputs(), &members)?)?;
        let numbers = outputs[0].as_slice::<f32>()?;
        for (&index, row) in batch.iter().zip(numbers.chunks(numbers.len() / batch.len())) {
            results[index] = row.to_vec();
        }
        waiting = rest;
    }
    Ok(results)
}

/// How many numbers the program gives for each text, token or image.
pub(super) fn width<B: Backend>(program: &Program<B>) -> Result<usize> {
    let width = program.outputs().first().and_then(|port| port.ty().shape().last()?.constant());
    let width = width.filter(|&width| width > 0).map(|width| width as usize);
    width.ok_or_else(|| error!(Model, "the model gives no vector of a fixed length"))
}

/// How many tokens of each text were read.
pub(super) fn lengths(texts: &[Tokens]) -> Vec<usize> {
    texts.iter().map(|text| text.ids.len()).collect()
}

/// The indices of the texts that were cut to the model's limit.
pub(super) fn truncated(texts: &[Tokens]) -> Vec<usize> {
    (0..texts.len()).filter(|&index| texts[index].truncated).collect()
}

/// How many of these texts, whose lengths come longest first, to run together. At least one, if there are any.
fn batch_size(lengths: impl Iterator<Item = usize>) -> usize {
    let mut lengths = lengths.peekable();
    let longest = lengths.peek().map_or(1, |&length| length.max(1));
    let mut padding = 0;
    let mates = lengths.take(TOKENS_PER_BATCH.div_ceil(longest)).take_while(|length| {
        padding += longest - length;
        padding <= MOST_PADDING
    });
    mates.count()
}

/// The tensor for each port, padded with zeros.
fn inputs(ports: &[Port], texts: &[&Tokens]) -> Result<Vec<Tensor>> {
    let length = texts.iter().map(|text| text.ids.len()).fold(1, usize::max);
    let [mut ids, mut mask, mut segments] = [(); 3].map(|()| vec![0i64; texts.len() * length]);
    for (row, text) in texts.iter().enumerate() {
        for (place, (&id, &segment)) in (row * length..).zip(text.ids.iter().zip(&text.segments)) {
            ids[place] = id.into();
            mask[place] = 1;
            segments[place] = segment.into();
        }
    }
    let matrix = |values| Tensor::new([texts.len(), length], values);
    let all = [matrix(ids)?, matrix(mask)?, matrix(segments)?];
    Ok(ports
        .iter()
        .filter_map(|port| Some(all[INPUTS.iter().position(|name| *name == port.name())?].clone()))
        .collect())
}
