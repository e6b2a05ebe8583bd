//! Running an encoder on the texts of many requests at once.
//!
//! A request hands in a few texts at a time, so that a large one holds nobody up, and one that is dropped stops.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use marline::ErrorKind;
use tokio::sync::oneshot;

use super::refusal::{Refusal, Reply};
use crate::cli::failure::{Failure, Outcome};

/// The texts that a request hands in at a time, and about the most in one run.
const PART: usize = 32;
const BATCH: usize = 128;

/// What a model made of one input.
pub struct Scored {
    pub values: Vec<f32>,
    pub tokens: usize,
    pub is_truncated: bool,
}

impl Scored {
    pub fn rows<'a>(rows: impl Iterator<Item = &'a [f32]>, tokens: &[usize], truncated: &[usize]) -> Vec<Scored> {
        let scored = |(index, row): (usize, &[f32])| Scored {
            values: row.to_vec(),
            tokens: tokens[index],
            is_truncated: truncated.contains(&index),
        };
        rows.enumerate().map(scored).collect()
    }
}

struct Part<T> {
    inputs: Vec<T>,
    reply: oneshot::Sender<Reply<Vec<Scored>>>,
}

pub struct Batcher<T>(mpsc::Sender<Part<T>>);

impl<T: Send + 'static> Batcher<T> {
    /// Starts the thread that runs `model`, which ends with the batcher.
    pub fn start(model: impl Fn(&[&T]) -> marline::Result<Vec<Scored>> + Send + 'static) -> Outcome<Batcher<T>> {
        let (sender, parts) = mpsc::channel::<Part<T>>();
        let work = move || {
            let run = |parts: &[Part<T>]| {
                let inputs = Vec::from_iter(parts.iter().flat_map(|part| &part.inputs));
                let outcome = catch_unwind(AssertUnwindSafe(|| model(&inputs).map_err(Refusal::of_work)));
                outcome.unwrap_or_else(|_| Err(Refusal::internal("the model panicked")))
            };
            while let Ok(first) = parts.recv() {
                let mut batch = vec![first];
                while batch.iter().map(|part| part.inputs.len()).sum::<usize>() < BATCH {
                    let Ok(part) = parts.try_recv() else { break };
                    batch.push(part);
                }
                batch.retain(|part| !part.reply.is_closed());
                let mut together = run(&batch).ok().map(Vec::into_iter);
                for part in batch {
                    // After a failure each runs alone, so that only the one at fault fails.
                    let own = match &mut together {
                        Some(all) => Ok(all.take(part.inputs.len()).collect()),
                        None => run(std::slice::from_ref(&part)),
                    };
                    let _ = part.reply.send(own);
                }
            }
        };
        std::thread::Builder::new()
            .spawn(work)
            .map_err(|cause| Failure::fault(ErrorKind::Io, format!("cannot start a thread: {cause}")))?;
        Ok(Batcher(sender))
    }

    pub async fn run(&self, inputs: Vec<T>) -> Reply<Vec<Scored>> {
        let mut inputs = inputs.into_iter();
        let mut results = Vec::new();
        while inputs.len() > 0 {
            let (reply, answer) = oneshot::channel();
            self.0.send(Part { inputs: inputs.by_ref().take(PART).collect(), reply }).map_err(Refusal::internal)?;
            results.extend(answer.await.map_err(Refusal::internal)??);
        }
        match results.iter().all(|scored| scored.values.iter().all(|value| value.is_finite())) {
            true => Ok(results),
            false => Err(Refusal::internal("the model gave NaN or an infinity; check its weights")),
        }
    }
}

/// The tokens that were read, and how many of the inputs had more.
pub fn usage(results: &[Scored]) -> (usize, serde_json::Value) {
    let tokens: usize = results.iter().map(|scored| scored.tokens).sum();
    let truncated = results.iter().filter(|scored| scored.is_truncated).count();
    (tokens, serde_json::json!({"prompt_tokens": tokens, "total_tokens": tokens, "truncated_inputs": truncated}))
}
