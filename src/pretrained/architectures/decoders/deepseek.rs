//! DeepSeek-V3: latent attention, and after the first layers experts in groups, beside a shared one.
//!
//! Every head's keys and values are projections of one small latent vector. Those projections are moved to the queries
//! and to what they find, so the cache holds only the latent and the part of a key that turns.

use serde_json::json;

use super::norm::Norm;
use super::parts::{Experts, FeedForward, Kind, Router, pre_normed};
use super::reshaping::{remade, sizes, some_rows, transposed};
use super::transformer::{Trunk, layer};
use crate::error::bail;
use crate::nn::split_heads;
use crate::pretrained::architectures::rotary::{self, Rotary, sharpening};
use crate::pretrained::architectures::{Architecture, Config, dense, output_of, project};
use crate::pretrained::{CausalAttention, DecoderState};
use crate::{DType, Result, Scope, Weights, Wire};

const LATENT_NORM: Norm = Norm { eps: 1e-6, is_centred: false };

#[derive(Clone)]
struct LatentAttention {
    width: usize,
    heads: usize,
    query_rank: Option<usize>,
    rank: usize,
    /// The parts of a key that stay and that turn.
    key_widths: [usize; 2],
    value_width: usize,
    has_bias: bool,
    rotary: Rotary,
    /// Whether the pairs that turn are neighbours.
    is_interleaved: bool,
    scale: f64,
}

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({
        "max_position_embeddings": 4096, "q_lora_rank": 1536, "n_routed_experts": 256, "num_experts_per_tok": 8,
        "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5,
    }));
    config.ignore(&["auto_map", "aux_loss_alpha", "seq_aux", "ep_size", "num_nextn_predict_layers"]);
    config.ignore(&["head_dim", "qk_head_dim", "num_key_value_heads"]);
    config.only("scoring_func", "sigmoid")?;
    config.only("topk_method", "noaux_tc")?;
    config.only("moe_layer_freq", 1)?;
    let mut trunk = Trunk::read(config)?;
    let attention = LatentAttention::read(config, &trunk)?;
    let LatentAttention { heads, key_widths: [key_width, _], .. } = attention;
    trunk.arrange = Box::new(move |weights| part_projections(weights, heads, key_width));
    let norm = trunk.norm;
    let mlp = FeedForward::read(config, &trunk, "intermediate_size")?;
    let each = FeedForward::read(config, &trunk, "moe_intermediate_size")?;
    let experts = Experts { router: Router::read_grouped(config)?, each };
    let shared = FeedForward { hidden: each.hidden * config.size_or("n_shared_experts", 1)?, ..each };
    let dense_layers = config.get_or("first_k_dense_replace", 3)?;
    trunk.with_layers(|index| {
        let attention = attention.clone();
        let has_experts = index >= dense_layers;
        layer(Kind::Full.name_with(has_experts), move |p, x, state| {
            let feed_forward = |x| {
                let p = p.at("mlp");
                if !has_experts {
                    return mlp.of(p, x);
                }
                let preference = p.param("gate.e_score_correction_bias", [experts.router.experts]);
                let routes = experts.router.of(p.at("gate"), x, Some(preference));
                experts.gated(p.at("experts"), x, routes) + shared.of(p.at("shared_experts"), x)
            };
            pre_normed(p, x, norm, |x| attention.of(p.at("self_attn"), x, state), feed_forward)
        })
    })
}

impl LatentAttention {
    fn read(config: &Config, trunk: &Trunk) -> Result<LatentAttention> {
        let key_widths = [config.size_or("qk_nope_head_dim", 128)?, config.size_or("qk_rope_head_dim", 64)?];
        let rope = rotary::section(config)?.unwrap_or_default();
        let sharpening = sharpening(rope.get_or("factor", 1.0)?, rope.get_or("mscale_all_dim", 0.0)?);
        Ok(LatentAttention {
            width: trunk.width,
            heads: config.size("num_attention_heads")?,
            query_rank: config.optional_size("q_lora_rank")?,
            rank: config.size_or("kv_lora_rank", 512)?,
            key_widths,
            value_width: config.size_or("v_head_dim", 128)?,
            has_bias: config.get_or("attention_bias", false)?,
            rotary: Rotary::read(config, trunk.context)?,
            is_interleaved: config.get_or("rope_interleave", true)?,
            scale: sharpening.powi(2) / ((key_widths[0] + key_widths[1]) as f64).sqrt(),
        })
    }

    fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        let heads = self.heads;
        let [fixed, turning] = self.key_widths;
        let q = match self.query_rank {
            Some(rank) => {
                let latent = LATENT_NORM.of(p.at("q_a_layernorm"), dense(p.at("q_a_proj"), x, rank, self.has_bias));
                dense(p.at("q_b_proj"), latent, heads * (fixed + turning), false)
            }
            None => dense(p.at("q_proj"), x, heads * (fixed + turning), false),
        };
        let q = split_heads(q, heads).split(-1, [fixed, turning]);
        let turn = self.rotary.turn(x, turning, state);
        let q = by_each_head(p.at("k_b_proj"), q[0], self.rank).concat(turn.of(self.paired(q[1])), -1);

        let kv = dense(p.at("kv_a_proj_with_mqa"), x, self.rank + turning, self.has_bias)
            .unsqueeze(1)
            .split(-1, [self.rank, turning]);
        let latent = LATENT_NORM.of(p.at("kv_a_layernorm"), kv[0]);
        let k = latent.concat(turn.of(self.paired(kv[1])), -1);
        let found = by_each_head(
            p.at("v_b_proj"),
            state.attend(q, k, latent, CausalAttention::default().scale(self.scale)),
            self.value_width,
        );
        output_of(p, project(p.at("o_proj"), crate::nn::merge_heads(found), self.width, self.has_bias))
    }

    /// With each pair that turns half a head apart.
    fn paired<'g>(&self, x: Wire<'g>) -> Wire<'g> {
        let [batch, heads, length, width] = x.shape_n();
        let parted = || x.reshape((batch, heads, length, width.floor_div(2), 2)).t().reshape(x.shape());
        if self.is_interleaved { parted() } else { x }
    }
}

/// Projects `[batch, heads, length, width]` by a matrix for each head.
fn by_each_head<'g>(p: Scope<'g>, x: Wire<'g>, outputs: usize) -> Wire<'g> {
    let [batch, heads, length, width] = x.shape_n();
    let choices = p.builder().arange(DType::I64, 0, heads, 1).broadcast((batch * length, heads));
    let rows = x.swap_axes(1, 2).reshape((batch * length, heads, width));
    let projected = rows.routed_matmul(p.param("weight", (heads, outputs, width)), choices);
    projected.reshape((batch, length, heads, outputs)).swap_axes(1, 2)
}

/// A checkpoint has one matrix from the latent to every head's keys and values.
fn part_projections(mut weights: Weights, heads: usize, key_width: usize) -> Result<Weights> {
    let prefixes =
        Vec::from_iter(weights.names().filter_map(|name| Some(name.strip_suffix("kv_b_proj.weight")?.to_owned())));
    for prefix in prefixes {
        let Some(both) = weights.remove_stored(&format!("{prefix}kv_b_proj.weight")) else { continue };
        let (each, rank) = match sizes(&both)?[..] {
            [rows, rank] if rows.is_multiple_of(heads) && rows / heads > key_width => (rows / heads, rank),
            _ => bail!(Weights, "`{prefix}kv_b_proj.weight` is {}, which does not fit {heads} heads", both.ty()?),
        };
        let stack = remade(&both, vec![heads, each, rank], |source, target| target.copy_from_slice(source))?;
        weights.insert_stored(format!("{prefix}k_b_proj.weight"), transposed(&some_rows(&stack, 0, 1, key_width)?)?);
        weights.insert_stored(format!("{prefix}v_b_proj.weight"), some_rows(&stack, key_width, 1, each - key_width)?);
    }
    Ok(weights)
}
