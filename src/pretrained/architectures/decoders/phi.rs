//! Phi-3 is Llama with its projections fused. It may turn only a part of each head, and stretch that by LongRoPE.

use serde_json::json;

use super::parts::{FeedForward, FeedForwardNames, Kind, SelfAttention, pre_normed, window};
use super::transformer::{Trunk, layer};
use crate::Result;
use crate::pretrained::architectures::rotary::{self, Rotary};
use crate::pretrained::architectures::{Architecture, Config, dense};

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let config = &config
        .or(json!({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5}));
    config.ignore(&["embd_pdrop", "resid_pdrop", "auto_map", "full_attn_mod", "interpolate_factor", "lm_head_bias"]);
    let trunk = Trunk::read(config)?;
    let rotary = Some(Rotary::of_section(config, &rotary::section(config)?.unwrap_or_default(), trunk.context)?);
    let window = window(config)?.filter(|&window| window < trunk.context);
    let attention =
        SelfAttention { rotary, ..SelfAttention::read_unturned(config, &trunk)? }.sliding(Kind::Sliding, window);
    let mlp = FeedForward {
        names: FeedForwardNames { gate: "", up: "gate_up_proj", down: "down_proj" },
        ..FeedForward::read(config, &trunk, "intermediate_size")?
    };
    let norm = trunk.norm;
    trunk.with_layers(|_| {
        let attention = attention.clone();
        layer(Kind::Full.name(), move |p, x, state| {
            let mix = |x| {
                let p = p.at("self_attn");
                let widths = [attention.heads, attention.key_heads, attention.key_heads]
                    .map(|heads| heads * attention.head_width);
                let qkv = dense(p.at("qkv_proj"), x, widths.iter().sum(), false).split(-1, widths);
                attention.output(p, attention.mix(p, [qkv[0], qkv[1], qkv[2]], state))
            };
            pre_normed(p, x, norm, mix, |x| mlp.fused(p.at("mlp"), x))
        })
    })
}
