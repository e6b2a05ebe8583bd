//! Finding named entities in texts.

mod entities;
mod windows;

use std::fmt;

pub use entities::{Entities, Entity};

use super::labels::{Legend, Scoring};
use super::sentence::{Reader, Settings};
use super::tokenizer::Tokens;
use super::{Model, Task, batch};
use crate::error::ensure;
use crate::{Backend, Program, Result};
use entities::Verdict;

/// How many windows are run, and their logits held, at a time.
const WINDOWS_AT_ONCE: usize = 256;

/// Finds named entities, or whatever else a model marks token by token.
///
/// ```no_run
/// use marline::{Native, pretrained::Tagger};
/// let tagger = Tagger::load(Native::new(), "dslim/bert-base-NER")?;
/// for entity in tagger.tag(["Siemens hired a sailor from New Zealand."])?.rows().flatten() {
///     println!("{}: {}", entity.label, entity.text);
/// }
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Tagger<B: Backend> {
    program: Program<B>,
    reader: Reader,
    labels: Vec<String>,
    warnings: Vec<String>,
}

impl<B: Backend> Tagger<B> {
    /// Loads a model with a head for token classification, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Tagger<B>> {
        let checkpoint = model.into().open_for_text()?;
        let labeller = checkpoint.labeller(&[Task::Tag], "tag")?;
        let reader = Reader::load(&checkpoint, &Settings::default(), labeller.max_tokens())?;
        let program = checkpoint.prepare(backend, |weights| labeller.logits(weights))?;
        let labels = Legend::read(&checkpoint.config, batch::width(&program)?)?.names;
        Ok(Tagger { program, reader, labels, warnings: checkpoint.warnings() })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Each text's entities, in order. They are whole words, and a word has the label of its first token. A text that is
    /// too long for the model is read in windows that overlap.
    pub fn tag(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Entities> {
        let texts = Vec::from_iter(texts);
        let cuts = texts.iter().map(|text| self.reader.tokenizer.words(text.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut windows = Vec::new();
        for (text, cut) in cuts.iter().enumerate() {
            let limit = self.reader.max_tokens;
            let room = limit.saturating_sub(cut.opening.len() + cut.closing.len());
            ensure!(room > 0, Model, "the model takes {limit} tokens, which leaves no room for text");
            windows.extend(windows::over(cut.ids.len(), room).into_iter().map(|window| (text, window)));
        }

        let mut verdicts: Vec<Vec<Verdict>> = vec![Vec::new(); texts.len()];
        for windows in windows.chunks(WINDOWS_AT_ONCE) {
            let framed = windows.iter().map(|(text, window)| {
                let cut = &cuts[*text];
                let ids = [&cut.opening[..], &cut.ids[window.read.clone()], &cut.closing[..]].concat();
                Tokens { segments: vec![0; ids.len()], ids, truncated: false }
            });
            for ((text, window), logits) in windows.iter().zip(batch::run(&self.program, &Vec::from_iter(framed))?) {
                let skipped = cuts[*text].opening.len() + window.kept.start - window.read.start;
                let kept = logits.chunks(self.labels.len()).skip(skipped).take(window.kept.len());
                verdicts[*text].extend(kept.map(|logits| self.likeliest(logits)));
            }
        }
        let all = texts.iter().zip(&cuts).zip(&verdicts);
        let rows = all.map(|((text, cut), verdicts)| entities::group(text.as_ref(), &cut.words, verdicts));
        Ok(Entities { rows: rows.collect() })
    }

    fn likeliest(&self, logits: &[f32]) -> Verdict<'_> {
        let scores = Scoring::Softmax.apply(logits);
        let best = (0..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best });
        Verdict { label: &self.labels[best], score: scores[best] }
    }
}

impl<B: Backend> fmt::Debug for Tagger<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tagger").field("labels", &self.labels).finish_non_exhaustive()
    }
}
