//! GPT-2 (Radford et al., 2019): a decoder with learned positions that normalises before each block.

use super::Decoder;
use super::head::{Head, Words};
use crate::nn::{layer_norm, merge_heads, split_heads};
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Architecture, Config, activation, body, floats, output_of};
use crate::pretrained::{CausalAttention, DecoderLayer, DecoderState};
use crate::{Result, Scope, Weights, Wire};

struct Gpt2 {
    vocabulary: usize,
    positions: usize,
    stack: Stack,
    scales_scores: bool,
    head: Head,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.only("scale_attn_by_inverse_layer_idx", false)?;
    config.ignore(&["attn_pdrop", "embd_pdrop", "resid_pdrop", "n_ctx", "n_special", "reorder_and_upcast_attn"]);
    // For a head that picks among texts.
    config.ignore(&["summary_activation", "summary_first_dropout", "summary_proj_to_labels", "summary_type"]);
    config.ignore(&["summary_use_proj", "predict_special_tokens"]);
    let width = config.size(config.either("hidden_size", "n_embd"))?;
    let stack = Stack {
        layers: config.layers(config.either("num_hidden_layers", "n_layer"))?,
        width,
        heads: config.divisor(config.either("num_attention_heads", "n_head"), width)?,
        hidden: config.size_or("n_inner", 4 * width)?,
        activation: activation(config, "activation_function", "gelu_new")?,
        eps: config.get_or("layer_norm_epsilon", 1e-5)?,
    };
    Ok(Architecture::Decoder(Box::new(Gpt2 {
        vocabulary: config.size("vocab_size")?,
        positions: config.size_or(config.either("max_position_embeddings", "n_positions"), 1024)?,
        stack,
        scales_scores: config.get_or("scale_attn_weights", true)?,
        head: Head::read(config)?,
    })))
}

impl Decoder for Gpt2 {
    fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    fn prefix(&self) -> &'static str {
        "transformer"
    }

    fn context_length(&self) -> usize {
        self.positions
    }

    fn states<'g>(
        &self,
        ids: Wire<'g>,
        state: &mut DecoderState<'g>,
        weights: &Weights,
    ) -> Result<(Wire<'g>, Words<'g>)> {
        let Stack { layers, width, .. } = self.stack;
        let p = body(ids.builder(), weights, self.prefix());
        let words = self.head.words(p, "wte.weight", [self.vocabulary, width], weights)?;
        let places = p.param("wpe.weight", (self.positions, width));
        let mut x = output_of(p.at("wte"), words.table.gather(ids, 0)) + state.at_positions(places, ids);
        let layer = self.layer(state)?;
        for index in 0..layers {
            let p = p.at("h").at(index);
            x = output_of(p, state.call(p, &layer, &[x]));
        }
        Ok((self.norm(p.at("ln_f"), state.wanted(x)), words))
    }
}

impl Gpt2 {
    fn layer(&self, state: &DecoderState) -> Result<DecoderLayer> {
        state.layer("decoder_layer", |g, state| {
            let p = g.root();
            let x = g.input("x", floats(("batch", "length", self.stack.width)));
            let x = x + self.attend(p.at("attn"), self.norm(p.at("ln_1"), x), state);
            x + self.feed_forward(p.at("mlp"), self.norm(p.at("ln_2"), x))
        })
    }

    fn norm<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        output_of(p, layer_norm(p, x, self.stack.eps))
    }

    fn attend<'g>(&self, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        let Stack { width, heads, .. } = self.stack;
        let [q, k, v] =
            output_of(p.at("c_attn"), affine(p.at("c_attn"), x, 3 * width)).split_n(-1).map(|x| split_heads(x, heads));
        let settings =
            if self.scales_scores { CausalAttention::default() } else { CausalAttention::default().scale(1.0) };
        output_of(p, affine(p.at("c_proj"), merge_heads(state.attend(q, k, v, settings)), width))
    }

    fn feed_forward<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Stack { width, hidden, activation, .. } = self.stack;
        let inner = activation(output_of(p.at("c_fc"), affine(p.at("c_fc"), x, hidden)));
        output_of(p, affine(p.at("c_proj"), output_of(p.at("act"), inner), width))
    }
}

/// GPT-2 stores its weights as `[inputs, outputs]`.
fn affine<'g>(p: Scope<'g>, x: Wire<'g>, outputs: usize) -> Wire<'g> {
    x.matmul(p.param("weight", (x.dim(-1), outputs))) + p.param("bias", [outputs])
}
