//! Language models. Most are a [`Transformer`](transformer::Transformer) whose layers are put together from [`parts`].

mod deepseek;
mod gemma;
mod gemma4;
mod gpt2;
mod gpt_oss;
mod granite;
mod head;
mod lfm2;
mod llama;
mod multimodal;
mod nemotron;
mod norm;
mod olmo;
mod parts;
mod phi;
mod qwen;
mod reshaping;
mod stacking;
mod transformer;

pub(crate) use multimodal::{text_names, text_settings};

use self::head::Words;
use super::Reader;
use crate::pretrained::state::{self, DecoderState, Form};
use crate::{Diagram, Result, Weights, Wire};

/// By `model_type`.
pub(super) const DECODERS: &[(&str, Reader)] = &[
    ("deepseek_v3", deepseek::read),
    ("gemma2", gemma::read_2),
    ("gemma3_text", gemma::read_3),
    ("gemma4_text", gemma4::read),
    ("gpt2", gpt2::read),
    ("gpt_oss", gpt_oss::read),
    ("granite", granite::read),
    ("granitemoe", granite::read_mixture),
    ("granitemoehybrid", granite::read_hybrid),
    ("lfm2", lfm2::read),
    ("lfm2_moe", lfm2::read_mixture),
    ("llama", llama::read),
    ("ministral3", llama::read_ministral),
    ("mistral", llama::read_mistral),
    ("mixtral", llama::read_mixtral),
    ("nemotron_h", nemotron::read),
    ("olmo2", olmo::read_2),
    ("olmo3", olmo::read_3),
    ("olmo_hybrid", olmo::read_hybrid),
    ("phi3", phi::read),
    ("qwen2", qwen::read_2),
    ("qwen3", qwen::read_3),
    ("qwen3_5_moe_text", qwen::read_3_5_mixture),
    ("qwen3_5_text", qwen::read_3_5),
    ("qwen3_moe", qwen::read_3_mixture),
    ("smollm3", llama::read_smol),
];

pub(crate) trait Decoder {
    fn context_length(&self) -> usize;

    fn vocabulary(&self) -> usize;

    /// The name under which Transformers saves the body.
    fn prefix(&self) -> &'static str;

    /// From `i64[batch, length]` to the last states that are wanted, and what makes logits of those.
    fn states<'g>(
        &self,
        ids: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<(Wire<'g>, Words<'g>)>;

    /// Whether tokens attend to later ones too. Such a model only embeds.
    fn is_two_way(&self) -> bool {
        false
    }

    /// A checkpoint's tensors under the names and in the layouts that [`states`](Self::states) reads.
    fn arrange(&self, weights: Weights) -> Result<Weights> {
        stacking::experts(multimodal::text_weights(weights))
    }

    fn logits<'g>(&self, ids: Wire<'g>, state: &mut DecoderState<'g>, weights: &Weights) -> Result<Wire<'g>> {
        crate::error::ensure!(!self.is_two_way(), Unsupported, "the model attends both ways, so it can only embed");
        self.states(ids, state, weights).map(|(states, words)| words.logits(states))
    }

    /// The logits `[places, vocabulary]` of whole texts at some places, which count through the batch row by row.
    fn logits_at<'g>(&self, ids: Wire<'g>, places: Wire<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let (states, words) = self.states(ids, &mut DecoderState::of_whole_texts(ids.builder(), None), weights)?;
        Ok(words.logits(states.flatten_rows().gather(places, 0)))
    }

    /// The last states, `[batch, length, width]`, of texts that are padded on the right. The mask is 0 there.
    fn encode<'g>(&self, ids: Wire<'g>, mask: Wire<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let mask = self.is_two_way().then(|| mask.cast(crate::DType::Bool));
        Ok(self.states(ids, &mut DecoderState::of_whole_texts(ids.builder(), mask), weights)?.0)
    }

    fn diagram(&self, form: Form, weights: &Weights) -> Result<Diagram> {
        Ok(state::diagram(form, |ids, state| self.logits(ids, state, weights))?.0)
    }
}
