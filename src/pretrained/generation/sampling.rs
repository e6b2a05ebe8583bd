//! What a caller may ask of generation.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::Grammar;

/// How to generate. What is not set here follows the model's `generation_config.json`: a model that does not ask for
/// sampling is greedy, unless a temperature, top-k, top-p, min-p or seed is set.
///
/// ```
/// let sampling = marline::pretrained::Sampling::new().max_tokens(100).temperature(0.7).top_p(0.9).seed(1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sampling {
    pub(super) max_tokens: Option<usize>,
    pub(super) ignore_eos: bool,
    pub(super) beams: Option<usize>,
    pub(super) temperature: Option<f32>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f32>,
    pub(super) repetition_penalty: Option<f32>,
    pub(super) seed: Option<u64>,
    pub(super) min_p: Option<f32>,
    pub(super) presence_penalty: f32,
    pub(super) frequency_penalty: f32,
    pub(super) biases: Vec<(u32, f32)>,
    pub(super) stops: Vec<String>,
    pub(super) logprobs: Option<usize>,
    pub(super) grammar: Option<Grammar>,
    pub(super) steps: Vec<OwnStep>,
}

type Change = dyn Fn(&[u32], &mut [f32]) + Send + Sync;

/// A caller's step. A panic in it ends its text, so nothing sees what it left half done.
#[derive(Clone)]
pub(super) struct OwnStep(pub Arc<AssertUnwindSafe<Box<Change>>>);

impl fmt::Debug for OwnStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Step")
    }
}

impl Sampling {
    /// The model's own settings, until it ends the text or its context is full.
    pub fn new() -> Sampling {
        Sampling::default()
    }

    /// Stops after this many new tokens, in place of an encoder-decoder's own length.
    pub fn max_tokens(self, count: usize) -> Sampling {
        Sampling { max_tokens: Some(count), ..self }
    }

    /// Carries on past the model's end tokens.
    pub fn ignore_eos(self, ignore: bool) -> Sampling {
        Sampling { ignore_eos: ignore, ..self }
    }

    /// Searches for the likeliest text by following this many at once, up to 64. With more than one, nothing is drawn
    /// at random, and the pieces all come at the end.
    pub fn beams(self, count: usize) -> Sampling {
        Sampling { beams: Some(count), ..self }
    }

    /// Divides the logits. Zero always takes the likeliest token.
    pub fn temperature(self, temperature: f32) -> Sampling {
        Sampling { temperature: Some(temperature), ..self }
    }

    /// Draws from the `k` likeliest tokens only. Zero means all. Unless the model names another, it is 50.
    pub fn top_k(self, k: usize) -> Sampling {
        Sampling { top_k: Some(k), ..self }
    }

    /// Draws from the fewest likeliest tokens whose probabilities reach `p`, after top-k.
    pub fn top_p(self, p: f32) -> Sampling {
        Sampling { top_p: Some(p), ..self }
    }

    /// Above 1, makes tokens that are already in the prompt or the text less likely.
    pub fn repetition_penalty(self, penalty: f32) -> Sampling {
        Sampling { repetition_penalty: Some(penalty), ..self }
    }

    /// Makes the draws repeatable.
    pub fn seed(self, seed: u64) -> Sampling {
        Sampling { seed: Some(seed), ..self }
    }

    /// Draws only from the tokens that are at least this share as likely as the likeliest, after top-p.
    pub fn min_p(self, p: f32) -> Sampling {
        Sampling { min_p: Some(p), ..self }
    }

    /// Is taken once from the logit of each token that is in the new text.
    pub fn presence_penalty(self, penalty: f32) -> Sampling {
        Sampling { presence_penalty: penalty, ..self }
    }

    /// Is taken from a token's logit for each time that it is in the new text.
    pub fn frequency_penalty(self, penalty: f32) -> Sampling {
        Sampling { frequency_penalty: penalty, ..self }
    }

    /// Adds an amount to one token's logit. Minus infinity rules it out.
    pub fn logit_bias(mut self, token: u32, amount: f32) -> Sampling {
        self.biases.push((token, amount));
        self
    }

    /// Ends the text before the first place where it has this string. There may be several.
    pub fn stop(mut self, text: impl Into<String>) -> Sampling {
        self.stops.push(text.into());
        self
    }

    /// Reports each token's log probability, and those of the `top` likeliest in its place.
    pub fn logprobs(self, top: usize) -> Sampling {
        Sampling { logprobs: Some(top), ..self }
    }

    /// Holds the text to a grammar.
    pub fn grammar(self, grammar: Grammar) -> Sampling {
        Sampling { grammar: Some(grammar), ..self }
    }

    /// Adds a function that changes the logits, given the prompt's tokens and the new ones. It comes after the
    /// penalties, and before the grammar and the temperature.
    pub fn logits_processor(mut self, process: impl Fn(&[u32], &mut [f32]) + Send + Sync + 'static) -> Sampling {
        self.steps.push(OwnStep(Arc::new(AssertUnwindSafe(Box::new(process)))));
        self
    }
}
