//! Gemma 2 norms before and after each block, alternates sliding layers with full ones, and caps its scores and logits.
//! Gemma 3 norms queries and keys in place of the cap, and slides in five layers of six, which turn faster.

use serde_json::json;

use super::parts::{FeedForward, HeadNorms, Kind, SelfAttention, kinds, window};
use super::transformer::{Trunk, layer};
use crate::Result;
use crate::pretrained::architectures::rotary::Rotary;
use crate::pretrained::architectures::{Architecture, Config};

/// What all of the family leave unsaid.
pub(super) fn with_defaults(config: &Config) -> Config {
    config.ignore(&["cache_implementation", "hidden_act"]);
    config.or(json!({
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096,
        "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131_072,
    }))
}

pub(super) fn read_trunk(config: &Config) -> Result<Trunk> {
    let mut trunk = Trunk::read(config)?;
    trunk.input_scale = (trunk.width as f64).sqrt();
    trunk.head.cap = config.get("final_logit_softcapping")?;
    Ok(trunk)
}

pub(super) fn read_2(config: &Config) -> Result<Architecture> {
    let usual = json!({"max_position_embeddings": 8192, "final_logit_softcapping": 30, "attn_logit_softcapping": 50});
    let config = &with_defaults(&config.or(usual));
    config.only("use_bidirectional_attention", false)?;
    config.ignore(&["sliding_window_size"]);
    let trunk = read_trunk(config)?;
    let mut attention = SelfAttention::read(config, &trunk)?;
    if let Some(cap) = config.get("attn_logit_softcapping")? {
        attention.settings = attention.settings.cap(cap);
    }
    stack(config, trunk, 2, [attention.clone(), attention.sliding(Kind::Sliding, window(config)?)])
}

pub(super) fn read_3(config: &Config) -> Result<Architecture> {
    let config =
        &with_defaults(config).or(json!({"vocab_size": 262_208, "rope_theta": 1e6, "rope_local_base_freq": 1e4}));
    config.ignore(&["attn_logit_softcapping"]);
    let mut trunk = read_trunk(config)?;
    trunk.is_two_way = config.get_or("use_bidirectional_attention", false)?;
    trunk.norm.is_centred = true;
    // Read both ways, a window has half of its width on each side.
    let window = window(config)?.map(|window| if trunk.is_two_way { window / 2 + 1 } else { window });
    let attention =
        SelfAttention { norms: HeadNorms::Each(trunk.norm), ..SelfAttention::read_unturned(config, &trunk)? };
    let [full, sliding] = Rotary::read_both(config, trunk.context)?
        .map(|rotary| SelfAttention { rotary: Some(rotary), ..attention.clone() });
    stack(config, trunk, config.size_or("sliding_window_pattern", 6)?, [full, sliding.sliding(Kind::Sliding, window)])
}

/// The last of each `period` layers is full.
fn stack(config: &Config, mut trunk: Trunk, period: usize, attentions: [SelfAttention; 2]) -> Result<Architecture> {
    trunk.norm.is_centred = true;
    let norm = trunk.norm;
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    let scale = config.get_or("query_pre_attn_scalar", 256f64)?.sqrt().recip();
    let kinds = kinds(config, Kind::Sliding, |index| (index + 1).is_multiple_of(period))?;
    trunk.with_layers(|index| {
        let mut attention = attentions[usize::from(kinds[index] == Kind::Sliding)].clone();
        attention.settings = attention.settings.scale(scale);
        layer(kinds[index].name(), move |p, x, state| {
            let found = attention.of(p.at("self_attn"), norm.of(p.at("input_layernorm"), x), state);
            let x = x + norm.of(p.at("post_attention_layernorm"), found);
            let made = mlp.of(p.at("mlp"), norm.of(p.at("pre_feedforward_layernorm"), x));
            x + norm.of(p.at("post_feedforward_layernorm"), made)
        })
    })
}
