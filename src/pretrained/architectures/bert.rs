//! BERT (Devlin et al., 2018): an encoder that normalises after each residual sum.

use super::stack::Stack;
use super::{Architecture, Config, body, dense, floats, label_count, output_of};
use crate::nn::{embedding, linear, merge_heads, split_heads};
use crate::{Attention, Builder, Definition, Diagram, Result, Scope, Weights, Wire};

pub(crate) struct Bert {
    vocabulary: usize,
    pub(crate) positions: usize,
    segments: usize,
    stack: Stack,
    pub(crate) head: BertHead,
}

/// What the encoder was saved with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BertHead {
    None,
    /// This many logits for a text or a pair.
    Sequence(usize),
    /// This many logits for each token.
    Token(usize),
    /// For each token, the logits of an answer starting and ending there.
    Span,
}

/// What the encoder makes of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'g> {
    /// `f32[batch, length, width]`
    pub(crate) states: Wire<'g>,
    /// `bool[batch, length]`, false for padding.
    pub(crate) is_token: Wire<'g>,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.only("position_embedding_type", "absolute")?;
    config.only("is_decoder", false)?;
    config.only("is_causal", false)?;
    // A cross-encoder's activation; its score here is the logit.
    config.ignore(&["sbert_ce_default_activation_function", "sentence_transformers"]);
    // Left by the original TensorFlow release, and never read.
    config.ignore(&["directionality", "pooler_fc_size", "pooler_num_attention_heads", "pooler_num_fc_layers"]);
    config.ignore(&["pooler_size_per_head", "pooler_type"]);
    let classes = config.list::<String>("architectures")?;
    let head = match classes.iter().find_map(|class| class.strip_prefix("BertFor")) {
        Some("SequenceClassification") => BertHead::Sequence(label_count(config)?),
        Some("TokenClassification") => BertHead::Token(label_count(config)?),
        Some("QuestionAnswering") => BertHead::Span,
        _ => BertHead::None,
    };
    Ok(Architecture::Encoder(Bert {
        vocabulary: config.size("vocab_size")?,
        positions: config.size_or("max_position_embeddings", 512)?,
        segments: config.size_or("type_vocab_size", 2)?,
        stack: Stack::read_encoder(config)?,
        head,
    }))
}

impl Bert {
    pub(crate) fn encode<'g>(&self, g: &'g Builder, weights: &Weights) -> Result<Encoded<'g>> {
        let Stack { layers, width, .. } = self.stack;
        let [ids, mask, segments] =
            ["input_ids", "attention_mask", "token_type_ids"].map(|name| g.input(name, "i64[batch, length]"));
        let (model, is_token) = (body(g, weights, "bert"), mask.ne(0));
        let p = model.at("embeddings");
        let x = embedding(p.at("word_embeddings"), ids, self.vocabulary, width)
            + embedding(p.at("token_type_embeddings"), segments, self.segments, width)
            + p.param("position_embeddings.weight", (self.positions, width)).narrow(0, 0, ids.dim(1));
        let mut x = output_of(p, self.norm(p, x, weights));
        let (layer, visible) = (self.layer(weights)?, is_token.reshape(("batch", 1, 1, "length")));
        for index in 0..layers {
            let p = model.at("encoder.layer").at(index);
            x = output_of(p, p.call_n::<1>(&layer, &[x, visible])[0]);
        }
        Ok(Encoded { states: x, is_token })
    }

    /// `f32[batch, width]`, from the first token's state.
    pub(crate) fn pooled<'g>(&self, Encoded { states, .. }: Encoded<'g>, weights: &Weights) -> Wire<'g> {
        linear(body(states.builder(), weights, "bert").at("pooler.dense"), states.slice(1, 0), self.stack.width).tanh()
    }

    /// A classifier of texts or, as a cross-encoder, of pairs.
    pub(crate) fn classifier(&self, labels: usize, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let pooled = self.pooled(self.encode(&g, weights)?, weights);
        g.finish([("logits", linear(g.scope("classifier"), pooled, labels))])
    }

    /// The outputs of a head that reads every token, if there is one.
    pub(crate) fn token_logits<'g>(&self, Encoded { states, .. }: Encoded<'g>) -> Vec<(&'static str, Wire<'g>)> {
        let g = states.builder();
        match self.head {
            BertHead::None | BertHead::Sequence(_) => Vec::new(),
            BertHead::Token(labels) => vec![("logits", linear(g.scope("classifier"), states, labels))],
            BertHead::Span => {
                let both = linear(g.scope("qa_outputs"), states, 2);
                vec![("start_logits", both.slice(2, 0)), ("end_logits", both.slice(2, 1))]
            }
        }
    }

    fn layer(&self, weights: &Weights) -> Result<Definition> {
        let Stack { width, heads, hidden, activation, .. } = self.stack;
        let g = Builder::new();
        let x = g.input("x", floats(("batch", "length", width)));
        let visible = g.input("visible", "bool[batch, 1, 1, length]");
        let add_and_norm = |p, x, y| self.norm(p, dense(p.at("dense"), y, width, true) + x, weights);

        let p = g.scope("attention");
        let [q, k, v] =
            ["query", "key", "value"].map(|name| split_heads(dense(p.at("self").at(name), x, width, true), heads));
        let attended = output_of(p.at("self"), merge_heads(q.attention(k, v, Some(visible), Attention::default())));
        let x = output_of(p, add_and_norm(p.at("output"), x, attended));

        let p = g.scope("intermediate");
        let inner = output_of(p, activation(dense(p.at("dense"), x, hidden, true)));
        Ok(g.finish([("y", add_and_norm(g.scope("output"), x, inner))])?.define("encoder_layer"))
    }

    fn norm<'g>(&self, p: Scope<'g>, x: Wire<'g>, weights: &Weights) -> Wire<'g> {
        let from_tensorflow = weights.names().any(|name| name.ends_with("LayerNorm.gamma"));
        let names = if from_tensorflow { ["gamma", "beta"] } else { ["weight", "bias"] };
        let [scale, shift] = names.map(|name| p.at("LayerNorm").param(name, [self.stack.width]));
        x.layer_norm(scale, shift, self.stack.eps)
    }
}
