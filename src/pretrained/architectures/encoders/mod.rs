//! Text encoders, and the heads that they are saved with.

mod bert;
mod deberta;
mod distilbert;
mod electra;
mod embeddings;
mod modernbert;
mod mpnet;
mod nomic;
mod places;
mod roberta;

use super::{Architecture, Config, Decoder, Reader, body, label_count};
use crate::nn::linear;
use crate::pretrained::Task;
use crate::{Builder, DType, Diagram, Result, Scope, Weights, Wire};

/// By `model_type`.
pub(super) const ENCODERS: &[(&str, Reader)] = &[
    ("bert", bert::read),
    ("camembert", roberta::read),
    ("deberta-v2", deberta::read),
    ("distilbert", distilbert::read),
    ("electra", electra::read),
    ("modernbert", modernbert::read),
    ("mpnet", mpnet::read),
    ("nomic_bert", nomic::read),
    ("roberta", roberta::read),
    ("xlm-roberta", roberta::read),
];

/// How the names end of tensors that checkpoints often hold, and that a model may have no need of.
pub(super) const SPARE: &[&str] =
    &[".position_ids", ".token_type_ids", ".position_embeddings.weight", "pooler.dense.weight", "pooler.dense.bias"];

/// How the names start of the heads that encoders are pretrained with, which no task here reads.
pub(crate) const PRETRAINING_HEADS: &[&str] = &[
    "cls.",
    "decoder.",
    "discriminator_predictions.",
    "generator_lm_head.",
    "generator_predictions.",
    "head.",
    "lm_head.",
    "lm_predictions.",
    "mask_predictions.",
    "vocab_layer_norm.",
    "vocab_projector.",
    "vocab_transform.",
];

/// What one family has of its own. The scope `p` is that of the model's body; a head's params lie outside it.
trait Family {
    /// The name under which the body is saved beside a head.
    fn prefix(&self) -> &'static str;

    fn max_tokens(&self) -> usize;

    /// Each token's last state, `f32[batch, length, width]`.
    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, weights: &Weights) -> Result<Wire<'g>>;

    /// `f32[batch, labels]`
    fn text_logits<'g>(&self, p: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g>;

    /// `f32[batch, length, labels]`, from the head that most families save under `name`.
    fn token_logits<'g>(&self, states: Wire<'g>, name: &str, labels: usize) -> Wire<'g> {
        linear(states.builder().scope(name), states, labels)
    }
}

/// A network that ends in logits: all that reranking, classifying and tagging need of a model.
pub(crate) trait Labeller {
    /// How many tokens it reads, the special ones included.
    fn max_tokens(&self) -> usize;

    /// From `input_ids`, `attention_mask` and perhaps `token_type_ids`, padded on the right, to one output:
    /// `f32[batch, labels]`, or `f32[batch, length, labels]` if the model tags.
    fn logits(&self, weights: &Weights) -> Result<Diagram>;
}

pub(crate) struct Encoder {
    family: Box<dyn Family>,
    pub(crate) head: Head,
}

/// What an encoder was saved with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Head {
    None,
    /// This many logits for a text or a pair.
    Sequence(usize),
    /// This many logits for each token.
    Token(usize),
    /// For each token, the logits of an answer starting and ending there.
    Span,
}

/// A batch of texts, padded on the right.
#[derive(Clone, Copy)]
pub(crate) struct Text<'g> {
    /// `i64[batch, length]`
    pub(crate) ids: Wire<'g>,
    /// `i64[batch, length]`, 0 for padding.
    pub(crate) mask: Wire<'g>,
    /// The same as `bool`.
    pub(crate) is_token: Wire<'g>,
}

/// What an encoder makes of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'g> {
    /// `f32[batch, length, width]`
    pub(crate) states: Wire<'g>,
    /// `bool[batch, length]`, false for padding.
    pub(crate) is_token: Wire<'g>,
}

impl<'g> Text<'g> {
    /// Declares `input_ids` and `attention_mask`.
    pub(crate) fn inputs(g: &'g Builder) -> Text<'g> {
        let [ids, mask] = ["input_ids", "attention_mask"].map(|name| g.input(name, "i64[batch, length]"));
        Text { ids, mask, is_token: mask.ne(0) }
    }

    /// The keys that attention may see, `bool[batch, 1, 1, length]`.
    fn visible(self) -> Wire<'g> {
        self.is_token.reshape(("batch", 1, 1, "length"))
    }
}

