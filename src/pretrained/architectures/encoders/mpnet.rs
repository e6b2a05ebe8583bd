//! MPNet (Song et al., 2020): RoBERTa without segments, whose heads each add to a score a learned bias for the distance
//! between the query and the key.

use super::bert::Parts;
use super::embeddings::{Embeddings, Positions, Segments};
use super::{Encoded, Family, Text, encoder, roberta};
use crate::pretrained::architectures::block::{Block, attend, project_heads};
use crate::pretrained::architectures::buckets::Buckets;
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, dense, output_of};
use crate::{Result, Scope, Weights, Wire};

const BUCKETS: Buckets = Buckets { count: 32, farthest: 128 };

struct Mpnet {
    embeddings: Embeddings,
    stack: Stack,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.only("relative_attention_num_buckets", BUCKETS.count)?;
    let stack = Stack::read_encoder(config)?;
    let embeddings = Embeddings {
        segments: Segments::None,
        positions: Positions::AfterPadding(1),
        ..Embeddings::read(config, stack.width)?
    };
    encoder(config, Mpnet { embeddings, stack })
}

impl Family for Mpnet {
    fn prefix(&self) -> &'static str {
        "mpnet"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let stack = self.stack;
        let bert = Parts::new(stack, weights);
        let x = bert.embed(p, &self.embeddings, text);
        let biases = p.param("encoder.relative_attention_bias.weight", (BUCKETS.count, stack.heads));
        let buckets = BUCKETS.two_way(p.builder()).gather(BUCKETS.indices(text.ids), 0);
        let bias = text.visible().select(biases.t().gather(buckets, 1), f64::NEG_INFINITY);
        let layer = Block::define("encoder_layer", stack.width, [("bias", bias)], |p, x, [bias]| {
            let heads = project_heads(stack, p.at("attention.attn"), ["q", "k", "v"], x, true);
            let attended = dense(p.at("attention.attn.o"), attend(heads, Some(bias)), stack.width, true);
            bert.feed_forward(p, output_of(p.at("attention"), bert.norm(p.at("attention"), attended + x)))
        })?;
        Ok(layer.repeat(p.at("encoder.layer"), stack.layers, x))
    }

    fn text_logits<'g>(&self, _: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        roberta::head(encoded, |x| x.tanh(), labels)
    }
}
