//! Scoring texts against a query.

use super::architectures::{Architecture, Bert};
use super::text::Tokenizer;
use super::{Model, batch};
use crate::{Backend, Program, Result};

/// A cross-encoder, which reads a query and a text together and says how well they match.
///
/// ```no_run
/// use marline::{Ndarray, pretrained::Reranker};
/// let reranker = Reranker::load(Ndarray::new(), "cross-encoder/ms-marco-MiniLM-L6-v2")?;
/// let scores = reranker.scores("What is rope made of?", &["A rope is made of strands.", "Hi"])?;
/// assert!(scores[0] > scores[1]);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Reranker<B: Backend> {
    program: Program<B>,
    tokenizer: Tokenizer,
    max_tokens: usize,
}

impl<B: Backend> Reranker<B> {
    /// Loads a BERT classifier with one label, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Reranker<B>> {
        let checkpoint = model.into().open()?;
        let Architecture::Encoder(bert @ Bert { labels: Some(1), .. }) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("rerank"));
        };
        let tokenizer = Tokenizer::load(&checkpoint.files)?;
        let program = checkpoint.prepare(backend, |weights| bert.classifier(1, weights))?;
        Ok(Reranker { program, tokenizer, max_tokens: bert.positions })
    }

    /// Each text's logit, in the texts' order; higher is better. If a pair is too long for the model, its longer text
    /// loses its end first.
    pub fn scores(&self, query: &str, texts: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        let pairs = texts.iter().map(|text| self.tokenizer.fit(query, Some(text.as_ref()), self.max_tokens));
        batch::run(&self.program, &pairs.collect::<Result<Vec<_>>>()?, 1)
    }
}
