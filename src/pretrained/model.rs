//! Naming a model, and getting its diagram.

use super::architectures::Architecture;
use super::checkpoint::Checkpoint;
use super::sentence;
use super::state::Form;
use crate::hub::{Files, Source};
use crate::{Diagram, Quantization, Result, Weights};

/// A published model and how to load it. Wherever one is asked for, an id, a folder or a [`Source`] will do.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    source: Source,
    quantization: Option<Quantization>,
}

/// What a [`Model`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// It loads as a [`Generator`](super::Generator).
    Generate,
    /// It loads as an [`Embedder`](super::Embedder).
    Embed,
    /// It loads as a [`Reranker`](super::Reranker).
    Rerank,
    /// It loads as a [`Classifier`](super::Classifier).
    Classify,
    /// It loads as a [`TextClassifier`](super::TextClassifier).
    ClassifyText,
    /// It loads as a [`Tagger`](super::Tagger).
    Tag,
    /// It loads as an [`ImageEmbedder`](super::ImageEmbedder).
    EmbedImage,
    /// It loads as an [`Embedder`](super::Embedder), as an [`ImageEmbedder`](super::ImageEmbedder), and as a
    /// [`Classifier`](super::Classifier::with_labels) of the caller's labels.
    EmbedBoth,
    /// It loads as a [`Transcriber`](super::Transcriber).
    Transcribe,
}

impl<S: Into<Source>> From<S> for Model {
    fn from(source: S) -> Model {
        Model::new(source)
    }
}

impl Model {
    /// The model as it was published. Nothing is read yet.
    pub fn new(source: impl Into<Source>) -> Model {
        Model { source: source.into(), quantization: None }
    }

    /// The model with its matrices [quantized](Diagram::quantize) as it loads.
    pub fn quantized(self, quantization: Quantization) -> Model {
        Model { quantization: Some(quantization), ..self }
    }

    /// The model as a diagram whose ports have Transformers' names, and the weights that its params name. A language
    /// model's takes `input_ids` alone and gives every position's `logits`.
    pub fn diagram(&self) -> Result<(Diagram, Weights)> {
        whole_diagram(&self.open()?)
    }

    /// What may make [`diagram`](Self::diagram) and [`decoding_step`](Self::decoding_step) differ from the published
    /// model, such as settings that are not known and tensors that nothing reads.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let checkpoint = Checkpoint::open(self.source.open()?, None)?;
        whole_diagram(&checkpoint)?;
        Ok(checkpoint.warnings())
    }

    /// A language model's decoding step: from `input_ids` and each layer's `past_key_values.N.key` and `.value` to the
    /// last position's `logits` and each layer's `present.N.key` and `.value`.
    pub fn decoding_step(&self) -> Result<(Diagram, Weights)> {
        let checkpoint = self.open()?;
        match &checkpoint.architecture {
            Architecture::Decoder(decoder) => checkpoint.build(|weights| decoder.diagram(Form::Past, weights)),
            Architecture::EncoderDecoder(_) => {
                crate::error::bail!(Unsupported, "an encoder-decoder has a whole graph, but no step to export")
            }
            _ => Err(checkpoint.cannot("generate")),
        }
    }

    /// What it is for, by its settings. Its weights are not read, unless an ONNX graph is all that it has.
    pub fn task(&self) -> Result<Task> {
        sentence::task(&self.open_for_text()?)
    }

    pub(super) fn files(&self) -> Result<Files> {
        self.source.open()
    }

    pub(super) fn quantization(&self) -> Option<Quantization> {
        self.quantization
    }

    pub(super) fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.source.open()?, self.quantization)
    }

    /// As [`open`](Self::open), but a text encoder may be an ONNX graph alone.
    pub(super) fn open_for_text(&self) -> Result<Checkpoint> {
        Checkpoint::open_or_import(self.source.open()?, self.quantization)
    }
}

fn whole_diagram(checkpoint: &Checkpoint) -> Result<(Diagram, Weights)> {
    match &checkpoint.architecture {
        Architecture::Decoder(decoder) if decoder.is_two_way() => {
            sentence::diagram_of_decoder(checkpoint, decoder.as_ref())
        }
        Architecture::Decoder(decoder) => checkpoint.build(|weights| decoder.diagram(Form::Whole, weights)),
        Architecture::EncoderDecoder(model) => checkpoint.build(|weights| model.diagram(weights)),
        Architecture::Vision(vision) => checkpoint.build(|weights| vision.diagram(weights)),
        Architecture::Dual(dual) => checkpoint.build(|_| dual.diagram()),
        Architecture::Encoder(encoder) => sentence::diagram(checkpoint, encoder),
        Architecture::Imported(_) => Err(checkpoint.cannot("be exported")),
    }
}
