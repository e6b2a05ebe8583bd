//! DistilBERT (Sanh et al., 2019): BERT without segments or a pooler, under names of its own.

use super::bert::Parts;
use super::embeddings::{Embeddings, Segments};
use super::{Encoded, Family, Text, encoder};
use crate::nn::linear;
use crate::pretrained::architectures::block::{Block, attend, feed_forward, norm, project_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, activation, dense};
use crate::{Result, Scope, Weights, Wire};

struct DistilBert {
    embeddings: Embeddings,
    stack: Stack,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For training. Sinusoids are stored in the table of positions, like any other values.
    config.ignore(&["dropout", "qa_dropout", "seq_classif_dropout", "sinusoidal_pos_embds", "tie_weights_"]);
    let width = config.size("dim")?;
    let stack = Stack {
        layers: config.layers("n_layers")?,
        width,
        heads: config.divisor("n_heads", width)?,
        hidden: config.size("hidden_dim")?,
        activation: activation(config, "activation", "gelu")?,
        eps: 1e-12,
    };
    let embeddings = Embeddings { segments: Segments::None, ..Embeddings::read(config, width)? };
    encoder(config, DistilBert { embeddings, stack })
}

impl Family for DistilBert {
    fn prefix(&self) -> &'static str {
        "distilbert"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let stack = self.stack;
        let x = Parts::new(stack, weights).embed(p, &self.embeddings, text);
        let layer = Block::define("encoder_layer", stack.width, [("visible", text.visible())], |p, x, [visible]| {
            let heads = project_heads(stack, p.at("attention"), ["q_lin", "k_lin", "v_lin"], x, true);
            let attended = dense(p.at("attention.out_lin"), attend(heads, Some(visible)), stack.width, true);
            let x = norm(stack, p.at("sa_layer_norm"), attended + x);
            norm(stack, p.at("output_layer_norm"), feed_forward(stack, p.at("ffn"), ["lin1", "lin2"], x) + x)
        })?;
        Ok(layer.repeat(p.at("transformer.layer"), stack.layers, x))
    }

    fn text_logits<'g>(&self, p: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        let g = p.builder();
        let hidden = linear(g.scope("pre_classifier"), encoded.first(), self.stack.width).relu();
        linear(g.scope("classifier"), hidden, labels)
    }
}
