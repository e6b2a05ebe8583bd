//! RoBERTa (Liu et al., 2019): BERT with positions that count on from the padding token's id, and a head with a hidden
//! layer of its own. XLM-RoBERTa and CamemBERT are the same network with other vocabularies.

use super::bert::Parts;
use super::embeddings::{Embeddings, Positions, Segments};
use super::{Encoded, Family, Text, encoder};
use crate::nn::linear;
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Activation, Architecture, Config};
use crate::{Result, Scope, Weights, Wire};

struct Roberta {
    embeddings: Embeddings,
    stack: Stack,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let stack = Stack::read_encoder(config)?;
    let mut embeddings = Embeddings::read(config, stack.width)?;
    let padding = config.get_or("pad_token_id", 1)?;
    if padding >= embeddings.position_count {
        return Err(config.invalid("pad_token_id", "it leaves no positions to count on to"));
    }
    embeddings.positions = Positions::AfterPadding(padding);
    if let Segments::Given(1) = embeddings.segments {
        embeddings.segments = Segments::One;
    }
    encoder(config, Roberta { embeddings, stack })
}

impl Family for Roberta {
    fn prefix(&self) -> &'static str {
        "roberta"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let bert = Parts::new(self.stack, weights);
        bert.layers(p, bert.embed(p, &self.embeddings, text), text)
    }

    fn text_logits<'g>(&self, _: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        head(encoded, |x| x.tanh(), labels)
    }
}

pub(super) fn head(encoded: Encoded<'_>, activation: Activation, labels: usize) -> Wire<'_> {
    let first = encoded.first();
    let p = first.builder().scope("classifier");
    linear(p.at("out_proj"), activation(linear(p.at("dense"), first, first.dim(-1))), labels)
}
