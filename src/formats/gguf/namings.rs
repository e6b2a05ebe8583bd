//! The names of each architecture's tensors.

use super::layout::Layout::{self, Decay, Filters, Heads, Lower, Matrix, PlusOne, Same, Transposed, Upper, Vector};

/// The file's name for a module or a tensor, Transformers' name, and the layout of its weight.
pub(super) type Modules = &'static [(&'static str, &'static str, Layout)];

/// The first table that has a name decides.
#[derive(Clone, Copy)]
pub(super) struct Naming {
    pub outer: &'static [Modules],
    /// What comes before a layer's number.
    pub layers: &'static str,
    pub layer: &'static [Modules],
}

const OUTER: Modules =
    &[("token_embd", "model.embed_tokens", Same), ("output_norm", "model.norm", Same), ("output", "lm_head", Same)];
const CENTRED_OUTER: Modules = &[("output_norm", "model.norm", PlusOne)];

const LAYER: Modules = &[
    ("attn_norm", "input_layernorm", Same),
    ("attn_q", "self_attn.q_proj", Same),
    ("attn_k", "self_attn.k_proj", Same),
    ("attn_v", "self_attn.v_proj", Same),
    ("attn_q_norm", "self_attn.q_norm", Same),
    ("attn_k_norm", "self_attn.k_norm", Same),
    ("attn_output", "self_attn.o_proj", Same),
    ("ffn_norm", "post_attention_layernorm", Same),
    ("post_attention_norm", "post_attention_layernorm", Same),
    ("post_ffw_norm", "post_feedforward_layernorm", Same),
    ("ffn_gate", "mlp.gate_proj", Same),
    ("ffn_up", "mlp.up_proj", Same),
    ("ffn_down", "mlp.down_proj", Same),
    ("ffn_gate_inp", "mlp.gate", Same),
];

const INTERLEAVED: Modules = &[
    ("attn_q", "self_attn.q_proj", Heads("attention.head_count")),
    ("attn_k", "self_attn.k_proj", Heads("attention.head_count_kv")),
];

macro_rules! experts {
    ($module:literal) => {
        &[
            ("ffn_gate_exps", concat!($module, ".gate_proj"), Same),
            ("ffn_up_exps", concat!($module, ".up_proj"), Same),
            ("ffn_down_exps", concat!($module, ".down_proj"), Same),
            ("ffn_gate_up_exps", concat!($module, ".gate_proj"), Upper(None)),
            ("ffn_gate_up_exps", concat!($module, ".up_proj"), Lower(None)),
        ]
    };
}

macro_rules! shared_block {
    ($module:literal) => {
        &[
            ("ffn_gate_shexp", concat!($module, ".gate_proj"), Same),
            ("ffn_up_shexp", concat!($module, ".up_proj"), Same),
            ("ffn_down_shexp", concat!($module, ".down_proj"), Same),
        ]
    };
}

macro_rules! state_space {
    ($module:literal) => {
        &[
            ("ssm_a", concat!($module, ".A_log"), Decay),
            ("ssm_conv1d", concat!($module, ".conv1d"), Filters),
            ("ssm_d", concat!($module, ".D"), Vector),
            ("ssm_dt.bias", concat!($module, ".dt_bias"), Same),
            ("ssm_in", concat!($module, ".in_proj"), Same),
            ("ssm_norm", concat!($module, ".norm"), Vector),
            ("ssm_out", concat!($module, ".out_proj"), Same),
        ]
    };
}

const PLAIN: Naming = Naming { outer: &[OUTER], layers: "model.layers", layer: &[LAYER, experts!("mlp.experts")] };

const MIXTRAL: Modules = &[("ffn_gate_inp", "block_sparse_moe.gate", Same)];
const LLAMA: Naming = Naming { layer: &[INTERLEAVED, MIXTRAL, LAYER, experts!("block_sparse_moe.experts")], ..PLAIN };

const GRANITE: Naming = Naming {
    layer: &[
        &[("ffn_gate_inp", "block_sparse_moe.router.layer", Same)],
        INTERLEAVED,
        LAYER,
        experts!("block_sparse_moe.experts"),
        shared_block!("mlp"),
        state_space!("mamba"),
    ],
    ..PLAIN
};

const PHI: Naming = Naming {
    layer: &[&[("attn_qkv", "self_attn.qkv_proj", Same), ("ffn_up", "mlp.gate_up_proj", Same)], LAYER],
    ..PLAIN
};

