//! Nomic BERT (Nussbaum et al., 2024): BERT with rotary positions, a gated feed-forward block, and no biases.

use super::embeddings::{Embeddings, Positions};
use super::places::{read_rotary, turned_heads};
use super::{Encoded, Family, Text, bert, encoder};
use crate::nn::linear;
use crate::pretrained::architectures::block::{Block, attend, norm};
use crate::pretrained::architectures::rotary::{self, Rotary};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, activation, dense};
use crate::{Result, Scope, Weights, Wire};

/// Nomic's own code has these switches, which its embedding models all leave off.
const SWITCHES: &[&str] = &[
    "causal",
    "mlp_fc1_bias",
    "mlp_fc2_bias",
    "parallel_block",
    "prenorm",
    "qkv_proj_bias",
    "rotary_emb_interleaved",
    "scale_attn_by_inverse_layer_idx",
    "use_rms_norm",
];

/// That code's settings for training, for its kernels, and from GPT-2's, which it extends.
const INERT: &[&str] = &[
    "attn_pdrop",
    "auto_map",
    "dense_seq_output",
    "embd_pdrop",
    "fused_bias_fc",
    "fused_dropout_add_ln",
    "pad_vocab_size_multiple",
    "parallel_block_tied_norm",
    "reorder_and_upcast_attn",
    "resid_pdrop",
    "summary_activation",
    "summary_first_dropout",
    "summary_proj_to_labels",
    "summary_type",
    "summary_use_proj",
    "use_flash_attn",
    "use_xentropy",
];

struct NomicBert {
    embeddings: Embeddings,
    stack: Stack,
    head_width: usize,
    rotary: Rotary,
}

/// A setting may have Transformers' name, or that of Nomic's own code.
pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.ignore(INERT);
    SWITCHES.iter().try_for_each(|key| config.only(key, false))?;
    config.only("activation_function", "swiglu")?;
    config.only("rotary_emb_fraction", 1)?;
    config.only("scale_attn_weights", true)?;
    config.only("moe_every_n_layers", 0)?;
    config.refuse(&["rotary_emb_scale_base"], "plain rotary positions")?;
    let width = config.size(config.either("hidden_size", "n_embd"))?;
    let stack = Stack {
        layers: config.layers(config.either("num_hidden_layers", "n_layer"))?,
        width,
        heads: config.divisor(config.either("num_attention_heads", "n_head"), width)?,
        hidden: config.size(config.either("intermediate_size", "n_inner"))?,
        activation: activation(config, "hidden_act", "silu")?,
        eps: config.get_or(config.either("layer_norm_eps", "layer_norm_epsilon"), 1e-12)?,
    };
    // Nomic's code stretches the angles of longer texts than it was trained on; here those are cut.
    config.ignore(&["n_positions", "rotary_scaling_factor"]);
    let context = config.size_or(config.either("max_position_embeddings", "max_trained_positions"), 2048)?;
    let base = config.get_or(config.either("rope_theta", "rotary_emb_base"), 1000.0)?;
    let model = NomicBert {
        embeddings: Embeddings {
            positions: Positions::None,
            position_count: context,
            ..Embeddings::read(config, width)?
        },
        stack,
        head_width: config.size_or("head_dim", width / stack.heads)?,
        rotary: read_rotary(rotary::section(config)?, base, context)?,
    };
    encoder(config, model)
}

impl Family for NomicBert {
    fn prefix(&self) -> &'static str {
        "nomic_bert"
    }

    fn max_tokens(&self) -> usize {
        self.embeddings.max_tokens()
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, _: &Weights) -> Result<Wire<'g>> {
        let stack @ Stack { layers, width, heads, hidden, activation, .. } = self.stack;
        let x = norm(stack, p.at("emb_ln"), self.embeddings.sum(p.at("embeddings"), text.ids));
        let layer = Block::define("encoder_layer", width, [("visible", text.visible())], |p, x, [visible]| {
            let fused = dense(p.at("attn.Wqkv"), x, 3 * heads * self.head_width, false);
            let attended = attend(turned_heads(&self.rotary, fused, heads, self.head_width), Some(visible));
            let x = norm(stack, p.at("norm1"), dense(p.at("attn.out_proj"), attended, width, false) + x);

            let [up, gate] = ["mlp.fc11", "mlp.fc12"].map(|name| dense(p.at(name), x, hidden, false));
            norm(stack, p.at("norm2"), dense(p.at("mlp.fc2"), activation(gate) * up, width, false) + x)
        })?;
        Ok(layer.repeat(p.at("encoder.layers"), layers, x))
    }

    fn text_logits<'g>(&self, p: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        linear(p.builder().scope("classifier"), bert::pooled(p, encoded), labels)
    }
}
