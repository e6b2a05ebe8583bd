//! OLMo 2 norms after each block instead of before, and norms queries and keys across their heads. OLMo 3 slides in
//! three layers of four, and the hybrid has delta nets there.

use serde_json::json;

use super::norm::Norm;
use super::parts::{DeltaNames, DeltaNet, FeedForward, HeadNorms, Kind, SelfAttention, kinds, pre_normed, window};
use super::reshaping::joined;
use super::transformer::{Trunk, layer};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::rotary::{self, Rotary};
use crate::pretrained::architectures::{Architecture, Config, dense};
use crate::{Result, Scope, Weights, Wire};

fn read_parts(config: &Config) -> Result<(Trunk, SelfAttention, FeedForward)> {
    let trunk = Trunk::read(config)?;
    let attention =
        SelfAttention { norms: HeadNorms::Together(trunk.norm), ..SelfAttention::read_unturned(config, &trunk)? };
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    Ok((trunk, attention, mlp))
}

fn post_normed<'g>(
    p: Scope<'g>,
    x: Wire<'g>,
    (norm, attention, mlp): &(Norm, SelfAttention, FeedForward),
    state: &mut DecoderState<'g>,
) -> Wire<'g> {
    let x = x + norm.of(p.at("post_attention_layernorm"), attention.of(p.at("self_attn"), x, state));
    x + norm.of(p.at("post_feedforward_layernorm"), mlp.of(p.at("mlp"), x))
}

pub(super) fn read_2(config: &Config) -> Result<Architecture> {
    let (trunk, mut attention, mlp) = read_parts(&config.or(json!({"rms_norm_eps": 1e-5})))?;
    attention.rotary = Some(Rotary::read(config, trunk.context)?);
    let norm = trunk.norm;
    trunk.with_layers(|_| {
        let parts = (norm, attention.clone(), mlp);
        layer(Kind::Full.name(), move |p, x, state| post_normed(p, x, &parts, state))
    })
}

pub(super) fn read_3(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({"rms_norm_eps": 1e-5, "rope_theta": 5e5, "sliding_window": 4096}));
    let (trunk, attention, mlp) = read_parts(config)?;
    let norm = trunk.norm;
    let rotaries = Rotary::read_both(config, trunk.context)?;
    let window = window(config)?;
    let kinds = kinds(config, Kind::Sliding, |index| index % 4 == 3)?;
    trunk.with_layers(|index| {
        let rotary = Some(rotaries[usize::from(kinds[index] == Kind::Sliding)].clone());
        let parts = (norm, SelfAttention { rotary, ..attention.sliding(kinds[index], window) }, mlp);
        layer(kinds[index].name(), move |p, x, state| post_normed(p, x, &parts, state))
    })
}

pub(super) fn read_hybrid(config: &Config) -> Result<Architecture> {
    config.ignore(&["linear_a_log_min", "linear_a_log_max", "linear_dt_min", "linear_dt_max", "linear_dt_init_floor"]);
    let (mut trunk, mut attention, mlp) = read_parts(&config.or(json!({"max_position_embeddings": 65_536})))?;
    trunk.arrange = Box::new(arrange);
    let rope = rotary::section(config)?.unwrap_or_default();
    let rotary = Rotary::read(config, trunk.context)?;
    attention.rotary = (rope.raw("rope_theta").is_some() || !rope.mentions("rope_theta")).then_some(rotary);
    let delta = DeltaNet {
        highest_rate: if config.get_or("linear_allow_neg_eigval", true)? { 2.0 } else { 1.0 },
        names: DeltaNames { decays: "a_proj", rates: "b_proj", gate: "g_proj", norm: "o_norm", output: "o_proj" },
        ..DeltaNet::read(config, 1e-5)?
    };
    let norm = trunk.norm;
    let depth = trunk.depth;
    let kinds = kinds(config, Kind::Recurrent, |index| index % 4 == 3 || (depth < 4 && index + 1 == depth))?;
    trunk.with_layers(|index| match kinds[index] {
        Kind::Recurrent => layer(Kind::Recurrent.name(), move |p, x, state| {
            let mix = |x| {
                let p = p.at("linear_attn");
                let names = ["q_proj", "k_proj", "v_proj"].into_iter().zip(delta.widths());
                let qkv = Vec::from_iter(names.map(|(name, width)| dense(p.at(name), x, width, false)));
                delta.of(p, x, p.builder().concat(&qkv, -1), state)
            };
            pre_normed(p, x, norm, mix, |x| mlp.of(p.at("mlp"), x))
        }),
        kind => {
            let parts = (norm, attention.clone(), mlp);
            layer(kind.name(), move |p, x, state| post_normed(p, x, &parts, state))
        }
    })
}

/// Norms are stored under other names than in Transformers' model, and a delta net's filters in three parts.
fn arrange(mut weights: Weights) -> Result<Weights> {
    for (name, stored) in weights.take_stored() {
        let name = name.replace(".attention_layer_norm.", ".input_layernorm.");
        weights.insert_stored(name.replace(".feedforward_layer_norm.", ".post_attention_layernorm."), stored);
    }
    let prefixes =
        Vec::from_iter(weights.names().filter_map(|name| Some(name.strip_suffix("q_conv1d.weight")?.to_owned())));
    for prefix in prefixes {
        let parts =
            ["q", "k", "v"].iter().filter_map(|part| weights.remove_stored(&format!("{prefix}{part}_conv1d.weight")));
        let filters = joined(parts.collect(), false)?;
        weights.insert_stored(format!("{prefix}conv1d.weight"), filters);
    }
    Ok(weights)
}
