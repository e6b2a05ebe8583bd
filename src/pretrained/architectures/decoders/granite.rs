//! Granite is Llama with multipliers for its embeddings, scores, residuals and logits. It may have experts, and in the
//! hybrid most layers are Mamba 2, with a shared block beside any experts.

use serde_json::json;

use super::parts::{Experts, FeedForward, FeedForwardNames, Kind, Mamba, Router, SelfAttention, kinds, pre_normed};
use super::transformer::{Trunk, layer};
use crate::pretrained::architectures::{Architecture, Config, activation};
use crate::{Result, Scope, Wire};

#[derive(Clone, Copy, Default)]
struct Blocks {
    plain: Option<FeedForward>,
    experts: Option<Experts>,
    shared: Option<FeedForward>,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let trunk = Trunk::read(config)?;
    let blocks = Blocks { plain: Some(FeedForward::read(config, &trunk, "intermediate_size")?), ..Blocks::default() };
    let attention = SelfAttention::read(config, &trunk)?;
    stack(config, trunk, attention, blocks, |_| None)
}

fn read_experts(config: &Config, trunk: &Trunk) -> Result<Experts> {
    let router = Router::read(&config.or(json!({"num_local_experts": 8})))?;
    Ok(Experts { router, each: FeedForward::read(config, trunk, "intermediate_size")? })
}

pub(super) fn read_mixture(config: &Config) -> Result<Architecture> {
    let trunk = Trunk::read(config)?;
    let blocks = Blocks { experts: Some(read_experts(config, &trunk)?), ..Blocks::default() };
    let attention = SelfAttention::read(config, &trunk)?;
    stack(config, trunk, attention, blocks, |_| None)
}

pub(super) fn read_hybrid(config: &Config) -> Result<Architecture> {
    config.ignore(&["mamba_chunk_size", "mamba_d_head", "init_method", "num_experts_per_tok", "intermediate_size"]);
    config.only("normalization_function", "rmsnorm")?;
    let trunk = Trunk::read(config)?;
    let mut attention = SelfAttention::read(config, &trunk)?;
    let has_positions = config.get::<String>("position_embedding_type")?.is_some_and(|kind| kind == "rope");
    attention.rotary = attention.rotary.filter(|_| has_positions);
    let shared = FeedForward::read(config, &trunk, "shared_intermediate_size")?;
    // A GGUF file has the halves of the shared block apart.
    let is_fused = !config.get_or("_parted_shared_block", false)?;
    let blocks = Blocks {
        experts: (config.get_or("num_local_experts", 8)? > 0usize).then(|| read_experts(config, &trunk)).transpose()?,
        shared: is_fused.then_some(FeedForward {
            names: FeedForwardNames { gate: "", up: "input_linear", down: "output_linear" },
            ..shared
        }),
        plain: (!is_fused).then_some(shared),
    };
    let inner = config.size_or("mamba_expand", 2)? * trunk.width;
    let heads = config.divisor("mamba_n_heads", inner)?;
    let mamba = Mamba {
        heads,
        head_width: inner / heads,
        groups: config.or(json!({"mamba_n_groups": 1})).divisor("mamba_n_groups", heads)?,
        state_width: config.size_or("mamba_d_state", 256)?,
        taps: config.size_or("mamba_d_conv", 4)?,
        has_conv_bias: config.get_or("mamba_conv_bias", true)?,
        has_bias: config.get_or("mamba_proj_bias", false)?,
        activation: activation(config, "hidden_act", "silu")?,
        step_limits: Mamba::read_step_limits(config)?,
        norm: trunk.norm,
    };
    let kinds = kinds(config, Kind::Recurrent, |_| false)?;
    stack(config, trunk, attention, blocks, |index| (kinds[index] == Kind::Recurrent).then_some(mamba))
}

impl Blocks {
    fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let routed = self.experts.map(|experts| {
            let p = p.at("block_sparse_moe");
            experts.gated(p.at("experts"), x, experts.router.of(p.at("router.layer"), x, None))
        });
        let others =
            [self.plain.map(|mlp| mlp.of(p.at("mlp"), x)), self.shared.map(|mlp| mlp.fused(p.at("shared_mlp"), x))];
        routed.into_iter().chain(others.into_iter().flatten()).reduce(|sum, next| sum + next).unwrap_or(x)
    }
}

fn stack(
    config: &Config,
    mut trunk: Trunk,
    mut attention: SelfAttention,
    blocks: Blocks,
    mamba: impl Fn(usize) -> Option<Mamba>,
) -> Result<Architecture> {
    trunk.input_scale = config.get_or("embedding_multiplier", 1.0)?;
    trunk.head.scale = config.get_or("logits_scaling", 1f64)?.recip();
    attention.settings = attention.settings.scale(config.get_or("attention_multiplier", 1.0)?);
    let norm = trunk.norm;
    let share: f64 = config.get_or("residual_multiplier", 1.0)?;
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let mamba = mamba(index);
        layer(mamba.map_or(Kind::Full, |_| Kind::Recurrent).name(), move |p, x, state| {
            let mix = |x| match mamba {
                Some(mamba) => mamba.of(p.at("mamba"), x, state) * share,
                None => attention.of(p.at("self_attn"), x, state) * share,
            };
            pre_normed(p, x, norm, mix, |x| blocks.of(p, x) * share)
        })
    })
}
