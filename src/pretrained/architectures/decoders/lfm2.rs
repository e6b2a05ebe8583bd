//! LFM2: most layers mix tokens by a short convolution between two gates, and the rest attend as Qwen 3 does.

use serde_json::json;

use super::norm::Norm;
use super::parts::{
    AttentionNames, Experts, FeedForward, FeedForwardNames, HeadNorms, Kind, Router, SelfAttention, kinds, short_conv,
};
use super::transformer::{Trunk, TrunkNames, layer};
use crate::Result;
use crate::pretrained::architectures::{Architecture, Config, dense, output_of, project};

/// The names that Liquid's own code reads, for settings that Transformers takes from others.
const REPEATED: &[&str] = &[
    "block_dim",
    "block_mlp_init_scale",
    "block_norm_eps",
    "block_out_init_scale",
    "block_use_swiglu",
    "block_use_xavier_init",
    "conv_dim",
    "conv_dim_out",
    "conv_use_xavier_init",
    "num_heads",
    "theta",
    "tie_embedding",
    "use_pos_enc",
];

fn read_parts(config: &Config) -> Result<(Trunk, FeedForward)> {
    config.ignore(REPEATED);
    let trunk = Trunk::read(&config.or(json!({"max_position_embeddings": 128_000})))?;
    let mlp = FeedForward::read(config, &trunk, config.either("block_ff_dim", "intermediate_size"))?;
    let norm = Norm::new(config.get_or(config.either("norm_eps", "rms_norm_eps"), 1e-5)?);
    Ok((
        Trunk { norm, names: TrunkNames { last_norm: "embedding_norm", ..trunk.names }, ..trunk },
        FeedForward { names: FeedForwardNames { gate: "w1", up: "w3", down: "w2" }, ..mlp },
    ))
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let (trunk, mut mlp) = read_parts(config)?;
    let multiplier: Option<f64> = config.or(json!({"block_ffn_dim_multiplier": 1})).get("block_ffn_dim_multiplier")?;
    let multiple = config.size_or("block_multiple_of", 256)?;
    if config.get_or("block_auto_adjust_ff_dim", true)? {
        let hidden = 2 * mlp.hidden / 3;
        mlp.hidden = multiplier.map_or(hidden, |by| ((by * hidden as f64) as u32 as usize).next_multiple_of(multiple));
    }
    stack(config, trunk, mlp, |_| None)
}

pub(super) fn read_mixture(config: &Config) -> Result<Architecture> {
    let (trunk, mlp) = read_parts(config)?;
    let router = Router::read_grouped(&config.or(json!({"num_experts": 32, "num_experts_per_tok": 4})))?;
    let router = Router { norm_eps: router.norm_eps.map(|_| 1e-6), ..router };
    let experts = Experts { router, each: FeedForward::read(config, &trunk, "moe_intermediate_size")? };
    let dense_layers = config.get_or("num_dense_layers", 2)?;
    stack(config, trunk, mlp, |index| (index >= dense_layers).then_some(experts))
}

fn stack(
    config: &Config,
    trunk: Trunk,
    mlp: FeedForward,
    experts: impl Fn(usize) -> Option<Experts>,
) -> Result<Architecture> {
    let config = &config.or(json!({"num_key_value_heads": 8, "rope_theta": 1e6}));
    let Trunk { norm, width, .. } = trunk;
    let names = AttentionNames { query_norm: "q_layernorm", key_norm: "k_layernorm", output: "out_proj" };
    let attention = SelfAttention { norms: HeadNorms::Each(norm), names, ..SelfAttention::read(config, &trunk)? };
    let taps = config.size_or("conv_L_cache", 3)?;
    let has_bias = config.get_or("conv_bias", false)?;
    let has_preference = config.get_or("use_expert_bias", true)?;
    let full = config.get::<Vec<usize>>("full_attn_idxs")?;
    let kinds = kinds(config, Kind::Recurrent, |index| full.as_ref().is_none_or(|full| full.contains(&index)))?;
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let kind = kinds[index];
        let experts = experts(index);
        layer(kind.name_with(experts.is_some()), move |p, x, state| {
            let normed = norm.of(p.at("operator_norm"), x);
            let x = x + if kind == Kind::Recurrent {
                let p = p.at("conv");
                let [before, after, input] = dense(p.at("in_proj"), normed, 3 * width, has_bias).split_n(-1);
                let mixed = after * short_conv(p.at("conv"), before * input, taps, has_bias, state);
                output_of(p, project(p.at("out_proj"), mixed, width, has_bias))
            } else {
                attention.of(p.at("self_attn"), normed, state)
            };
            let normed = norm.of(p.at("ffn_norm"), x);
            let p = p.at("feed_forward");
            let Some(experts) = experts else { return x + mlp.of(p, normed) };
            let preference = has_preference.then(|| p.param("expert_bias", [experts.router.experts]));
            x + experts.gated(p.at("experts"), normed, experts.router.of(p.at("gate"), normed, preference))
        })
    })
}
