//! A language model learns to write the marked tokens of a text.

use super::example::{Content, Example};
use super::objective::{Objective, Published, adapted, scores};
use super::rows::Row;
use crate::error::{bail, ensure};
use crate::lora::Lora;
use crate::pretrained::architectures::Decoder;
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::generation::{Marked, Marker};
use crate::{Builder, Diagram, Result, Weights};

/// What is adapted only if it is named: the head, and the routers of experts, which are no linear layers to PEFT.
const SPARED: [&str; 4] = ["lm_head", "gate", "router", "router.*"];

pub(super) fn objective(
    checkpoint: &Checkpoint,
    decoder: &dyn Decoder,
    lora: &Lora,
    max_tokens: usize,
) -> Result<Objective> {
    let marker = Marker::load(checkpoint)?;
    let (weights, given) = checkpoint.weights()?;
    let plain = loss(decoder, &weights)?;
    checkpoint.check(&plain, &weights)?;
    let published = Published::new(&weights, decoder.prefix(), |weights| loss(decoder, weights))?;
    let adapter = match given {
        Some(adapter) => adapter.with_stated_dropout(),
        None => {
            let mut adapter = lora.adapter_sparing_by_default(&plain, &SPARED)?;
            adapter.set("task_type", "CAUSAL_LM");
            adapter
        }
    };
    let (diagram, weights) = adapted(checkpoint, &plain, weights, &adapter)?;

    let max_tokens = max_tokens.min(decoder.context_length());
    let rows_of = Box::new(move |example: &Example| {
        let texts = match &example.content {
            Content::Conversation { messages, tools, turns } => {
                ensure!(!turns.is_empty(), Input, "the conversation has no turn of the assistant's to learn");
                marker.conversation(messages, tools, turns)?
            }
            Content::Completion { prompt, completion } => vec![marker.completion(prompt, completion)?],
            Content::Labelled { .. } => bail!(Input, "this example has a label, but the first has none"),
        };
        Ok(texts.into_iter().map(|text| row(text, max_tokens)).collect())
    });
    Ok(Objective { diagram, weights, adapter, published, labels: Vec::new(), rows_of, max_tokens })
}

/// The head is a large part of the work, so it reads only the places whose next token is learnt.
fn loss(decoder: &dyn Decoder, weights: &Weights) -> Result<Diagram> {
    let g = Builder::new();
    let ids = g.input("input_ids", "i64[batch, length]");
    let [places, labels] = ["places", "labels"].map(|name| g.input(name, "i64[answers]"));
    g.finish(scores(decoder.logits_at(ids, places, weights)?, labels))
}

fn row(Marked { tokens: mut ids, written }: Marked, max_tokens: usize) -> Row {
    let is_cut = ids.len() > max_tokens + 1;
    let kept = written.into_iter().flatten().filter(|at| (1..=max_tokens).contains(at));
    let answers: Vec<(usize, u32)> = kept.map(|at| (at - 1, ids[at])).collect();
    ids.truncate(answers.last().map_or(0, |(at, _)| at + 1));
    Row { ids, answers, is_cut }
}
