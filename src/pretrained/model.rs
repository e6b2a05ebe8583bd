//! Naming a model, and opening its checkpoint.

use super::architectures::Architecture;
use super::config::Config;
use super::pooling::Pooling;
use crate::error::{Error, Result, error};
use crate::hub::{Files, Source};
use crate::interpreter::check_weights;
use crate::{Backend, Builder, Diagram, Program, Quantization, Weights};

/// A published model and how to load it. Wherever one is asked for, an id, a folder or a [`Source`] will do.
#[derive(Clone, Debug)]
pub struct Model {
    source: Source,
    quantization: Option<Quantization>,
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
        let checkpoint = self.open()?;
        match &checkpoint.architecture {
            Architecture::Decoder(decoder) => checkpoint.build(|weights| decoder.diagram(false, weights)),
            Architecture::Vision(vision) => checkpoint.build(|weights| vision.diagram(weights)),
            Architecture::Encoder(bert) => checkpoint.build(|weights| {
                if let Some(labels) = bert.labels {
                    return bert.classifier(labels, weights);
                }
                let (g, pooling) = (Builder::new(), Pooling::read(&checkpoint.files)?);
                let encoded = bert.encode(&g, weights)?;
                g.finish([("last_hidden_state", encoded.states), ("sentence_embedding", pooling.apply(encoded))])
            }),
        }
    }

    /// A language model's decoding step: from `input_ids` and each layer's `past_key_values.N.key` and `.value` to the
    /// last position's `logits` and each layer's `present.N.key` and `.value`.
    pub fn decoding_step(&self) -> Result<(Diagram, Weights)> {
        let checkpoint = self.open()?;
        let Architecture::Decoder(decoder) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("generate"));
        };
        checkpoint.build(|weights| decoder.diagram(true, weights))
    }

    /// Reads the settings only, so that a model that cannot run is refused before its weights are downloaded.
    pub(super) fn open(&self) -> Result<Checkpoint> {
        let files = self.source.open()?;
        let config = Config::require(&files, "config.json")?;
        Ok(Checkpoint { architecture: Architecture::read(&config)?, files, config, quantization: self.quantization })
    }
}

pub(super) struct Checkpoint {
    pub(super) files: Files,
    pub(super) config: Config,
    pub(super) architecture: Architecture,
    quantization: Option<Quantization>,
}

impl Checkpoint {
    fn build(&self, describe: impl FnOnce(&Weights) -> Result<Diagram>) -> Result<(Diagram, Weights)> {
        let weights = self.files.weights()?;
        let diagram = describe(&weights)?;
        check_weights(&diagram, &weights).map_err(|error| error.note(format!("in the checkpoint {}", self.files)))?;
        match self.quantization {
            Some(quantization) => diagram.quantize(&weights, quantization),
            None => Ok((diagram, weights)),
        }
    }

    pub(super) fn prepare<B: Backend>(
        &self,
        backend: B,
        describe: impl FnOnce(&Weights) -> Result<Diagram>,
    ) -> Result<Program<B>> {
        let (diagram, weights) = self.build(describe)?;
        diagram.prepare(backend, &weights)
    }

    pub(super) fn cannot(&self, task: &str) -> Error {
        let (kind, can) = match &self.architecture {
            Architecture::Decoder(_) => ("a language model", "generate and chat"),
            Architecture::Encoder(bert) if bert.labels == Some(1) => ("a cross-encoder", "rerank"),
            Architecture::Encoder(_) => ("a text encoder without a one-logit head", "embed"),
            Architecture::Vision(_) => ("an image classifier", "classify"),
        };
        error!(Unsupported, "{} cannot {task}: it is {kind}, which can {can}", self.files)
    }
}
