//! Labels, a model's own or the caller's, and the way from logits to their scores.

use std::collections::HashMap;

use super::config::Config;
use crate::error::{Result, ensure};

/// One label and how likely it is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The label's position among the model's logits, or among the caller's [`Labels`].
    pub index: usize,
    /// The label's name, or `LABEL_` and its index if the model names none.
    pub label: String,
    /// Its probability: by softmax or, if the labels do not exclude each other, by sigmoid. A model that was trained
    /// for regression gives its value as it is.
    pub score: f32,
}

/// Labels of the caller's own, for a model that was not trained on them (zero-shot classification).
///
/// ```
/// let labels = marline::pretrained::Labels::new(["travel", "cooking"]).template("This text is about {}.");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Labels {
    pub(super) names: Vec<String>,
    template: Option<String>,
    pub(super) are_independent: bool,
}

impl Labels {
    /// Labels that exclude each other.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Labels {
        Labels { names: names.into_iter().map(Into::into).collect(), template: None, are_independent: false }
    }

    /// The sentence that the model reads for each label, with `{}` in its place. By default it is
    /// `This example is {}.` for texts, and `This is a photo of {}.` for images.
    pub fn template(self, template: impl Into<String>) -> Labels {
        Labels { template: Some(template.into()), ..self }
    }

    /// Scores each label alone, so that several may be likely, or none.
    pub fn multi_label(self, are_independent: bool) -> Labels {
        Labels { are_independent, ..self }
    }

    pub(super) fn sentences(&self, usual_template: &str) -> Result<Vec<String>> {
        let template = self.template.as_deref().unwrap_or(usual_template);
        ensure!(!self.names.is_empty(), Input, "there are no labels to choose from");
        ensure!(template.contains("{}"), Input, "the template `{template}` has no `{{}}` for the label");
        Ok(self.names.iter().map(|name| template.replace("{}", name)).collect())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Scoring {
    Softmax,
    Sigmoid,
    Raw,
}

/// What each of a model's logits stands for.
pub(super) struct Legend {
    pub(super) names: Vec<String>,
    pub(super) scoring: Scoring,
}

impl Legend {
    /// Of a model that gives this many logits.
    pub(super) fn read(config: &Config, count: usize) -> Result<Legend> {
        let kinds = [
            ("single_label_classification", if count == 1 { Scoring::Sigmoid } else { Scoring::Softmax }),
            ("multi_label_classification", Scoring::Sigmoid),
            ("regression", Scoring::Raw),
        ];
        let mut named: HashMap<String, String> = config.get_or("id2label", HashMap::new())?;
        let name = |index: usize| named.remove(&index.to_string()).unwrap_or_else(|| format!("LABEL_{index}"));
        Ok(Legend {
            names: (0..count).map(name).collect(),
            scoring: config.choice("problem_type", kinds[0].0, &kinds)?,
        })
    }

    /// Every label, likeliest first.
    pub(super) fn rank(&self, logits: &[f32]) -> Vec<Prediction> {
        let scored = self.names.iter().zip(self.scoring.apply(logits)).enumerate();
        let mut all =
            Vec::from_iter(scored.map(|(index, (name, score))| Prediction { index, label: name.clone(), score }));
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    }
}

impl Scoring {
    pub(super) fn apply(self, logits: &[f32]) -> Vec<f32> {
        let exp = |logit: f32| libm::exp(f64::from(logit));
        match self {
            Scoring::Raw => logits.to_vec(),
            Scoring::Sigmoid => logits.iter().map(|&logit| (1.0 / (1.0 + exp(-logit))) as f32).collect(),
            Scoring::Softmax => {
                let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let total: f64 = logits.iter().map(|&logit| exp(logit - largest)).sum();
                logits.iter().map(|&logit| (exp(logit - largest) / total) as f32).collect()
            }
        }
    }
}
