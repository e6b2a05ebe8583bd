//! Llama (Touvron et al., 2023): RMS norms, rotary positions, grouped heads and a gated feed-forward block. Mistral adds
//! a sliding window, Mixtral experts, Ministral queries that grow with their position, and SmolLM3 layers without
//! positions.

use serde_json::json;

use super::parts::{Experts, FeedForward, Kind, Router, SelfAttention, kinds, pre_normed, window};
use super::transformer::{Trunk, layer};
use crate::pretrained::architectures::{Architecture, Config, rotary};
use crate::{DType, Result};

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let trunk = Trunk::read(config)?;
    let attention = SelfAttention::read(config, &trunk)?;
    plain(config, trunk, |_| (Kind::Full.name(), attention.clone()))
}

/// Llama, given each layer's name and attention.
pub(super) fn plain(
    config: &Config,
    trunk: Trunk,
    attention: impl Fn(usize) -> (&'static str, SelfAttention),
) -> Result<Architecture> {
    let norm = trunk.norm;
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    trunk.with_layers(|index| {
        let (name, attention) = attention(index);
        layer(name, move |p, x, state| {
            pre_normed(p, x, norm, |x| attention.of(p.at("self_attn"), x, state), |x| mlp.of(p.at("mlp"), x))
        })
    })
}

pub(super) fn read_mistral(config: &Config) -> Result<Architecture> {
    let config =
        &config.or(json!({"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096}));
    let trunk = Trunk::read(config)?;
    let window = window(config)?;
    let attention = SelfAttention::read(config, &trunk)?;
    let kinds = kinds(config, Kind::Sliding, |_| window.is_none())?;
    plain(config, trunk, |index| (kinds[index].name(), attention.sliding(kinds[index], window)))
}

pub(super) fn read_mixtral(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({
        "max_position_embeddings": 131_072, "num_key_value_heads": 8, "num_local_experts": 8, "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
    }));
    config.ignore(&["router_jitter_noise"]);
    let trunk = Trunk::read(config)?;
    let norm = trunk.norm;
    let attention = SelfAttention::read(config, &trunk)?.sliding(Kind::Sliding, window(config)?);
    let experts =
        Experts { router: Router::read(config)?, each: FeedForward::read(config, &trunk, "intermediate_size")? };
    trunk.with_layers(|_| {
        let attention = attention.clone();
        layer(Kind::Full.name(), move |p, x, state| {
            let mix = |x| attention.of(p.at("self_attn"), x, state);
            pre_normed(p, x, norm, mix, |x| experts.of(p.at("block_sparse_moe"), x))
        })
    })
}

pub(super) fn read_ministral(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({
        "max_position_embeddings": 262_144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
    }));
    let rope = rotary::section(config)?.unwrap_or_default();
    rope.ignore(&["max_position_embeddings"]);
    let growth: f64 = rope.get_or("llama_4_scaling_beta", 0.0)?;
    let period = rope.size_or("original_max_position_embeddings", 16_384)? as i64;
    let trunk = Trunk::read(config)?;
    let norm = trunk.norm;
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    let attention = SelfAttention::read(config, &trunk)?.sliding(Kind::Sliding, window(config)?);
    trunk.with_layers(|_| {
        let attention = attention.clone();
        layer(Kind::Full.name(), move |p, x, state| {
            let periods = state.positions(x).assume([x.dim(1)]).unsqueeze(1).floor_div(period).cast(DType::F32);
            let mix = |x| {
                let p = p.at("self_attn");
                let [q, k, v] = attention.inputs(p, x);
                attention.output(p, attention.mix(p, [q * (periods.log1p() * growth + 1.0), k, v], state))
            };
            pre_normed(p, x, norm, mix, |x| mlp.of(p.at("mlp"), x))
        })
    })
}

pub(super) fn read_smol(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({"max_position_embeddings": 32_768, "num_key_value_heads": 4, "rope_theta": 2e6}));
    config.ignore(&["max_window_layers"]);
    let interval = config.size_or("no_rope_layer_interval", 4)?;
    let turns = config.list::<u8>("no_rope_layers")?;
    let turns = |index: usize| turns.get(index).map_or(!(index + 1).is_multiple_of(interval), |&turns| turns != 0);
    let slides = config.get_or("use_sliding_window", false)?;
    let window = window(config)?.filter(|_| slides);
    let trunk = Trunk::read(config)?;
    let kinds = kinds(config, Kind::Sliding, |index| window.is_none() || turns(index))?;
    let attention = SelfAttention::read(config, &trunk)?;
    plain(config, trunk, |index| {
        let attention = attention.sliding(kinds[index], window);
        match (turns(index), kinds[index]) {
            (true, kind) => (kind.name(), attention),
            (false, Kind::Full) => ("unturned_layer", SelfAttention { rotary: None, ..attention }),
            (false, _) => ("sliding_unturned_layer", SelfAttention { rotary: None, ..attention }),
        }
    })
}
