//! Naming a model, and getting its diagram.

use std::path::Path;

use super::adapting::Adapting;
use super::architectures::Architecture;
use super::checkpoint::{Checkpoint, Parts};
use super::state::Form;
use super::{Task, merged, sentence};
use crate::error::{ensure, error};
use crate::hub::Source;
use crate::{Diagram, Quantization, Result, Weights};

/// A published model and how to load it. Wherever one is asked for, an id, a folder or a [`Source`] will do.
///
/// One that holds just a LoRA adapter stands for the model that the adapter names, with that adapter.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    source: Source,
    quantization: Option<Quantization>,
    adapter: Option<Source>,
    merges: bool,
}

impl<S: Into<Source>> From<S> for Model {
    fn from(source: S) -> Model {
        Model::new(source)
    }
}

impl Model {
    /// The model as it was published. Nothing is read yet.
    pub fn new(source: impl Into<Source>) -> Model {
        Model { source: source.into(), quantization: None, adapter: None, merges: false }
    }

    /// The model with its matrices [quantized](Diagram::quantize) as it loads.
    pub fn quantized(self, quantization: Quantization) -> Model {
        Model { quantization: Some(quantization), ..self }
    }

    /// The model with a LoRA adapter in PEFT's format, from a folder or the Hub. Its factors stay apart from the
    /// model's matrices, and are not quantized with them.
    pub fn adapter(self, adapter: impl Into<Source>) -> Model {
        Model { adapter: Some(adapter.into()), ..self }
    }

    /// The model with its adapter [merged](crate::lora::Adapter::merge_into) as it loads, before any quantizing.
    pub fn merged(self) -> Model {
        Model { merges: true, ..self }
    }

    /// Whether it has been given an adapter, or is one.
    pub fn has_adapter(&self) -> Result<bool> {
        Ok(self.adapter.is_some() || self.source.open()?.are_an_adapter()?)
    }

    /// Writes the model with its adapter merged into a new or empty folder, as a checkpoint that Transformers loads
    /// too. The matrices that change are written in `f32`, and nothing is quantized.
    pub fn save_merged(&self, folder: impl AsRef<Path>) -> Result<()> {
        let checkpoint = Model { quantization: None, merges: true, ..self.clone() }.open()?;
        merged::save(&checkpoint, || whole_diagram(&checkpoint), folder.as_ref())
    }

    /// The model as a diagram whose ports have Transformers' names, and the weights that its params name. A language
    /// model's takes `input_ids` alone and gives every position's `logits`.
    pub fn diagram(&self) -> Result<(Diagram, Weights)> {
        whole_diagram(&self.open()?)
    }

    /// What may make [`diagram`](Self::diagram) and [`decoding_step`](Self::decoding_step) differ from the published
    /// model, such as settings that are not known and tensors that nothing reads.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let checkpoint = self.with_quantization(None).open()?;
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

    /// The files of the model and of its adapter, and where the model's own are from.
    pub(super) fn parts(&self) -> Result<(Parts, Source)> {
        let mut source = self.source.clone();
        let mut files = self.source.open()?;
        let mut adapting = self.adapter.as_ref().map(|own| Adapting::open(own.open()?, self.merges)).transpose()?;
        if files.are_an_adapter()? {
            ensure!(adapting.is_none(), Model, "{files} is itself an adapter; merge it before adding another");
            let own = Adapting::open(files, self.merges)?;
            let unnamed = || error!(Model, "{} is an adapter that does not name its model; name both", own.files);
            source = source.other(own.adapter.base_model().ok_or_else(unnamed)?, own.adapter.text("revision"));
            files = source.open().map_err(|error| error.note(format!("the adapter {} names that model", own.files)))?;
            adapting = Some(own);
        }
        ensure!(adapting.is_some() || !self.merges, Model, "{files} has no adapter to merge");
        Ok((Parts { files, adapting, quantization: self.quantization }, source))
    }

    pub(super) fn with_quantization(&self, quantization: Option<Quantization>) -> Model {
        Model { quantization, ..self.clone() }
    }

    pub(super) fn quantization(&self) -> Option<Quantization> {
        self.quantization
    }

    pub(super) fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.parts()?.0)
    }

    /// As [`open`](Self::open), but a text encoder may be an ONNX graph alone.
    pub(super) fn open_for_text(&self) -> Result<Checkpoint> {
        Checkpoint::open_or_import(self.parts()?.0)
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
