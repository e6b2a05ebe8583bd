//! What a caller may ask of generation.

/// How to generate. What is not set here follows the model's `generation_config.json`: a model that does not ask for
/// sampling is greedy, unless a temperature, top-k, top-p or seed is set.
///
/// ```
/// let sampling = marline::pretrained::Sampling::new().max_tokens(100).temperature(0.7).top_p(0.9).seed(1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sampling {
    pub(super) max_tokens: Option<usize>,
    pub(super) ignore_eos: bool,
    pub(super) temperature: Option<f32>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f32>,
    pub(super) repetition_penalty: Option<f32>,
    pub(super) seed: Option<u64>,
}

impl Sampling {
    /// The model's own settings, until it ends the text or its context is full.
    pub fn new() -> Sampling {
        Sampling::default()
    }

    /// Stops after this many new tokens.
    pub fn max_tokens(self, count: usize) -> Sampling {
        Sampling { max_tokens: Some(count), ..self }
    }

    /// Carries on past the model's end tokens.
    pub fn ignore_eos(self, ignore: bool) -> Sampling {
        Sampling { ignore_eos: ignore, ..self }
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
}
