//! What a language model gives.

use super::ToolCall;

/// What a model wrote, and what it cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// All the new text, without the prompt or special tokens.
    pub text: String,
    /// The text without its reasoning and its calls of tools.
    pub content: String,
    /// What a model that thinks wrote between `<think>` and `</think>`.
    pub reasoning: String,
    /// The calls of the tools that the prompt offered.
    pub tool_calls: Vec<ToolCall>,
    /// The new tokens, without the end token that stopped them.
    pub tokens: Vec<u32>,
    /// One for each of those, if [`Sampling::logprobs`](super::Sampling::logprobs) asked.
    pub logprobs: Vec<Logprob>,
    /// The prompt's tokens.
    pub prompt_tokens: Vec<u32>,
    /// How many of the prompt's tokens were in the cache already.
    pub cached_tokens: usize,
    /// How many of the new tokens had been guessed, and so took no step of their own.
    pub guessed_tokens: usize,
    /// Why it stopped.
    pub finish: Finish,
    /// The speed of reading the rest of the prompt.
    pub prefill_tokens_per_s: f64,
    /// The speed of the steps after the prompt, sampling included; zero if there were none.
    pub decode_tokens_per_s: f64,
}

/// The next part of a [`Completion`]. Its texts are whole characters, and may be empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Piece {
    /// Of [`Completion::text`].
    pub text: String,
    /// Of [`Completion::content`].
    pub content: String,
    /// Of [`Completion::reasoning`].
    pub reasoning: String,
    /// The token that was chosen. A piece without one gives text that had been held back.
    pub token: Option<u32>,
    /// That token's, if they were asked for.
    pub logprob: Option<Logprob>,
}

/// How likely the model itself found a token, before any penalty, grammar or temperature.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Logprob {
    /// The token that was chosen.
    pub token: u32,
    /// The natural logarithm of its probability.
    pub logprob: f32,
    /// The likeliest tokens with theirs, likeliest first.
    pub top: Vec<TopLogprob>,
}

/// One of the likeliest tokens at some place in a text.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TopLogprob {
    /// The token.
    pub token: u32,
    /// The natural logarithm of its probability.
    pub logprob: f32,
}

/// Why generation stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model wrote an end token, a stop string of its own `generation_config.json`, or all that a grammar allows.
    /// The caller's stop strings give [`StopString`](Self::StopString).
    EndToken,
    /// It reached [`Sampling::max_tokens`](super::Sampling::max_tokens).
    MaxTokens,
    /// The prompt and the new tokens fill the model's context.
    ContextFull,
    /// The caller asked.
    Cancelled,
    /// The model wrote a [`Sampling::stop`](super::Sampling::stop) string.
    StopString,
}
