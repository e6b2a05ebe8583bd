//! How a generator uses memory and time.

use crate::DType;
use crate::pretrained::generation::LanguageModel;

/// The settings of a [`Generator`](crate::pretrained::Generator)'s engine. Only the cache's dtype changes what is written.
///
/// ```
/// let options = marline::pretrained::EngineOptions::new().cache_bytes(512 << 20).prompt_lookup(true);
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct EngineOptions {
    pub(crate) cache_bytes: Option<usize>,
    pub(crate) cache_dtype: Option<DType>,
    pub(crate) max_batch: Option<usize>,
    pub(crate) prompt_lookup: bool,
    pub(crate) draft: Option<LanguageModel>,
}

impl EngineOptions {
    /// The defaults, which each method states.
    pub fn new() -> EngineOptions {
        EngineOptions::default()
    }

    /// The most memory for the KV cache. Texts that do not fit wait their turn, and the context shrinks to what fits
    /// alone. By default finished texts are kept up to 1 GiB, and one text may take what the model's context needs.
    pub fn cache_bytes(self, bytes: usize) -> EngineOptions {
        EngineOptions { cache_bytes: Some(bytes), ..self }
    }

    /// `F32`, or `F16`, which is the default for a quantized model.
    pub fn cache_dtype(self, dtype: DType) -> EngineOptions {
        EngineOptions { cache_dtype: Some(dtype), ..self }
    }

    /// The most texts that advance together; 64 by default. Others wait in the order in which they came.
    pub fn max_batch(self, texts: usize) -> EngineOptions {
        EngineOptions { max_batch: Some(texts), ..self }
    }

    /// Guesses that a text goes on as an earlier passage did, and checks the guesses in one step. It speeds up work
    /// that quotes its prompt, and is off by default.
    pub fn prompt_lookup(self, prompt_lookup: bool) -> EngineOptions {
        EngineOptions { prompt_lookup, ..self }
    }

    /// Takes guesses from a smaller model with the same tokenizer.
    pub fn draft(self, model: impl Into<LanguageModel>) -> EngineOptions {
        EngineOptions { draft: Some(model.into()), ..self }
    }
}
