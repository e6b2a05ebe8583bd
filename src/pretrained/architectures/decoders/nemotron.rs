//! Nemotron-H: each layer is one block, be it Mamba 2, attention without positions, a feed-forward block with a squared
//! ReLU and no gate, or experts of that kind.

use serde_json::json;

use super::norm::Norm;
use super::parts::{Experts, FeedForward, Mamba, Router, SelfAttention};
use super::transformer::{Trunk, TrunkNames, layer};
use crate::pretrained::architectures::{Architecture, Config, activation, dense};
use crate::{Result, Scope, Wire};

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Mamba,
    Attention,
    FeedForward,
    Experts,
}

/// In a list, and as the letters of a pattern.
const BLOCKS: &[(&[&str], Block)] = &[
    (&["linear_attention", "mamba", "M"], Block::Mamba),
    (&["full_attention", "attention", "*"], Block::Attention),
    (&["mlp", "-"], Block::FeedForward),
    (&["moe", "E"], Block::Experts),
];

/// For training, other programs' kernels, and the layers that only guess ahead.
const UNUSED: &[&str] = &[
    "auto_map",
    "chunk_size",
    "expand",
    "hidden_dropout",
    "mamba_proj_bias",
    "mamba_ssm_cache_dtype",
    "n_shared_experts",
    "moe_shared_expert_overlap",
    "mtp_hybrid_override_pattern",
    "mtp_layers_block_type",
    "num_logits_to_keep",
    "num_nextn_predict_layers",
    "rescale_prenorm_residual",
    "residual_in_fp32",
    "sliding_window",
    "time_step_floor",
    "time_step_max",
    "time_step_min",
    "use_mamba_kernels",
    "rope_theta",
    "partial_rotary_factor",
    "norm_eps",
];

pub(super) fn read(config: &Config) -> Result<Architecture> {
    config.ignore(UNUSED);
    let blocks = read_blocks(config)?;
    let config = &config.with(serde_json::Map::from_iter([("num_hidden_layers".into(), blocks.len().into())])).or(json!({
        "max_position_embeddings": 4096, "num_key_value_heads": 8, "head_dim": 128, "n_groups": 8, "n_routed_experts": 8,
        "intermediate_size": 21_504, "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688,
    }));
    let norm = Norm::new(config.get_or(config.either("layer_norm_epsilon", "rms_norm_eps"), 1e-5)?);
    let names = TrunkNames { body: "backbone", embeddings: "embeddings", last_norm: "norm_f" };
    let trunk = Trunk { norm, names, ..Trunk::read(config)? };
    let attention = SelfAttention::read_unturned(config, &trunk)?;
    let mamba = read_mamba(config, norm)?;
    let activation = activation(config, "mlp_hidden_act", "relu2")?;
    let ungated = |hidden| FeedForward::read(config, &trunk, hidden).map(|block| FeedForward { activation, ..block });
    let mlp = ungated("intermediate_size")?;
    let shared = ungated("moe_shared_expert_intermediate_size")?;
    let latent = config.optional_size("moe_latent_size")?;
    let each =
        FeedForward { width: latent.unwrap_or(trunk.width), has_bias: false, ..ungated("moe_intermediate_size")? };
    let mixture = Mixture { experts: Experts { router: Router::read_grouped(config)?, each }, shared, latent };
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let block = blocks[index];
        let name = ["recurrent_layer", "attention_layer", "feed_forward_layer", "layer_of_experts"][block as usize];
        layer(name, move |p, x, state| {
            let normed = norm.of(p.at("norm"), x);
            let p = p.at("mixer");
            x + match block {
                Block::Mamba => mamba.of(p, normed, state),
                Block::Attention => attention.of(p, normed, state),
                Block::FeedForward => mlp.ungated(p, normed),
                Block::Experts => mixture.of(p, normed),
            }
        })
    })
}

fn read_blocks(config: &Config) -> Result<Vec<Block>> {
    let key = config.either("layers_block_type", "hybrid_override_pattern");
    let words: Vec<String> = match key {
        "layers_block_type" => config.need(key)?,
        _ => config.need::<String>(key)?.chars().map(String::from).collect(),
    };
    let block =
        |word: &String| BLOCKS.iter().find(|(words, _)| words.contains(&word.as_str())).map(|&(_, block)| block);
    words.iter().map(|word| block(word).ok_or_else(|| config.unsupported(key, "mamba, attention, mlp, moe"))).collect()
}

fn read_mamba(config: &Config, norm: Norm) -> Result<Mamba> {
    let heads = config.size_or("mamba_num_heads", 128)?;
    Ok(Mamba {
        heads,
        head_width: config.size_or("mamba_head_dim", 64)?,
        groups: config.divisor(config.either("mamba_n_groups", "n_groups"), heads)?,
        state_width: config.size_or("ssm_state_size", 128)?,
        taps: config.size_or(config.either("mamba_d_conv", "conv_kernel"), 4)?,
        has_conv_bias: config.get_or(config.either("mamba_conv_bias", "use_conv_bias"), true)?,
        has_bias: config.get_or("use_bias", false)?,
        activation: activation(config, "mamba_hidden_act", "silu")?,
        step_limits: Mamba::read_step_limits(config)?,
        norm,
    })
}

#[derive(Clone, Copy)]
struct Mixture {
    experts: Experts,
    shared: FeedForward,
    /// The width that the experts work in, if it is not the model's.
    latent: Option<usize>,
}

impl Mixture {
    fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let Mixture { experts, shared, latent } = self;
        let count = self.experts.router.experts;
        let routes = experts.router.of(p.at("gate"), x, Some(p.param("gate.e_score_correction_bias", [count])));
        let narrow = latent.map_or(x, |width| dense(p.at("fc1_latent_proj"), x, width, shared.has_bias));
        let made = experts.with(p.at("experts"), narrow, routes, |project| (shared.activation)(project("up_proj")));
        let wide = latent.map_or(made, |_| dense(p.at("fc2_latent_proj"), made, shared.width, shared.has_bias));
        wide + shared.ungated(p.at("shared_experts"), x)
    }
}
