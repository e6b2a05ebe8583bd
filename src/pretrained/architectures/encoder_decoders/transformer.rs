//! The layers of the first Transformer (Vaswani et al., 2017), under the names that BART, Marian and Whisper share.

use crate::nn::{layer_norm, linear, merge_heads, split_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Config, activation, floats, output_of, project};
use crate::pretrained::{CausalAttention, DecoderState};
use crate::{Attention, Builder, Result, Scope, Weights, Wire};

pub(super) const EPS: f64 = 1e-5;

/// Where a block's norm is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Norm {
    /// On the residual sum.
    After,
    /// On the block's input.
    Before,
}

/// An encoder's layers, or a decoder's.
#[derive(Clone, Copy)]
pub(super) struct Layers {
    stack: Stack,
    norm: Norm,
    has_key_bias: bool,
}

impl Layers {
    /// The encoder's and the decoder's.
    pub fn read(config: &Config, norm: Norm, has_key_bias: bool) -> Result<[Layers; 2]> {
        config.ignore(&["activation_dropout", "dropout", "decoder_layerdrop", "encoder_layerdrop", "init_std"]);
        config.ignore(&["num_hidden_layers"]);
        let width = config.size("d_model")?;
        let side = |side: &str| {
            let stack = Stack {
                layers: config.layers(&format!("{side}_layers"))?,
                width,
                heads: config.divisor(&format!("{side}_attention_heads"), width)?,
                hidden: config.size(&format!("{side}_ffn_dim"))?,
                activation: activation(config, "activation_function", "gelu")?,
                eps: EPS,
            };
            Ok::<_, crate::Error>(Layers { stack, norm, has_key_bias })
        };
        Ok([side("encoder")?, side("decoder")?])
    }

    pub fn width(&self) -> usize {
        self.stack.width
    }

    pub fn encode<'g>(&self, p: Scope<'g>, mut x: Wire<'g>, is_token: Option<Wire<'g>>) -> Result<Wire<'g>> {
        let visible = is_token.map(|is_token| is_token.unsqueeze(1).unsqueeze(1));
        let layer = {
            let g = Builder::new();
            let p = g.root();
            let x = g.input("x", x.ty());
            let visible = visible.map(|visible| g.input("visible", visible.ty()));
            let x = self.attention(p, "self_attn", x, None, |q, k, v| q.attention(k, v, visible, Attention::default()));
            g.finish([("y", self.feed_forward(p, x))])?.define("encoder_layer")
        };
        for index in 0..self.stack.layers {
            let p = p.at("layers").at(index);
            x = output_of(p, p.call_n::<1>(&layer, &[&[x], visible.as_slice()].concat())[0]);
        }
        Ok(x)
    }

    pub fn decode<'g>(
        &self,
        p: Scope<'g>,
        mut x: Wire<'g>,
        source: Wire<'g>,
        state: &mut DecoderState<'g>,
    ) -> Result<Wire<'g>> {
        let layer = state.layer("decoder_layer", |g, state| {
            let p = g.root();
            let usual = CausalAttention::default();
            let x = g.input("x", floats(("batch", "length", self.stack.width)));
            let source = g.input("source", floats(("batch", "source", self.stack.width)));
            let x = self.attention(p, "self_attn", x, None, |q, k, v| state.attend(q, k, v, usual));
            let x =
                self.attention(p, "encoder_attn", x, Some(source), |q, k, v| state.attend_to_source(q, k, v, usual));
            self.feed_forward(p, x)
        })?;
        for index in 0..self.stack.layers {
            let p = p.at("layers").at(index);
            x = output_of(p, state.call(p, &layer, &[x, source]));
        }
        Ok(x)
    }

    /// A block whose keys and values come from the source, or else from its own input.
    fn attention<'g>(
        &self,
        p: Scope<'g>,
        name: &str,
        x: Wire<'g>,
        source: Option<Wire<'g>>,
        attend: impl FnOnce(Wire<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>,
    ) -> Wire<'g> {
        let Stack { width, heads, .. } = self.stack;
        self.residual(p.at(format!("{name}_layer_norm")), x, |x| {
            let p = p.at(name);
            let seen = source.unwrap_or(x);
            let part = |name, x, has_bias| split_heads(project(p.at(name), x, width, has_bias), heads);
            let attended =
                attend(part("q_proj", x, true), part("k_proj", seen, self.has_key_bias), part("v_proj", seen, true));
            linear(p.at("out_proj"), merge_heads(attended), width)
        })
    }

    fn feed_forward<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Stack { width, hidden, activation, .. } = self.stack;
        self.residual(p.at("final_layer_norm"), x, |x| {
            linear(p.at("fc2"), activation(linear(p.at("fc1"), x, hidden)), width)
        })
    }

    fn residual<'g>(&self, norm: Scope<'g>, x: Wire<'g>, block: impl FnOnce(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
        match self.norm {
            Norm::After => layer_norm(norm, x + block(x), self.stack.eps),
            Norm::Before => x + block(layer_norm(norm, x, self.stack.eps)),
        }
    }
}

/// The factor on the embeddings.
pub(super) fn embedding_scale(config: &Config) -> Result<f64> {
    Ok(if config.get_or("scale_embedding", false)? { (config.size("d_model")? as f64).sqrt() } else { 1.0 })
}

/// Adds `final_logits_bias`, which is zero where a checkpoint leaves it out.
pub(super) fn with_final_bias<'g>(logits: Wire<'g>, weights: &Weights) -> Wire<'g> {
    const NAME: &str = "final_logits_bias";
    if weights.contains(NAME) { logits + logits.builder().param(NAME, (1, logits.dim(-1))).squeeze(0) } else { logits }
}

/// Settings from when one class in Transformers served BART and all its relatives. The `model_type` now decides them.
pub(super) const OUTDATED: &[&str] = &[
    "add_bias_logits",
    "add_final_layer_norm",
    "classif_dropout",
    "do_blenderbot_90_layernorm",
    "extra_pos_embeddings",
    "force_bos_token_to_be_generated",
    "normalize_before",
    "normalize_embedding",
    "static_position_embeddings",
];
