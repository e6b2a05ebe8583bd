//! Naming a model, and getting its diagram.

use super::architectures::{Architecture, Bert};
use super::checkpoint::Checkpoint;
use super::pooling::Pooling;
use crate::hub::Source;
use crate::{Builder, Diagram, Quantization, Result, Weights};

/// A published model and how to load it. Wherever one is asked for, an id, a folder or a [`Source`] will do.
#[derive(Clone, Debug)]
#[must_use]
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
            Architecture::Encoder(bert @ Bert { labels: Some(labels), .. }) => {
                checkpoint.build(|weights| bert.classifier(*labels, weights))
            }
            Architecture::Encoder(bert) => {
                let pooling = Pooling::read(&checkpoint.files)?;
                checkpoint.build(|weights| {
                    let g = Builder::new();
                    let encoded = bert.encode(&g, weights)?;
                    g.finish([("last_hidden_state", encoded.states), ("sentence_embedding", pooling.apply(encoded))])
                })
            }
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

    pub(super) fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.source.open()?, self.quantization)
    }
}
