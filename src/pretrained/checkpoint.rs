//! An opened model: its files and settings, and the way from those to a program.

use super::architectures::Architecture;
use super::config::Config;
use crate::error::{Error, Result, error};
use crate::hub::Files;
use crate::interpreter::check_weights;
use crate::{Backend, Diagram, Program, Quantization, Weights};

pub(super) struct Checkpoint {
    pub(super) files: Files,
    pub(super) config: Config,
    pub(super) architecture: Architecture,
    quantization: Option<Quantization>,
}

impl Checkpoint {
    /// Reads the settings only, so that a model that cannot run is refused before its weights are downloaded.
    pub(super) fn open(files: Files, quantization: Option<Quantization>) -> Result<Checkpoint> {
        let config = Config::require(&files, "config.json")?;
        Ok(Checkpoint { architecture: Architecture::read(&config)?, files, config, quantization })
    }

    /// The diagram that `describe` makes for the checkpoint's weights, checked against them and quantized if asked.
    pub(super) fn build(&self, describe: impl FnOnce(&Weights) -> Result<Diagram>) -> Result<(Diagram, Weights)> {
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
