//! Labelling images.

use std::fmt;

use super::architectures::Architecture;
use super::labels::{Legend, Scoring};
use super::sentence::Reader;
use super::vision::Preprocessor;
use super::{Image, Labels, Model, Prediction, Task, batch};
use crate::error::ensure;
use crate::{Backend, Builder, Program, Result, Tensor};

/// An image classifier with its own preprocessing and labels. For texts, see
/// [`TextClassifier`](super::TextClassifier).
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
    legend: Legend,
    warnings: Vec<String>,
}

impl<B: Backend> Classifier<B> {
    /// Loads a model that was trained on labels, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Classifier<B>> {
        let checkpoint = model.into().open()?;
        let vision = match &checkpoint.architecture {
            Architecture::Vision(vision) if vision.task() == Task::ClassifyImage => vision,
            _ => return Err(checkpoint.cannot("classify images by labels of its own")),
        };
        let preprocessor = Preprocessor::load(&checkpoint)?;
        let program = checkpoint.prepare(backend, |weights| vision.diagram(weights))?;
        let legend = Legend::read(&checkpoint.config, batch::width(&program)?)?;
        Ok(Classifier { program, preprocessor, legend, warnings: checkpoint.warnings() })
    }

    /// Makes one for the caller's labels of a CLIP or SigLIP model. The labels are embedded once, here.
    ///
    /// ```no_run
    /// use marline::{Native, pretrained::{Classifier, Image, Labels}};
    /// let labels = Labels::new(["a cat", "a rope"]);
    /// let classifier = Classifier::with_labels(Native::new(), "google/siglip-base-patch16-224", &labels)?;
    /// println!("{}", classifier.classify(&Image::open("cat.jpg")?)?[0].label);
    /// # Ok::<(), marline::Error>(())
    /// ```
    pub fn with_labels(backend: B, model: impl Into<Model>, labels: &Labels) -> Result<Classifier<B>>
    where
        B: Clone,
    {
        let sentences = labels.sentences("This is a photo of {}.")?;
        let checkpoint = model.into().open()?;
        let Architecture::Dual(dual) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("match images with the caller's labels"));
        };
        ensure!(
            !(labels.are_independent && dual.picks_one_text()),
            Unsupported,
            "{} was trained to pick one label, and cannot score each alone as SigLIP can",
            checkpoint.files
        );
        let preprocessor = Preprocessor::load(&checkpoint)?;
        let reader = Reader::of_dual(&checkpoint, dual.as_ref())?;
        let texts = sentences.iter().map(|sentence| reader.tokens("", sentence, None)).collect::<Result<Vec<_>>>()?;
        if let Some(&index) = batch::truncated(&texts).first() {
            checkpoint
                .warn(format!("the label `{}` was truncated to {} tokens", labels.names[index], reader.max_tokens));
        }

        // The encoder of texts is dropped before that of images is loaded.
        let (whole, weights) = checkpoint.build(|_| dual.diagram())?;
        let text_vectors = {
            let program = whole.select_outputs(&["text_embeds"])?.prepare(backend.clone(), &weights)?;
            Tensor::new([texts.len(), batch::width(&program)?], batch::run(&program, &texts)?.concat())?
        };
        let images = whole.select_outputs(&["image_embeds"])?;
        let g = Builder::new();
        let cosines = g.input("image_embeds", images.outputs()[0].ty().clone()).matmul(g.constant(text_vectors).t());
        let program = images.then(&g.finish([("logits", dual.logits(cosines))])?)?.prepare(backend, &weights)?;

        let scoring = if dual.picks_one_text() { Scoring::Softmax } else { Scoring::Sigmoid };
        let legend = Legend { names: labels.names.clone(), scoring };
        Ok(Classifier { program, preprocessor, legend, warnings: checkpoint.warnings() })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every label, likeliest first.
    pub fn classify(&self, image: &Image) -> Result<Vec<Prediction>> {
        let logits = self.program.run(&[self.preprocessor.pixel_values(image)?])?;
        Ok(self.legend.rank(logits[0].as_slice()?))
    }
}

impl<B: Backend> fmt::Debug for Classifier<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classifier").finish_non_exhaustive()
    }
}