impl<'g> Encoded<'g> {
    /// By a language model that serves as an encoder.
    pub(crate) fn by_decoder(decoder: &dyn Decoder, g: &'g Builder, weights: &Weights) -> Result<Encoded<'g>> {
        let Text { ids, mask, is_token } = Text::inputs(g);
        Ok(Encoded { states: decoder.encode(ids, mask, weights)?, is_token })
    }

    /// The state of the token that opens each text, and stands for it.
    fn first(self) -> Wire<'g> {
        self.states.slice(1, 0)
    }

    /// The mean of each text's states.
    fn mean(self) -> Wire<'g> {
        let is_token = self.is_token.unsqueeze(2);
        is_token.select(self.states, 0.0).sum(1) / is_token.cast(DType::F32).sum(1).maximum(1.0)
    }
}

impl Head {
    fn read(config: &Config) -> Result<Head> {
        let classes = config.list::<String>("architectures")?;
        Ok(match classes.iter().find_map(|class| class.split_once("For")) {
            Some((_, "SequenceClassification")) => Head::Sequence(label_count(config)?),
            Some((_, "TokenClassification")) => Head::Token(label_count(config)?),
            Some((_, "QuestionAnswering")) => Head::Span,
            _ => Head::None,
        })
    }

    pub(crate) fn task(self) -> Task {
        match self {
            Head::Sequence(1) => Task::Rerank,
            Head::Sequence(_) => Task::ClassifyText,
            Head::Token(_) => Task::Tag,
            Head::None | Head::Span => Task::EmbedText,
        }
    }
}

/// Reads the settings that all families share.
fn encoder(config: &Config, family: impl Family + 'static) -> Result<Architecture> {
    config.only("is_decoder", false)?;
    config.only("is_causal", false)?;
    // A cross-encoder's activation; its score here is the logit.
    config.ignore(&["sbert_ce_default_activation_function", "sentence_transformers"]);
    Ok(Architecture::Encoder(Encoder { family: Box::new(family), head: Head::read(config)? }))
}

impl Encoder {
    pub(crate) fn encode<'g>(&self, g: &'g Builder, weights: &Weights) -> Result<Encoded<'g>> {
        let text = Text::inputs(g);
        let states = self.family.states(self.body(g, weights), text, weights)?;
        Ok(Encoded { states, is_token: text.is_token })
    }

    /// What Transformers calls `pooler_output`, `f32[batch, width]`.
    pub(crate) fn pooled<'g>(&self, encoded: Encoded<'g>, weights: &Weights) -> Wire<'g> {
        bert::pooled(self.body(encoded.states.builder(), weights), encoded)
    }

    /// The outputs of the head, under Transformers' names.
    pub(crate) fn head_outputs<'g>(&self, encoded: Encoded<'g>, weights: &Weights) -> Vec<(&'static str, Wire<'g>)> {
        let Encoded { states, .. } = encoded;
        match self.head {
            Head::None => Vec::new(),
            Head::Sequence(labels) => {
                vec![("logits", self.family.text_logits(self.body(states.builder(), weights), encoded, labels))]
            }
            Head::Token(labels) => vec![("logits", self.family.token_logits(states, "classifier", labels))],
            Head::Span => {
                let both = self.family.token_logits(states, "qa_outputs", 2);
                vec![("start_logits", both.slice(2, 0)), ("end_logits", both.slice(2, 1))]
            }
        }
    }

    /// The name under which Transformers saves the body beside a head.
    pub(crate) fn prefix(&self) -> &'static str {
        self.family.prefix()
    }

    fn body<'g>(&self, g: &'g Builder, weights: &Weights) -> Scope<'g> {
        body(g, weights, self.family.prefix())
    }
}

impl Labeller for Encoder {
    fn max_tokens(&self) -> usize {
        self.family.max_tokens()
    }

    fn logits(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        g.finish(self.head_outputs(self.encode(&g, weights)?, weights))
    }
}
