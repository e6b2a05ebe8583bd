//! Labelling images.

use std::collections::HashMap;
use std::fmt;

use super::architectures::Architecture;
use super::vision::Preprocessor;
use super::{Image, Model};
use crate::{Backend, Builder, Program, Result};

/// An image classifier with its own preprocessing and labels.
///
/// ```no_run
/// use marline::{Native, pretrained::{Classifier, Image}};
/// let classifier = Classifier::load(Native::new(), "microsoft/resnet-50")?;
/// let best = &classifier.classify(&Image::open("cat.jpg")?)?[0];
/// println!("{} ({})", best.label, best.score);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Classifier<B: Backend> {
    program: Program<B>,
    preprocessor: Preprocessor,
    labels: HashMap<String, String>,
    warnings: Vec<String>,
}

/// One label and how likely it is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The label's position among the model's logits.
    pub index: usize,
    /// The label's name, or `LABEL_` and its index if the model names none.
    pub label: String,
    /// Its probability: by softmax or, if the model's labels do not exclude each other, by sigmoid.
    pub score: f32,
}

impl<B: Backend> Classifier<B> {
    /// Loads a ResNet or ViT model, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Classifier<B>> {
        let checkpoint = model.into().open()?;
        let Architecture::Vision(vision) = &checkpoint.architecture else { return Err(checkpoint.cannot("classify")) };
        let config = &checkpoint.config;
        let labels = config.get_or("id2label", HashMap::new())?;
        config.only("num_channels", 3)?;
        let kinds = [("single_label_classification", true), ("multi_label_classification", false)];
        let labels_exclude_each_other = config.choice("problem_type", kinds[0].0, &kinds)?;
        let preprocessing = checkpoint.require("preprocessor_config.json")?;
        let preprocessor = Preprocessor::read(&preprocessing, &config.need::<String>("model_type")?)?;
        let program = checkpoint.prepare(backend, |weights| {
            let (g, network) = (Builder::new(), vision.diagram(weights)?);
            let logits = g.input("logits", network.outputs()[0].ty().clone());
            let exclusive = labels_exclude_each_other && logits.dim(1) != 1.into();
            network.then(&g.finish([("scores", if exclusive { logits.softmax(1) } else { logits.sigmoid() })])?)
        })?;
        Ok(Classifier { program, preprocessor, labels, warnings: checkpoint.warnings() })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every label, likeliest first.
    pub fn classify(&self, image: &Image) -> Result<Vec<Prediction>> {
        let scores = self.program.run(&[self.preprocessor.pixel_values(image)?])?;
        let prediction = |(index, &score): (usize, &f32)| {
            let label = self.labels.get(&index.to_string()).cloned().unwrap_or_else(|| format!("LABEL_{index}"));
            Prediction { index, label, score }
        };
        let mut predictions: Vec<_> = scores[0].as_slice()?.iter().enumerate().map(prediction).collect();
        predictions.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(predictions)
    }
}

impl<B: Backend> fmt::Debug for Classifier<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classifier").finish_non_exhaustive()
    }
}
