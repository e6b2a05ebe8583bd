//! Qwen 2 is Llama with biases. Qwen 3 norms queries and keys instead, and may have experts. In Qwen 3.5 three layers of
//! four are delta nets, and the fourth gates what it attends to.

use serde_json::json;

use super::llama::plain;
use super::parts::{
    DeltaNet, Experts, FeedForward, HeadNorms, Kind, Router, SelfAttention, by_head, kinds, pre_normed, window,
};
use super::transformer::{Trunk, layer};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::rotary::{self, Rotary};
use crate::pretrained::architectures::{Architecture, Config, dense};
use crate::{Result, Scope, Wire};

fn with_defaults(config: &Config) -> Config {
    config.ignore(&["use_mrope", "max_window_layers", "layer_types"]);
    config.or(json!({"max_position_embeddings": 32_768, "num_key_value_heads": 32, "sliding_window": 4096}))
}

fn used_window(config: &Config) -> Result<Option<usize>> {
    config.ignore(&["sliding_window"]);
    if config.get_or("use_sliding_window", false)? { window(config) } else { Ok(None) }
}

fn dense_model(config: &Config, trunk: Trunk, attention: SelfAttention) -> Result<Architecture> {
    let window = used_window(config)?;
    let first_sliding = config.get_or("max_window_layers", 28)?;
    let kinds = kinds(config, Kind::Sliding, |index| window.is_none() || index < first_sliding)?;
    plain(config, trunk, |index| (kinds[index].name(), attention.sliding(kinds[index], window)))
}

pub(super) fn read_2(config: &Config) -> Result<Architecture> {
    let config = &with_defaults(config);
    let trunk = Trunk::read(config)?;
    let attention =
        SelfAttention { has_input_bias: true, has_output_bias: false, ..SelfAttention::read(config, &trunk)? };
    dense_model(config, trunk, attention)
}

fn normed_attention(config: &Config, trunk: &Trunk) -> Result<SelfAttention> {
    Ok(SelfAttention { norms: HeadNorms::Each(trunk.norm), ..SelfAttention::read(config, trunk)? })
}

pub(super) fn read_3(config: &Config) -> Result<Architecture> {
    let config = &with_defaults(config).or(json!({"head_dim": 128}));
    let trunk = Trunk::read(config)?;
    let attention = normed_attention(config, &trunk)?;
    dense_model(config, trunk, attention)
}

pub(super) fn read_3_mixture(config: &Config) -> Result<Architecture> {
    let config =
        &with_defaults(&config.or(json!({"num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8})));
    let trunk = Trunk::read(config)?;
    let norm = trunk.norm;
    let attention = normed_attention(config, &trunk)?.sliding(Kind::Sliding, used_window(config)?);
    let router = Router { norm_eps: config.get_or("norm_topk_prob", false)?.then_some(0.0), ..Router::read(config)? };
    let experts = Experts { router, each: FeedForward::read(config, &trunk, "moe_intermediate_size")? };
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    let step = config.size_or("decoder_sparse_step", 1)?;
    let dense_layers = config.list::<usize>("mlp_only_layers")?;
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let has_experts = (index + 1).is_multiple_of(step) && !dense_layers.contains(&index);
        layer(Kind::Full.name_with(has_experts), move |p, x, state| {
            let feed_forward = |x| if has_experts { experts.of(p.at("mlp"), x) } else { mlp.of(p.at("mlp"), x) };
            pre_normed(p, x, norm, |x| attention.of(p.at("self_attn"), x, state), feed_forward)
        })
    })
}

pub(super) fn read_3_5(config: &Config) -> Result<Architecture> {
    hybrid(config, |trunk| Ok((FeedForward::read(config, trunk, "intermediate_size")?, None)))
}

/// Beside the experts stands a block that every token takes some of.
pub(super) fn read_3_5_mixture(config: &Config) -> Result<Architecture> {
    config.ignore(&["intermediate_size", "norm_topk_prob"]);
    hybrid(config, |trunk| {
        let each = FeedForward::read(config, trunk, "moe_intermediate_size")?;
        let router = Router::read(&config.or(json!({"num_experts": 256, "num_experts_per_tok": 8})))?;
        Ok((FeedForward::read(config, trunk, "shared_expert_intermediate_size")?, Some(Experts { router, each })))
    })
}

fn hybrid(config: &Config, blocks: impl Fn(&Trunk) -> Result<(FeedForward, Option<Experts>)>) -> Result<Architecture> {
    let config = &config.or(json!({"max_position_embeddings": 32_768, "head_dim": 256, "partial_rotary_factor": 0.25}));
    config.ignore(&["mlp_only_layers", "mamba_ssm_dtype", "mtp_num_hidden_layers", "mtp_use_dedicated_embeddings"]);
    config.only("attn_output_gate", true)?;
    let mut trunk = Trunk::read(config)?;
    trunk.norm.is_centred = true;
    let norm = trunk.norm;
    let (mlp, experts) = blocks(&trunk)?;
    let rope = rotary::section(config)?.unwrap_or_default();
    // Text has the same position along all three axes of a picture.
    rope.ignore(&["mrope_section", "mrope_interleaved"]);
    let rotary = Some(Rotary::of_section(config, &rope, trunk.context)?);
    let attention =
        SelfAttention { norms: HeadNorms::Each(norm), rotary, ..SelfAttention::read_unturned(config, &trunk)? };
    let delta = DeltaNet::read(config, norm.eps)?;
    let interval = config.size_or("full_attention_interval", 4)?;
    let kinds = kinds(config, Kind::Recurrent, |index| (index + 1).is_multiple_of(interval))?;
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let kind = kinds[index];
        layer(kind.name(), move |p, x, state| {
            let mix = |x| match kind {
                Kind::Recurrent => {
                    let p = p.at("linear_attn");
                    delta.of(p, x, dense(p.at("in_proj_qkv"), x, delta.widths().iter().sum(), false), state)
                }
                _ => gated_attention(&attention, p.at("self_attn"), x, state),
            };
            pre_normed(p, x, norm, mix, |x| {
                let p = p.at("mlp");
                let Some(experts) = experts else { return mlp.of(p, x) };
                let share = dense(p.at("shared_expert_gate"), x, 1, false).sigmoid();
                experts.of(p, x) + share * mlp.of(p.at("shared_expert"), x)
            })
        })
    })
}

/// Each head's query is followed by its gate.
fn gated_attention<'g>(attention: &SelfAttention, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
    let SelfAttention { heads, key_heads, head_width, .. } = *attention;
    let both = by_head(attention.input(p.at("q_proj"), x, 2 * heads), heads);
    let [q, gate] = both.split_n(-1).map(|half| half.reshape((x.dim(0), x.dim(1), heads * head_width)));
    let [k, v] = ["k_proj", "v_proj"].map(|name| attention.input(p.at(name), x, key_heads));
    attention.output(p, attention.mix(p, [q, k, v], state) * gate.sigmoid())
}
