//! What is particular to each family of language models in a GGUF file's metadata.

use serde_json::{Value, json};

use super::settings::{Family, Settings};

/// By `general.architecture`.
pub(super) const FAMILIES: &[(&str, Family)] = &[
    ("deepseek2", ("deepseek_v3", deepseek)),
    ("gemma2", ("gemma2", |settings| gemma(settings, 46))),
    ("gemma3", ("gemma3_text", gemma3)),
    ("gemma4", ("gemma4_text", gemma4)),
    ("gpt-oss", ("gpt_oss", gpt_oss)),
    ("granite", ("granite", granite)),
    ("granitehybrid", ("granitemoehybrid", granite)),
    ("granitemoe", ("granitemoe", granite)),
    ("lfm2", ("lfm2", lfm2)),
    ("lfm2moe", ("lfm2_moe", lfm2)),
    ("llama", ("llama", llama)),
    ("mistral3", ("ministral3", ministral)),
    ("nemotron_h", ("nemotron_h", nemotron)),
    ("nemotron_h_moe", ("nemotron_h", nemotron)),
    ("olmo2", ("olmo2", olmo)),
    ("phi3", ("phi3", |_| {})),
    ("qwen2", ("qwen2", |_| {})),
    ("qwen3", ("qwen3", biases)),
    ("qwen35", ("qwen3_5_text", qwen3_5)),
    ("qwen35moe", ("qwen3_5_moe_text", qwen3_5)),
    ("qwen3moe", ("qwen3_moe", qwen3_mixture)),
    ("smollm3", ("smollm3", smol)),
];

fn biases(settings: &mut Settings) {
    settings.set("attention_bias", settings.any_has("attn_q.bias"));
    settings.set("mlp_bias", settings.any_has("ffn_up.bias"));
}

fn llama(settings: &mut Settings) {
    biases(settings);
    match (settings.number("num_local_experts"), settings.number("sliding_window")) {
        (Some(_), _) => settings.set("model_type", "mixtral"),
        (None, Some(_)) => settings.set("model_type", "mistral"),
        (None, None) => {}
    }
}

fn ministral(settings: &mut Settings) {
    settings.read_sharpening(1.0, Some(1.0));
    let growth = settings.take("attention.temperature_scale");
    settings.rope.insert("llama_4_scaling_beta".into(), growth);
}

fn smol(settings: &mut Settings) {
    if let Value::Array(turns) = settings.take("attention.rope_pattern") {
        settings.set("no_rope_layers", Vec::from_iter(turns.iter().map(|turns| u8::from(*turns == true))));
    }
}

fn qwen3_mixture(settings: &mut Settings) {
    settings.set("norm_topk_prob", true);
    settings.drop(&["expert_shared_feed_forward_length"]);
}

