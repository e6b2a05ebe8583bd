//! Llama (Touvron et al., 2023): a decoder with RMS norms, rotary positions, grouped heads and a gated feed-forward
//! block. Mistral adds a sliding window, Qwen2 biases, and Qwen3 norms on queries and keys.

use super::decoder::{Decoder, Head};
use super::rotary::Rotary;
use super::stack::Stack;
use super::{Architecture, Config, activation, body, dense, floats, output_of, project};
use crate::nn::{merge_heads, rms_norm, split_heads};
use crate::pretrained::{Attend, Layer, State};
use crate::{Result, Scope, Weights, Wire};

struct Llama {
    context: usize,
    key_heads: usize,
    head_width: usize,
    vocabulary: usize,
    stack: Stack,
    rotary: Rotary,
    head: Head,
    variant: Variant,
}

/// The sizes that a `model_type` has unless its settings name others.
#[derive(Clone, Copy)]
struct Usual {
    context: usize,
    key_heads: Option<usize>,
    head_width: Option<usize>,
}

const LLAMA: Usual = Usual { context: 2048, key_heads: None, head_width: None };
const MISTRAL: Usual = Usual { context: 131_072, key_heads: Some(8), head_width: None };
const QWEN2: Usual = Usual { context: 32_768, key_heads: Some(32), head_width: None };
const QWEN3: Usual = Usual { head_width: Some(128), ..QWEN2 };

#[derive(Default)]
struct Variant {
    qkv_bias: bool,
    output_bias: bool,
    feed_forward_bias: bool,
    norms_queries_and_keys: bool,
    /// How many positions a query sees, its own included, in the layers that slide.
    window: Option<usize>,
    /// The layers that see everything even so.
    global_layers: Vec<usize>,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let (bias, feed_forward_bias) = (config.get_or("attention_bias", false)?, config.get_or("mlp_bias", false)?);
    read_with(config, LLAMA, Variant { qkv_bias: bias, output_bias: bias, feed_forward_bias, ..Variant::default() })
}

pub(super) fn read_mistral(config: &Config) -> Result<Architecture> {
    read_with(config, MISTRAL, sliding(config, 0)?)
}

pub(super) fn read_qwen2(config: &Config) -> Result<Architecture> {
    config.ignore(&["use_mrope"]);
    read_with(config, QWEN2, Variant { qkv_bias: true, ..qwen(config)? })
}

pub(super) fn read_qwen3(config: &Config) -> Result<Architecture> {
    let bias = config.get_or("attention_bias", false)?;
    let variant = Variant { qkv_bias: bias, output_bias: bias, norms_queries_and_keys: true, ..qwen(config)? };
    read_with(config, QWEN3, variant)
}

fn qwen(config: &Config) -> Result<Variant> {
    config.ignore(&["sliding_window", "max_window_layers", "layer_types"]);
    match config.get_or("use_sliding_window", false)? {
        true => sliding(config, config.get_or("max_window_layers", 28)?),
        false => Ok(Variant::default()),
    }
}

fn sliding(config: &Config, first_sliding_layer: usize) -> Result<Variant> {
    let is_off = config.mentions("sliding_window") && config.raw("sliding_window").is_none();
    let kinds = config.list::<String>("layer_types")?;
    if kinds.iter().any(|kind| kind != "full_attention" && kind != "sliding_attention") {
        return Err(config.unsupported("layer_types", "full_attention, sliding_attention"));
    }
    let is_global =
        |&index: &usize| kinds.get(index).map_or(index < first_sliding_layer, |kind| kind == "full_attention");
    Ok(Variant {
        window: if is_off { None } else { Some(config.size_or("sliding_window", 4096)?) },
        global_layers: (0..config.layers("num_hidden_layers")?).filter(is_global).collect(),
        ..Variant::default()
    })
}

