//! Labelling texts.

use std::fmt;

use super::labels::{Legend, Scoring};
use super::sentence::{Reader, Settings};
use super::{Labels, Model, Prediction, Task, batch};
use crate::error::{error, listed};
use crate::{Backend, Program, Result};

/// Labels texts: by the labels that it was trained on or, if it judges entailment, by the caller's.
///
/// ```no_run
/// use marline::{Native, pretrained::TextClassifier};
/// let classifier = TextClassifier::load(Native::new(), "distilbert/distilbert-base-uncased-finetuned-sst-2-english")?;
/// for predictions in classifier.classify(["The rope held.", "It broke."])?.rows() {
///     println!("{} ({})", predictions[0].label, predictions[0].score);
/// }
/// # Ok::<(), marline::Error>(())
/// ```
pub struct TextClassifier<B: Backend> {
    program: Program<B>,
    reader: Reader,
    legend: Legend,
    warnings: Vec<String>,
}

/// The labels of each text, in the texts' order.
#[derive(Clone, Debug, Default)]
pub struct Classifications {
    rows: Vec<Vec<Prediction>>,
    truncated: Vec<usize>,
}

impl<B: Backend> TextClassifier<B> {
    /// Loads a model with a head for sequence classification, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<TextClassifier<B>> {
        let checkpoint = model.into().open_for_text()?;
        let labeller = checkpoint.labeller(&[Task::ClassifyText, Task::Rerank], "classify texts")?;
        let reader = Reader::load(&checkpoint, &Settings::of_cross_encoder(&checkpoint)?, labeller.max_tokens())?;
        let program = checkpoint.prepare(backend, |weights| labeller.logits(weights))?;
        let legend = Legend::read(&checkpoint.config, batch::width(&program)?)?;
        Ok(TextClassifier { program, reader, legend, warnings: checkpoint.warnings() })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many of a text's tokens the model reads, its special ones included.
    pub fn max_tokens(&self) -> usize {
        self.reader.max_tokens
    }

    /// Scores the model's own labels for each text.
    pub fn classify(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Classifications> {
        let texts = texts.into_iter().map(|text| self.reader.tokens(&self.reader.prompt, text.as_ref(), None));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let rows = batch::run(&self.program, &texts)?.iter().map(|logits| self.legend.rank(logits)).collect();
        Ok(Classifications { rows, truncated: batch::truncated(&texts) })
    }

    /// Scores the caller's labels, by how far each text entails each label's sentence. That takes a model trained for
    /// natural language inference, such as `facebook/bart-large-mnli`, and a run for each text and label.
    pub fn classify_among(
        &self,
        labels: &Labels,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Classifications> {
        let hypotheses = labels.sentences("This example is {}.")?;
        let [entails, contradicts] = self.verdicts()?;
        // A lone label has no rival but its own denial.
        let is_alone = labels.are_independent || hypotheses.len() == 1;
        let logit = |verdicts: &Vec<f32>| verdicts[entails] - if is_alone { verdicts[contradicts] } else { 0.0 };
        let scoring = if is_alone { Scoring::Sigmoid } else { Scoring::Softmax };
        let legend = Legend { names: labels.names.clone(), scoring };

        let mut all = Classifications::default();
        for (index, text) in texts.into_iter().enumerate() {
            let pair = |hypothesis: &String| self.reader.tokens(&self.reader.prompt, text.as_ref(), Some(hypothesis));
            let pairs = hypotheses.iter().map(pair).collect::<Result<Vec<_>>>()?;
            all.rows.push(legend.rank(&Vec::from_iter(batch::run(&self.program, &pairs)?.iter().map(logit))));
            all.truncated.extend(pairs.iter().any(|pair| pair.truncated).then_some(index));
        }
        Ok(all)
    }

    /// Which logit says that a text entails another, and which that it does not: the one at the list's other end.
    fn verdicts(&self) -> Result<[usize; 2]> {
        const SHOWN: usize = 8;
        let names = &self.legend.names;
        match names.iter().position(|name| name.to_lowercase().starts_with("entail")) {
            Some(0) if names.len() > 1 => Ok([0, names.len() - 1]),
            Some(entails @ 1..) => Ok([entails, 0]),
            _ => Err(error!(Unsupported, "the model cannot score other labels, since it does not judge entailment")
                .note(format!("its own labels are: {}", listed(names.iter().take(SHOWN))))),
        }
    }
}

impl<B: Backend> fmt::Debug for TextClassifier<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextClassifier").field("max_tokens", &self.max_tokens()).finish_non_exhaustive()
    }
}

impl Classifications {
    /// For each text, every label, likeliest first.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Prediction]> {
        self.rows.iter().map(Vec::as_slice)
    }

    /// The indices of the texts that were cut to [`TextClassifier::max_tokens`].
    pub fn truncated(&self) -> &[usize] {
        &self.truncated
    }
}
