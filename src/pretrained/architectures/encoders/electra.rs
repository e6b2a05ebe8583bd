//! ELECTRA (Clark et al., 2020): BERT whose embeddings may be narrower than its layers, with RoBERTa's kind of head.

use super::bert::Parts;
use super::embeddings::Embeddings;
use super::{Encoded, Family, Text, encoder, roberta};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, dense};
use crate::{Result, Scope, Weights, Wire};

struct Electra {
    embeddings: Embeddings,
    stack: Stack,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For the head that answers multiple-choice questions.
    config.ignore(&["summary_activation", "summary_last_dropout", "summary_type", "summary_use_proj"]);
    let embeddings = Embeddings::read(config, config.size_or("embedding_size", 128)?)?;
    encoder(config, Electra { embeddings, stack: Stack::read_encoder(config)? })
}

impl Family for Electra {
    fn prefix(&self) -> &'static str {
        "electra"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let bert = Parts::new(self.stack, weights);
        let mut x = bert.embed(p, &self.embeddings, text);
        if self.embeddings.width != self.stack.width {
            x = dense(p.at("embeddings_project"), x, self.stack.width, true);
        }
        bert.layers(p, x, text)
    }

    fn text_logits<'g>(&self, _: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        roberta::head(encoded, |x| x.gelu(), labels)
    }
}