fn read_with(config: &Config, usual: Usual, variant: Variant) -> Result<Architecture> {
    let stack = Stack {
        layers: config.layers("num_hidden_layers")?,
        width: config.size("hidden_size")?,
        heads: config.size("num_attention_heads")?,
        hidden: config.size("intermediate_size")?,
        activation: activation(config, "hidden_act", "silu")?,
        eps: config.get_or("rms_norm_eps", 1e-6)?,
    };
    let Stack { width, heads, .. } = stack;
    let key_heads = match config.raw("num_key_value_heads") {
        Some(_) => config.divisor("num_key_value_heads", heads)?,
        None if config.mentions("num_key_value_heads") => heads,
        None => usual.key_heads.filter(|&usual| heads.is_multiple_of(usual)).unwrap_or(heads),
    };
    let context = config.size_or("max_position_embeddings", usual.context)?;
    Ok(Architecture::Decoder(Box::new(Llama {
        context,
        key_heads,
        head_width: config.size_or("head_dim", usual.head_width.unwrap_or(width / heads))?,
        vocabulary: config.size("vocab_size")?,
        stack,
        rotary: Rotary::read(config, context)?,
        head: Head::read(config)?,
        variant,
    })))
}

impl Decoder for Llama {
    fn context_length(&self) -> usize {
        self.context
    }

    fn logits<'g>(&self, ids: Wire<'g>, state: &mut State<'g>, weights: &Weights) -> Result<Wire<'g>> {
        let Stack { layers, width, .. } = self.stack;
        let p = body(ids.builder(), weights, "model");
        let angles = self.rotary.angles(state.positions(ids), self.head_width);
        let (cos, sin) = (angles.cos().named("cos"), angles.sin().named("sin"));

        let words = self.head.words(p, "embed_tokens.weight", [self.vocabulary, width], weights)?;
        let mut x = output_of(p.at("embed_tokens"), words.table.gather(ids, 0));
        let (global, sliding) = (self.layer(state, None)?, self.layer(state, self.variant.window)?);
        for index in 0..layers {
            let p = p.at("layers").at(index);
            let slides = self.variant.window.is_some() && !self.variant.global_layers.contains(&index);
            let layer = if slides { &sliding } else { &global };
            x = output_of(p, state.call(p, layer, &[x, cos, sin]));
        }
        Ok(words.logits(self.norm(p.at("norm"), state.wanted(x))))
    }
}

impl Llama {
    fn layer(&self, state: &State, window: Option<usize>) -> Result<Layer> {
        let settings = window.map_or(Attend::default(), |window| Attend::default().window(window));
        state.layer(if window.is_some() { "sliding_decoder_layer" } else { "decoder_layer" }, |g, state| {
            let p = g.root();
            let x = g.input("x", floats(("batch", "length", self.stack.width)));
            let turn = ["cos", "sin"].map(|name| g.input(name, floats(("length", self.head_width.div_ceil(2)))));
            let x = x + self.attend(p.at("self_attn"), self.norm(p.at("input_layernorm"), x), turn, settings, state);
            x + self.feed_forward(p.at("mlp"), self.norm(p.at("post_attention_layernorm"), x))
        })
    }

    fn norm<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        output_of(p, rms_norm(p, x, self.stack.eps))
    }

    fn attend<'g>(
        &self,
        p: Scope<'g>,
        x: Wire<'g>,
        [cos, sin]: [Wire<'g>; 2],
        settings: Attend,
        state: &mut State<'g>,
    ) -> Wire<'g> {
        let Stack { width, heads, eps, .. } = self.stack;
        let Llama { key_heads, head_width, .. } = *self;
        let split = |name, count| split_heads(dense(p.at(name), x, count * head_width, self.variant.qkv_bias), count);
        let (mut q, mut k, v) = (split("q_proj", heads), split("k_proj", key_heads), split("v_proj", key_heads));
        if self.variant.norms_queries_and_keys {
            (q, k) = (rms_norm(p.at("q_norm"), q, eps), rms_norm(p.at("k_norm"), k, eps));
        }
        let attended = state.attend(q.rotary(cos, sin), k.rotary(cos, sin), v, settings);
        output_of(p, project(p.at("o_proj"), merge_heads(attended), width, self.variant.output_bias))
    }

    fn feed_forward<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Stack { width, hidden, activation, .. } = self.stack;
        let has_bias = self.variant.feed_forward_bias;
        let gate = output_of(p.at("act_fn"), activation(dense(p.at("gate_proj"), x, hidden, has_bias)));
        let up = dense(p.at("up_proj"), x, hidden, has_bias);
        output_of(p, project(p.at("down_proj"), gate * up, width, has_bias))
    }
}