const CENTRED: Modules = &[
    ("attn_norm", "input_layernorm", PlusOne),
    ("attn_q_norm", "self_attn.q_norm", PlusOne),
    ("attn_k_norm", "self_attn.k_norm", PlusOne),
    ("post_attention_norm", "post_attention_layernorm", PlusOne),
    ("ffn_norm", "pre_feedforward_layernorm", PlusOne),
    ("post_ffw_norm", "post_feedforward_layernorm", PlusOne),
];

const GEMMA: Naming = Naming { outer: &[CENTRED_OUTER, OUTER], layer: &[CENTRED, LAYER], ..PLAIN };

const GEMMA4: Naming = Naming {
    outer: &[
        OUTER,
        &[
            ("per_layer_token_embd", "model.embed_tokens_per_layer", Same),
            ("per_layer_model_proj", "model.per_layer_model_projection", Same),
            ("per_layer_proj_norm", "model.per_layer_projection_norm", Same),
        ],
    ],
    layer: &[
        &[
            ("ffn_norm", "pre_feedforward_layernorm", Same),
            ("inp_gate", "per_layer_input_gate", Same),
            ("proj", "per_layer_projection", Same),
            ("post_norm", "post_per_layer_input_norm", Same),
            ("layer_output_scale.weight", "layer_scalar", Same),
            ("ffn_gate_inp.weight", "router.proj.weight", Same),
            ("ffn_gate_inp.scale", "router.scale", Same),
            ("ffn_down_exps.scale", "router.per_expert_scale", Same),
            ("pre_ffw_norm_2", "pre_feedforward_layernorm_2", Same),
            ("post_ffw_norm_1", "post_feedforward_layernorm_1", Same),
            ("post_ffw_norm_2", "post_feedforward_layernorm_2", Same),
        ],
        LAYER,
        experts!("experts"),
    ],
    ..PLAIN
};

const GPT_OSS: Naming = Naming {
    layer: &[
        &[("attn_sinks.weight", "self_attn.sinks", Same), ("ffn_gate_inp", "mlp.router", Same)],
        LAYER,
        experts!("mlp.experts"),
    ],
    ..PLAIN
};

const DEEPSEEK: Naming = Naming {
    layer: &[
        &[
            ("attn_q_a", "self_attn.q_a_proj", Same),
            ("attn_q_a_norm", "self_attn.q_a_layernorm", Same),
            ("attn_q_b", "self_attn.q_b_proj", Same),
            ("attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa", Same),
            ("attn_kv_a_norm", "self_attn.kv_a_layernorm", Same),
            ("attn_k_b", "self_attn.k_b_proj", Same),
            ("attn_v_b", "self_attn.v_b_proj", Same),
            ("exp_probs_b.bias", "mlp.gate.e_score_correction_bias", Same),
        ],
        LAYER,
        experts!("mlp.experts"),
        shared_block!("mlp.shared_experts"),
    ],
    ..PLAIN
};

const QWEN3_5: Naming = Naming {
    layer: &[
        &[
            ("attn_qkv", "linear_attn.in_proj_qkv", Same),
            ("attn_gate", "linear_attn.in_proj_z", Same),
            ("attn_qkv_gate", "linear_attn.in_proj_qkv", Upper(Some("ssm.inner_size"))),
            ("attn_qkv_gate", "linear_attn.in_proj_z", Lower(Some("ssm.inner_size"))),
            ("ssm_beta", "linear_attn.in_proj_b", Same),
            ("ssm_alpha", "linear_attn.in_proj_a", Same),
            ("ssm_beta_alpha", "linear_attn.in_proj_b", Upper(None)),
            ("ssm_beta_alpha", "linear_attn.in_proj_a", Lower(None)),
            ("ffn_gate_inp_shexp", "mlp.shared_expert_gate", Matrix),
        ],
        CENTRED,
        LAYER,
        experts!("mlp.experts"),
        shared_block!("mlp.shared_expert"),
        state_space!("linear_attn"),
    ],
    ..GEMMA
};

