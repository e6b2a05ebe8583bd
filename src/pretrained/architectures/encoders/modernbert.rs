//! ModernBERT (Warner et al., 2024): an encoder that normalises before each block, with rotary positions, a gated
//! feed-forward block, and layers that mostly see only the tokens nearby.

use super::places::{are_near, read_rotary, turned_heads};
use super::{Encoded, Family, Text, encoder};
use crate::nn::{embedding, linear};
use crate::pretrained::architectures::block::{Block, attend};
use crate::pretrained::architectures::rotary::Rotary;
use crate::pretrained::architectures::stack::Stack;
use crate::pretrained::architectures::{Activation, Architecture, Config, activation, dense, output_of, project};
use crate::{DType, Result, Scope, Weights, Wire};

struct ModernBert {
    vocabulary: usize,
    context: usize,
    stack: Stack,
    /// For each layer, whether it sees only the tokens within `reach` on either side.
    is_local: Vec<bool>,
    reach: usize,
    global_rotary: Rotary,
    local_rotary: Rotary,
    biases: Biases,
    /// Whether a text's label comes from the mean of its tokens' states, rather than the first.
    pools_mean: bool,
    head_activation: Activation,
}

struct Biases {
    attention: bool,
    feed_forward: bool,
    norms: bool,
    head: bool,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    // For training, and for other programs' kernels.
    config.ignore(&["embedding_dropout", "mlp_dropout", "initializer_cutoff_factor", "decoder_bias", "cls_token_id"]);
    config.ignore(&["sparse_prediction", "sparse_pred_ignore_index", "repad_logits_with_grad"]);
    config.ignore(&["deterministic_flash_attn", "reference_compile"]);
    // Left from before the release, and never read.
    config.ignore(&["layer_norm_eps", "position_embedding_type"]);
    config.refuse(&["rope_scaling"], "`rope_parameters` for each kind of layer")?;
    let width = config.size("hidden_size")?;
    let stack = Stack {
        layers: config.layers("num_hidden_layers")?,
        width,
        heads: config.divisor("num_attention_heads", width)?,
        hidden: config.size("intermediate_size")?,
        activation: activation(config, "hidden_activation", "gelu")?,
        eps: config.get_or("norm_eps", 1e-5)?,
    };
    let context = config.size_or("max_position_embeddings", 8192)?;
    let by_kind = config.section("rope_parameters")?.unwrap_or_default();
    let rotary = |kind, key, base| read_rotary(by_kind.section(kind)?, config.get_or(key, base)?, context);
    let model = ModernBert {
        vocabulary: config.size("vocab_size")?,
        context,
        stack,
        is_local: local_layers(config, stack.layers)?,
        reach: config.size_or("local_attention", 128)? / 2,
        global_rotary: rotary("full_attention", "global_rope_theta", 160_000.0)?,
        local_rotary: rotary("sliding_attention", "local_rope_theta", 10_000.0)?,
        biases: Biases {
            attention: config.get_or("attention_bias", false)?,
            feed_forward: config.get_or("mlp_bias", false)?,
            norms: config.get_or("norm_bias", false)?,
            head: config.get_or("classifier_bias", false)?,
        },
        pools_mean: config.choice("classifier_pooling", "cls", &[("cls", false), ("mean", true)])?,
        head_activation: activation(config, "classifier_activation", "gelu")?,
    };
    encoder(config, model)
}

fn local_layers(config: &Config, layers: usize) -> Result<Vec<bool>> {
    let period = config.size_or("global_attn_every_n_layers", 3)?;
    let kinds = config.list::<String>("layer_types")?;
    let is_local = |index: usize| match kinds.get(index).map(String::as_str) {
        None if kinds.is_empty() => Ok(!index.is_multiple_of(period)),
        Some("sliding_attention") => Ok(true),
        Some("full_attention") => Ok(false),
        _ => Err(config.unsupported("layer_types", "full_attention or sliding_attention for each layer")),
    };
    (0..layers).map(is_local).collect()
}

impl Family for ModernBert {
    fn prefix(&self) -> &'static str {
        "model"
    }

    fn max_tokens(&self) -> usize {
        self.context
    }

    fn states<'g>(&self, p: Scope<'g>, text: Text<'g>, _: &Weights) -> Result<Wire<'g>> {
        let words = embedding(p.at("embeddings.tok_embeddings"), text.ids, self.vocabulary, self.stack.width);
        let mut x = output_of(p.at("embeddings"), self.norm(p.at("embeddings.norm"), words));
        x = self.layer("first_layer", text, self.is_local[0], false)?.call(p.at("layers.0"), x);
        let global = self.layer("global_layer", text, false, true)?;
        let local = self.layer("local_layer", text, true, true)?;
        for (index, &is_local) in self.is_local.iter().enumerate().skip(1) {
            x = if is_local { &local } else { &global }.call(p.at("layers").at(index), x);
        }
        Ok(self.norm(p.at("final_norm"), x))
    }

    fn text_logits<'g>(&self, _: Scope<'g>, encoded: Encoded<'g>, labels: usize) -> Wire<'g> {
        self.head(if self.pools_mean { encoded.mean() } else { encoded.first() }, labels)
    }

    fn token_logits<'g>(&self, states: Wire<'g>, _: &str, labels: usize) -> Wire<'g> {
        self.head(states, labels)
    }
}

impl ModernBert {
    /// The first layer has no need to normalise its input, since the embeddings just were.
    fn layer<'g>(&self, name: &str, text: Text<'g>, is_local: bool, norms_input: bool) -> Result<Block<'g>> {
        let Stack { width, heads, hidden, activation, .. } = self.stack;
        let (rotary, visible) = match is_local {
            true => (&self.local_rotary, text.visible() & are_near(text.ids, self.reach)),
            false => (&self.global_rotary, text.visible()),
        };
        Block::define(name, width, [("visible", visible)], |p, x, [visible]| {
            let normed = if norms_input { self.norm(p.at("attn_norm"), x) } else { x };
            let fused = dense(p.at("attn.Wqkv"), normed, 3 * width, self.biases.attention);
            let attended = attend(turned_heads(rotary, fused, heads, width / heads), Some(visible));
            let x = x + output_of(p.at("attn"), project(p.at("attn.Wo"), attended, width, self.biases.attention));

            let normed = self.norm(p.at("mlp_norm"), x);
            let [gate, up] = dense(p.at("mlp.Wi"), normed, 2 * hidden, self.biases.feed_forward).split_n(-1);
            x + output_of(p.at("mlp"), project(p.at("mlp.Wo"), activation(gate) * up, width, self.biases.feed_forward))
        })
    }

    fn head<'g>(&self, x: Wire<'g>, labels: usize) -> Wire<'g> {
        let p = x.builder().root();
        let hidden = (self.head_activation)(project(p.at("head.dense"), x, self.stack.width, self.biases.head));
        linear(p.at("classifier"), self.norm(p.at("head.norm"), hidden), labels)
    }

    fn norm<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let shape = [self.stack.width];
        let shift = if self.biases.norms { p.param("bias", shape) } else { p.builder().full(DType::F32, shape, 0.0) };
        output_of(p, x.layer_norm(p.param("weight", shape), shift, self.stack.eps))
    }
}
