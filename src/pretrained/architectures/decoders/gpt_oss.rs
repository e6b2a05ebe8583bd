//! gpt-oss: biases everywhere, a sink in each head, a window in every other layer, and experts with a clamped gate,
//! which are published in four bits.

use std::sync::Arc;

use serde_json::json;

use super::parts::{Experts, FeedForward, Kind, Router, SelfAttention, kinds, pre_normed, window};
use super::reshaping::{sizes, some_rows, transposed};
use super::transformer::{Trunk, layer};
use crate::blocks::formats::mxfp4;
use crate::error::{Result, bail};
use crate::pretrained::architectures::{Architecture, Config, dense};
use crate::weights::Stored;
use crate::{DType, Tensor, Type, Weights};

pub(super) fn read(config: &Config) -> Result<Architecture> {
    let config = &config.or(json!({
        "max_position_embeddings": 131_072, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
        "rms_norm_eps": 1e-5, "attention_bias": true, "mlp_bias": true, "num_experts_per_tok": 4, "rope_theta": 150_000,
        "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096},
    }));
    config.ignore(&["experts_per_token", "initial_context_length"]);
    let trunk = Trunk { arrange: Box::new(arrange), ..Trunk::read(config)? };
    let norm = trunk.norm;
    let attention = SelfAttention { has_sinks: true, ..SelfAttention::read(config, &trunk)? };
    let experts =
        Experts { router: Router::read(config)?, each: FeedForward::read(config, &trunk, "intermediate_size")? };
    let sharpness: f64 = config.get_or("swiglu_alpha", 1.702)?;
    let limit: f64 = config.get_or("swiglu_limit", 7.0)?;
    let kinds = kinds(config, Kind::Sliding, |index| index % 2 == 1)?;
    let window = window(config)?;
    trunk.with_layers(|index| {
        let attention = attention.sliding(kinds[index], window);
        layer(kinds[index].name(), move |p, x, state| {
            let feed_forward = |x| {
                let routes = experts.router.choose(dense(p.at("mlp.router"), x, experts.router.experts, true), None);
                experts.with(p.at("mlp.experts"), x, routes, |project| {
                    let gate = project("gate_proj").minimum(limit);
                    let up = project("up_proj").minimum(limit).maximum(-limit);
                    gate * (gate * sharpness).sigmoid() * (up + 1.0)
                })
            };
            pre_normed(p, x, norm, |x| attention.of(p.at("self_attn"), x, state), feed_forward)
        })
    })
}

/// Gates alternate with the other outputs. Matrices are stored transposed, or else as blocks and their scales.
fn arrange(mut weights: Weights) -> Result<Weights> {
    let stems = weights.names().filter_map(|name| name.strip_suffix("_bias")).filter(|stem| stem.contains(".experts."));
    for stem in Vec::from_iter(stems.map(str::to_owned)) {
        let [bias, matrices, codes, scales] =
            ["_bias", "", "_blocks", "_scales"].map(|end| weights.remove_stored(&format!("{stem}{end}")));
        let (stack, format) = match (matrices, codes.zip(scales)) {
            (Some(matrices), _) => (transposed(&matrices)?, None),
            (None, Some((codes, scales))) => (as_blocks(&stem, codes, scales)?, Some(&mxfp4::FORMAT)),
            _ => bail!(Weights, "the weights have no tensor `{stem}`"),
        };
        let parts = match stem.strip_suffix("gate_up_proj") {
            Some(prefix) => vec![(format!("{prefix}gate_proj"), 0, 2), (format!("{prefix}up_proj"), 1, 2)],
            None => vec![(stem.clone(), 0, 1)],
        };
        for (name, first, step) in parts {
            let own = |all: &Stored| match sizes(all)?[..] {
                [_, rows, ..] => some_rows(all, first, step, rows / step),
                _ => bail!(Weights, "`{stem}` has no rows for each expert"),
            };
            if let Some(bias) = &bias {
                weights.insert_stored(format!("{name}.bias"), own(bias)?);
            }
            match format {
                Some(format) => weights.insert_blocks(&format!("{name}.weight"), format, own(&stack)?)?,
                None => weights.insert_stored(format!("{name}.weight"), own(&stack)?),
            }
        }
    }
    Ok(weights)
}

/// A checkpoint has neighbouring codes in one byte and the scales apart. A block has its scale first, and then codes
/// that are 16 apart in each byte.
fn as_blocks(name: &str, codes: Stored, scales: Stored) -> Result<Stored> {
    let ty = scales.ty()?;
    let size = mxfp4::FORMAT.bytes;
    let [experts, rows, blocks] = sizes(&scales)?[..] else { bail!(Weights, "the scales of `{name}` are {ty}") };
    let wanted = Type::new(DType::U8, [experts, rows, blocks, size - 1]);
    if ty.dtype() != DType::U8 || codes.ty()? != wanted {
        bail!(Weights, "the blocks of `{name}` are {} with scales of {ty}, which is not MXFP4", codes.ty()?);
    }
    let shape = [experts, rows, blocks * size];
    let load = move || {
        let (codes, scales) = (codes.get()?, scales.get()?);
        Tensor::filled_by(DType::U8, shape.to_vec(), |bytes| {
            let parts = codes.as_bytes().chunks_exact(size - 1).zip(scales.as_bytes());
            for (block, (codes, &scale)) in bytes.chunks_exact_mut(size).zip(parts) {
                let code = |index: usize| codes[index / 2] >> (index % 2 * 4) & 15;
                block[0] = scale;
                (0..size - 1).for_each(|index| block[1 + index] = code(index) | code(index + 16) << 4);
            }
            Ok(())
        })
    };
    Ok(Stored::Lazy(Type::new(DType::U8, shape), Arc::new(load)))
}