const LFM2: Naming = Naming {
    outer: &[&[("token_embd_norm", "model.embedding_norm", Same)], OUTER],
    layer: &[
        &[
            ("attn_norm", "operator_norm", Same),
            ("attn_q_norm", "self_attn.q_layernorm", Same),
            ("attn_k_norm", "self_attn.k_layernorm", Same),
            ("attn_output", "self_attn.out_proj", Same),
            ("shortconv.conv", "conv.conv", Filters),
            ("shortconv.in_proj", "conv.in_proj", Same),
            ("shortconv.out_proj", "conv.out_proj", Same),
            ("ffn_norm", "ffn_norm", Same),
            ("ffn_gate", "feed_forward.w1", Same),
            ("ffn_up", "feed_forward.w3", Same),
            ("ffn_down", "feed_forward.w2", Same),
            ("ffn_gate_inp", "feed_forward.gate", Same),
            ("exp_probs_b.bias", "feed_forward.expert_bias", Same),
        ],
        LAYER,
        experts!("feed_forward.experts"),
    ],
    ..PLAIN
};

/// Its queries and keys may be interleaved, alike, which changes nothing where nothing turns.
const NEMOTRON: Naming = Naming {
    outer: &[&[("token_embd", "backbone.embeddings", Same), ("output_norm", "backbone.norm_f", Same)], OUTER],
    layers: "backbone.layers",
    layer: &[
        &[
            ("attn_norm", "norm", Same),
            ("attn_q", "mixer.q_proj", Same),
            ("attn_k", "mixer.k_proj", Same),
            ("attn_v", "mixer.v_proj", Same),
            ("attn_output", "mixer.o_proj", Same),
            ("ffn_up", "mixer.up_proj", Same),
            ("ffn_down", "mixer.down_proj", Same),
            ("ffn_gate_inp", "mixer.gate", Same),
            ("ffn_latent_down", "mixer.fc1_latent_proj", Same),
            ("ffn_latent_up", "mixer.fc2_latent_proj", Same),
            ("exp_probs_b.bias", "mixer.gate.e_score_correction_bias", Same),
        ],
        experts!("mixer.experts"),
        shared_block!("mixer.shared_experts"),
        state_space!("mixer"),
    ],
};

const GPT2: Naming = Naming {
    outer: &[&[
        ("token_embd", "wte", Same),
        ("position_embd", "wpe", Same),
        ("output_norm", "ln_f", Same),
        ("output", "lm_head", Same),
    ]],
    layers: "h",
    layer: &[&[
        ("attn_norm", "ln_1", Same),
        ("attn_qkv", "attn.c_attn", Transposed),
        ("attn_output", "attn.c_proj", Transposed),
        ("ffn_norm", "ln_2", Same),
        ("ffn_up", "mlp.c_fc", Transposed),
        ("ffn_down", "mlp.c_proj", Transposed),
    ]],
};

const BERT: Naming = Naming {
    outer: &[&[
        ("token_embd", "embeddings.word_embeddings", Same),
        ("token_types", "embeddings.token_type_embeddings", Matrix),
        ("position_embd", "embeddings.position_embeddings", Same),
        ("token_embd_norm", "embeddings.LayerNorm", Same),
        ("cls", "pooler.dense", Same),
        ("cls.output", "classifier", Matrix),
    ]],
    layers: "encoder.layer",
    layer: &[&[
        ("attn_q", "attention.self.query", Same),
        ("attn_k", "attention.self.key", Same),
        ("attn_v", "attention.self.value", Same),
        ("attn_output", "attention.output.dense", Same),
        ("attn_output_norm", "attention.output.LayerNorm", Same),
        ("ffn_up", "intermediate.dense", Same),
        ("ffn_down", "output.dense", Same),
        ("layer_output_norm", "output.LayerNorm", Same),
    ]],
};

/// By `general.architecture`.
pub(super) const NAMINGS: &[(&[&str], Naming)] = &[
    (&["bert"], BERT),
    (&["deepseek2"], DEEPSEEK),
    (&["gemma2", "gemma3"], GEMMA),
    (&["gemma4"], GEMMA4),
    (&["gpt-oss"], GPT_OSS),
    (&["gpt2"], GPT2),
    (&["granite", "granitehybrid", "granitemoe"], GRANITE),
    (&["lfm2", "lfm2moe"], LFM2),
    (&["llama", "mistral3", "smollm3"], LLAMA),
    (&["nemotron_h", "nemotron_h_moe"], NEMOTRON),
    (&["olmo2", "qwen2", "qwen3", "qwen3moe"], PLAIN),
    (&["phi3"], PHI),
    (&["qwen35", "qwen35moe"], QWEN3_5),
];