fn qwen3_5(settings: &mut Settings) {
    let value_width = settings.divide("ssm.inner_size", "ssm.time_step_rank");
    settings.set("linear_value_head_dim", value_width);
    settings.rename(&[
        ("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
        ("ssm.conv_kernel", "linear_conv_kernel_dim"),
        ("ssm.group_count", "linear_num_key_heads"),
        ("ssm.state_size", "linear_key_head_dim"),
        ("ssm.time_step_rank", "linear_num_value_heads"),
    ]);
    settings.set("_tiled_value_heads", true);
    settings.list_recurrent_layers();
    settings.drop(&["attention.recurrent_layers", "rope.dimension_sections"]);
}

/// The format has no key for the scale of scores. It follows the width of a head, except at this depth.
fn gemma(settings: &mut Settings, depth: u64) {
    let even = settings.number("hidden_size").zip(settings.number("num_attention_heads"));
    let even = even.and_then(|(width, heads)| width.checked_div(heads));
    let is_deep = settings.number("num_hidden_layers") == Some(depth);
    settings.set("query_pre_attn_scalar", if is_deep { even } else { settings.number("head_dim") });
    settings.list_sliding_layers();
}

fn gemma3(settings: &mut Settings) {
    gemma(settings, 62);
    settings.config.entry("sliding_window").or_insert(Value::Null);
    if settings.number("sliding_window").is_none() {
        settings.set("sliding_window_pattern", 1);
    }
}

fn gemma4(settings: &mut Settings) {
    settings.rename(&[
        ("head_dim", "global_head_dim"),
        ("attention.key_length_swa", "head_dim"),
        ("attention.shared_kv_layers", "num_kv_shared_layers"),
        ("embedding_length_per_layer_input", "hidden_size_per_layer_input"),
    ]);
    settings.drop(&["attention.value_length_swa", "rope.dimension_count_swa"]);
    settings.list_sliding_layers();
    let rows = settings.gguf.shape("per_layer_token_embd.weight").and_then(<[_]>::first).copied();
    settings.set("vocab_size_per_layer_input", rows);
    settings.set("enable_moe_block", settings.any_has("ffn_gate_inp.weight"));
    let lacks_values = |layer| settings.has(layer, "attn_k.weight") && !settings.has(layer, "attn_v.weight");
    let shares_values = settings.layers().any(lacks_values);
    settings.set("attention_k_eq_v", shares_values);
    // The first layer slides and has keys. The last does neither.
    let mut ends = |key: &str| match settings.take(key) {
        Value::Array(each) => [each.first(), each.last()].map(|end| end.cloned().unwrap_or_default()),
        one => [one.clone(), one],
    };
    let [heads, full_heads] = ends("num_key_value_heads");
    let [hidden, last_hidden] = ends("intermediate_size");
    settings.set("use_double_wide_mlp", hidden != last_hidden);
    settings.set("intermediate_size", hidden);
    settings.set("num_key_value_heads", heads);
    settings.set("num_global_key_value_heads", full_heads);
}

fn gpt_oss(settings: &mut Settings) {
    settings.rename(&[("moe_intermediate_size", "intermediate_size")]);
    settings.rope.entry("truncate").or_insert(false.into());
    settings.list_sliding_layers();
}

fn olmo(settings: &mut Settings) {
    if settings.number("sliding_window").is_some() {
        settings.set("model_type", "olmo3");
        settings.list_sliding_layers();
    }
}

fn granite(settings: &mut Settings) {
    biases(settings);
    settings.rename(&[
        ("attention.scale", "attention_multiplier"),
        ("embedding_scale", "embedding_multiplier"),
        ("expert_shared_feed_forward_length", "shared_intermediate_size"),
        ("logit_scale", "logits_scaling"),
        ("residual_scale", "residual_multiplier"),
    ]);
    settings.unlist("num_key_value_heads");
    if !settings.any_has("ssm_in.weight") && !settings.any_has("ffn_up_shexp.weight") {
        settings.drop(&["shared_intermediate_size"]);
        return settings.config.retain(|key, _| !key.starts_with("ssm."));
    }
    let expansion = settings.divide("ssm.inner_size", "hidden_size");
    settings.rename(&[
        ("ssm.conv_kernel", "mamba_d_conv"),
        ("ssm.group_count", "mamba_n_groups"),
        ("ssm.state_size", "mamba_d_state"),
        ("ssm.time_step_rank", "mamba_n_heads"),
    ]);
    settings.list_recurrent_layers();
    let has_positions = settings.take("rope.scaling.finetuned") != false;
    let own = json!({
        "model_type": "granitemoehybrid", "mamba_expand": expansion, "_parted_shared_block": true,
        "mamba_conv_bias": settings.any_has("ssm_conv1d.bias"), "mamba_proj_bias": settings.any_has("ssm_in.bias"),
        "num_local_experts": settings.number("num_local_experts").unwrap_or(0),
        "position_embedding_type": if has_positions { "rope" } else { "nope" },
    });
    settings.config.extend(own.as_object().cloned().unwrap_or_default());
    settings.config.entry("mamba_n_heads").or_insert(1.into());
}

fn deepseek(settings: &mut Settings) {
    let turning = settings.take("rope.dimension_count").as_u64();
    let fixed =
        settings.take("attention.key_length_mla").as_u64().zip(turning).and_then(|(all, some)| all.checked_sub(some));
    settings.set("qk_rope_head_dim", turning);
    settings.set("qk_nope_head_dim", fixed);
    settings.rename(&[
        ("attention.kv_lora_rank", "kv_lora_rank"),
        ("attention.q_lora_rank", "q_lora_rank"),
        ("attention.value_length_mla", "v_head_dim"),
        ("expert_shared_count", "n_shared_experts"),
        ("leading_dense_block_count", "first_k_dense_replace"),
        ("num_local_experts", "n_routed_experts"),
    ]);
    // DeepSeek-V2 has the same name, and no preference among its experts.
    settings.set("scoring_func", if settings.any_has("exp_probs_b.bias") { "sigmoid" } else { "softmax" });
    let unsaid = [
        ("q_lora_rank", Value::Null),
        ("norm_topk_prob", false.into()),
        ("routed_scaling_factor", 1.into()),
        ("n_group", 1.into()),
    ];
    for (key, value) in unsaid {
        settings.config.entry(key).or_insert(value);
    }
    settings.drop(&["partial_rotary_factor", "expert_gating_func"]);
    settings.read_sharpening(0.1, None);
}

fn lfm2(settings: &mut Settings) {
    settings.rename(&[("leading_dense_block_count", "num_dense_layers"), ("shortconv.l_cache", "conv_L_cache")]);
    settings.set("block_auto_adjust_ff_dim", settings.number("num_local_experts").is_none().then_some(false));
    settings.set("use_expert_bias", settings.any_has("exp_probs_b.bias"));
    settings.list_recurrent_layers();
    settings.drop(&["expert_gating_func"]);
}

fn nemotron(settings: &mut Settings) {
    let head_width = settings.divide("ssm.inner_size", "ssm.time_step_rank");
    settings.set("mamba_head_dim", head_width);
    settings.rename(&[
        ("expert_shared_feed_forward_length", "moe_shared_expert_intermediate_size"),
        ("num_local_experts", "n_routed_experts"),
        ("ssm.conv_kernel", "conv_kernel"),
        ("ssm.group_count", "n_groups"),
        ("ssm.state_size", "ssm_state_size"),
        ("ssm.time_step_rank", "mamba_num_heads"),
    ]);
    let kinds = [("ssm_in.weight", "mamba"), ("attn_output.weight", "attention"), ("ffn_gate_inp.weight", "moe")];
    let kind = |layer| kinds.iter().find(|(tensor, _)| settings.has(layer, tensor)).map_or("mlp", |(_, kind)| kind);
    let blocks = Vec::from_iter(settings.layers().map(kind));
    settings.set("layers_block_type", blocks);
    settings.unlist("num_key_value_heads");
    settings.unlist("intermediate_size");
    settings.drop(&["expert_shared_count", "layer_norm_eps"]);
    settings.rope.clear();
}
