//! Models that encode a source once, and then write a text that attends to it.

mod bart;
mod marian;
mod t5;
mod tables;
mod transformer;
mod whisper;

use super::{Architecture, Labeller, Reader};
use crate::pretrained::{DecoderState, Task};
use crate::{Builder, DType, Diagram, Result, Weights, Wire};

/// By `model_type`.
pub(super) const ARCHITECTURES: &[(&str, Reader)] = &[
    ("bart", bart::read),
    ("marian", marian::read),
    ("mt5", t5::read_mt5),
    ("t5", t5::read),
    ("whisper", whisper::read),
];

/// How the names end of tensors that may go unread: copies of a tied table, and what nothing has ever read.
pub(super) const SPARE: &[&str] = &[
    "shared.weight",
    "embed_tokens.weight",
    "lm_head.weight",
    "proj_out.weight",
    "EncDecAttention.relative_attention_bias.weight",
    "coder.version",
];

/// What an encoder takes.
#[derive(Clone, Copy)]
pub(crate) enum Medium {
    /// Tokens, `i64[batch, source]`.
    Text { vocabulary: usize },
    /// A log-mel spectrogram, `f32[batch, bands, frames]`.
    Sound { bands: usize, frames: usize },
}

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub medium: Medium,
    /// The most positions that the encoder gives, and that the decoder reads.
    pub source: usize,
    pub target: usize,
}

pub(crate) trait EncoderDecoder {
    fn sizes(&self) -> Sizes;

    /// From the source to `f32[batch, source, width]`. A batch with padding has `is_token`, `bool[batch, source]`.
    fn encode<'g>(&self, source: Wire<'g>, is_token: Option<Wire<'g>>, weights: &Weights) -> Result<Wire<'g>>;

    /// From the target's `i64[batch, length]` to logits.
    fn logits<'g>(
        &self,
        ids: Wire<'g>,
        encoded: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<Wire<'g>>;

    fn task(&self) -> Task {
        Task::Generate
    }

    /// Itself, if it labels texts in place of writing.
    fn labeller(&self) -> Option<&dyn Labeller> {
        None
    }

    /// The diagram whose ports have Transformers' names.
    fn diagram(&self, weights: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        let (source, is_token) = match self.sizes().medium {
            Medium::Text { .. } => {
                let [ids, mask] = ["input_ids", "attention_mask"].map(|name| g.input(name, "i64[batch, source]"));
                (ids, Some(mask.ne(0)))
            }
            Medium::Sound { bands, frames } => {
                (g.input("input_features", super::floats(("batch", bands, frames))), None)
            }
        };
        let ids = g.input("decoder_input_ids", "i64[batch, length]");
        let encoded = self.encode(source, is_token, weights)?;
        let is_token = is_token.unwrap_or_else(|| g.full(DType::Bool, [encoded.dim(0), encoded.dim(1)], true));
        let logits = self.logits(ids, encoded, &mut DecoderState::of_whole_targets(is_token), weights)?;
        g.finish([("logits", logits)])
    }
}

fn architecture(model: impl EncoderDecoder + 'static) -> Result<Architecture> {
    Ok(Architecture::EncoderDecoder(Box::new(model)))
}
