//! Scoring texts against a query.

use std::fmt;

use super::sentence::{Reader, Settings};
use super::{Model, Task, batch};
use crate::{Backend, Program, Result};

/// A cross-encoder, which reads a query and a text together and says how well they match.
///
/// ```no_run
/// use marline::{Native, pretrained::Reranker};
/// let reranker = Reranker::load(Native::new(), "cross-encoder/ms-marco-MiniLM-L6-v2")?;
/// let scores = reranker.score("What is rope made of?", ["A rope is made of strands.", "Hi"])?;
/// assert!(scores.as_slice()[0] > scores.as_slice()[1]);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Reranker<B: Backend> {
    program: Program<B>,
    reader: Reader,
    warnings: Vec<String>,
}

/// How well each text matches a query.
#[derive(Clone, Debug)]
pub struct Scores {
    logits: Vec<f32>,
    truncated: Vec<usize>,
    lengths: Vec<usize>,
}

impl<B: Backend> Reranker<B> {
    /// Loads a text classifier with one label, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Reranker<B>> {
        let checkpoint = model.into().open_for_text()?;
        let labeller = checkpoint.labeller(&[Task::Rerank], "rerank")?;
        let reader = Reader::load(&checkpoint, &Settings::of_cross_encoder(&checkpoint)?, labeller.max_tokens())?;
        let program = checkpoint.prepare(backend, |weights| labeller.logits(weights))?;
        Ok(Reranker { program, reader, warnings: checkpoint.warnings() })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many tokens the model reads of a query and a text together, its special ones included.
    pub fn max_tokens(&self) -> usize {
        self.reader.max_tokens
    }

    /// Scores each text against the query. If a pair is too long for the model, its longer text is cut first.
    pub fn score(&self, query: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Scores> {
        self.score_pairs(texts.into_iter().map(|text| (query, text)))
    }

    /// The same for pairs of a query and a text.
    pub fn score_pairs(&self, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Scores> {
        let pairs = pairs
            .into_iter()
            .map(|(query, text)| self.reader.tokens(&self.reader.prompt, query.as_ref(), Some(text.as_ref())));
        let pairs = pairs.collect::<Result<Vec<_>>>()?;
        Ok(Scores {
            logits: batch::run(&self.program, &pairs)?.concat(),
            truncated: batch::truncated(&pairs),
            lengths: batch::lengths(&pairs),
        })
    }
}

impl<B: Backend> fmt::Debug for Reranker<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reranker").field("max_tokens", &self.max_tokens()).finish_non_exhaustive()
    }
}

impl Scores {
    /// Each text's logit, in the texts' order; higher is better.
    pub fn as_slice(&self) -> &[f32] {
        &self.logits
    }

    /// How many tokens of each pair were read.
    pub fn token_counts(&self) -> &[usize] {
        &self.lengths
    }

    /// The indices of the texts whose pair with the query was cut to [`Reranker::max_tokens`].
    pub fn truncated(&self) -> &[usize] {
        &self.truncated
    }
}
