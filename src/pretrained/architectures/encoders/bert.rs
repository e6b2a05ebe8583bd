//! BERT (Devlin et al., 2018): an encoder that normalises after each residual sum.

use super::embeddings::Embeddings;
use super::{Encoded, Family, Text, encoder};
use crate::nn::linear;
use crate::pretrained::architectures::block::{Block, attend, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, dense, output_of};
use crate::{Result, Scope, Weights, Wire};

struct Bert {
    embeddings: Embeddings,
    stack: Stack,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // Left by the original TensorFlow release, and never read.
    config.ignore(&["directionality", "pooler_fc_size", "pooler_num_attention_heads", "pooler_num_fc_layers"]);
    config.ignore(&["pooler_size_per_head", "pooler_type"]);
    let stack = Stack::read_encoder(config)?;
    encoder(config, Bert { embeddings: Embeddings::read(config, stack.width)?, stack })
}

impl Family for Bert {
    fn prefix(&self) -> &'static str {
        "bert"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let parts = Parts::new(self.stack, weights);
        parts.layers(p, parts.embed(p, &self.embeddings, text), text)
    }

    fn text_logits<'g>(&self, p: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        linear(p.builder().scope("classifier"), pooled(p, encoded), labels)
    }
}

pub(super) fn pooled<'g>(p: Scope<'g>, encoded: Encoded<'g>) -> Wire<'g> {
    linear(p.at("pooler.dense"), encoded.first(), encoded.states.dim(-1)).tanh()
}

/// BERT's parts under BERT's names, which many later encoders kept.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    stack: Stack,
    /// Of a norm's scale and shift.
    norm_names: [&'static str; 2],
}

impl Parts {
    pub(super) fn new(stack: Stack, weights: &Weights) -> Parts {
        let from_tensorflow = weights.names().any(|name| name.ends_with("LayerNorm.gamma"));
        Parts { stack, norm_names: if from_tensorflow { ["gamma", "beta"] } else { ["weight", "bias"] } }
    }

    pub(super) fn embed<'g>(self, p: Scope<'g>, embeddings: &Embeddings, text: Text<'g>) -> Wire<'g> {
        let p = p.at("embeddings");
        output_of(p, self.norm(p, embeddings.sum(p, text.ids)))
    }

    pub(super) fn layers<'g>(self, p: Scope<'g>, x: Wire<'g>, text: Text<'g>) -> Result<Wire<'g>> {
        let Stack { layers, width, .. } = self.stack;
        let layer = Block::define("encoder_layer", width, [("visible", text.visible())], |p, x, [visible]| {
            let heads = project_heads(self.stack, p.at("attention.self"), ["query", "key", "value"], x, true);
            self.feed_forward(p, self.add_attended(p, x, attend(heads, Some(visible))))
        })?;
        Ok(layer.repeat(p.at("encoder.layer"), layers, x))
    }

    /// The first half of a layer, given what its heads found.
    pub(super) fn add_attended<'g>(self, p: Scope<'g>, x: Wire<'g>, attended: Wire<'g>) -> Wire<'g> {
        let p = p.at("attention");
        output_of(p, self.add_and_norm(p.at("output"), x, output_of(p.at("self"), attended)))
    }

    /// The second half of a layer.
    pub(super) fn feed_forward<'g>(self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Stack { hidden, activation, .. } = self.stack;
        let inner = output_of(p.at("intermediate"), activation(dense(p.at("intermediate.dense"), x, hidden, true)));
        self.add_and_norm(p.at("output"), x, inner)
    }

    fn add_and_norm<'g>(self, p: Scope<'g>, x: Wire<'g>, y: Wire<'g>) -> Wire<'g> {
        self.norm(p, dense(p.at("dense"), y, self.stack.width, true) + x)
    }

    /// The `LayerNorm` within a module.
    pub(super) fn norm<'g>(self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let [scale, shift] = self.norm_names.map(|name| p.at("LayerNorm").param(name, [x.dim(-1)]));
        x.layer_norm(scale, shift, self.stack.eps)
    }
}
