//! A mixture of experts with delta nets, which has most of the layouts that a GGUF file changes.

use marline::Tensor;
use marline::pretrained::Model;
use serde_json::json;

use super::logits;
use super::writer::{File, stored};
use crate::pretrained::fixture::{Tiny, assert_close};

#[rustfmt::skip]
const RENAMED: &[(&str, &str)] = &[
    ("model.embed_tokens", "token_embd"), ("model.norm", "output_norm"), ("lm_head", "output"), ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"), ("post_attention_layernorm", "post_attention_norm"), ("self_attn.o_proj", "attn_output"),
    ("linear_attn.in_proj_qkv", "attn_qkv_gate"), ("linear_attn.in_proj_b", "ssm_beta_alpha"), ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.dt_bias", "ssm_dt.bias"), ("linear_attn.", "ssm_"), ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
    ("mlp.experts.gate_proj", "ffn_gate_up_exps"), ("mlp.experts.down_proj", "ffn_down_exps"), ("mlp.gate", "ffn_gate_inp"),
    ("mlp.shared_expert.", "ffn_"), ("self_attn.", "attn_"),
];

/// Of the four value heads, the second and third change places. They are the last runs of this length in each row.
fn tiled(mut values: Vec<f32>, row: usize, run: usize) -> Vec<f32> {
    values.chunks_mut(row).for_each(|own| own[row - 3 * run..row - run].rotate_left(run));
    values
}

#[test]
fn it_gives_its_checkpoints_logits() {
    let tiny = Tiny::new("qwen3.5-experts");
    let weights = Model::new(tiny.path()).diagram().unwrap().1;
    let values = |name: &str| {
        let all = weights.get(name).unwrap().as_slice::<f32>().unwrap().to_vec();
        let (length, part) = (all.len(), name.split_once("linear_attn.").map(|(_, part)| part.trim_end_matches(".weight")));
        match part {
            None if name.ends_with("norm.weight") => all.iter().map(|weight| weight + 1.0).collect(),
            None | Some("norm") => all,
            Some("A_log") => tiled(all.iter().map(|log| -log.exp()).collect(), 4, 1),
            Some("out_proj") => tiled(all, 32, 8),
            Some("conv1d" | "in_proj_qkv") => tiled(all, length, length / 8),
            Some(_) => tiled(all, length, length / 4),
        }
    };
    let fused = [("in_proj_qkv", "in_proj_z"), ("in_proj_b", "in_proj_a"), ("experts.gate_proj", "experts.up_proj")];
    for in_blocks in [false, true] {
        let mut file = File { metadata: serde_json::Map::new(), tensors: Vec::new() };
        let settings = json!({
            "block_count": 2, "embedding_length": 32, "attention.head_count": 4, "attention.head_count_kv": 2,
            "attention.key_length": 16, "rope.dimension_count": 4, "expert_count": 3, "expert_used_count": 2,
            "expert_feed_forward_length": 32, "expert_shared_feed_forward_length": 32, "ssm.state_size": 8,
            "ssm.group_count": 2, "ssm.time_step_rank": 4, "ssm.inner_size": 32,
        });
        file.metadata.extend(settings.as_object().unwrap().iter().map(|(key, value)| (format!("qwen35moe.{key}"), value.clone())));
        file.set(json!({"general.architecture": "qwen35moe"}));
        for name in weights.names().filter(|name| !fused.iter().any(|(_, second)| name.contains(second))) {
            let (mut shape, mut own) = (weights.get(name).unwrap().shape().to_vec(), values(name));
            if let Some((first, second)) = fused.iter().find(|(first, _)| name.contains(first)) {
                let (other, axis) = (values(&name.replace(first, second)), shape.len() - 2);
                let matrices = shape[..axis].iter().product::<usize>();
                shape[axis] += other.len() / matrices / 32;
                let pairs = own.chunks(own.len() / matrices).zip(other.chunks(other.len() / matrices));
                own = pairs.flat_map(|(upper, lower)| [upper, lower].concat()).collect();
            }
            shape.retain(|&size| size > 1);
            let renamed = RENAMED.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new));
            let renamed = renamed.replace("_proj", if name.contains("shared_expert") { "_shexp" } else { "" });
            file.tensors.push(stored(renamed, &Tensor::new(shape, own).unwrap(), in_blocks && !name.contains("conv1d")));
        }
        let path = file.write(&tiny, "a.gguf");
        assert_eq!(Model::new(&path).warnings().unwrap(), [""; 0]);
        let (count, tolerance) = if in_blocks { (259, 0.05) } else { (3 * 259, 1e-4) };
        assert_close(&logits(path)[..count], &logits(tiny.path())[..count], tolerance);
    }
}
