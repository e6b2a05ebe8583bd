//! What Transformers calls the tensors of a GGUF file, and how it lays them out.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Same,
    /// A matrix, which the file lists as a vector if it has one row.
    Matrix,
    Transposed,
    /// The file interleaves the halves of each head, of which there are as many as this setting says.
    Heads(&'static str),
}

use Layout::{Heads, Matrix, Same, Transposed};

/// The file's name for a module, Transformers' name, and the layout of its weight.
type Modules = &'static [(&'static str, &'static str, Layout)];

struct Naming {
    outer: Modules,
    /// What comes before a layer's number.
    layers: &'static str,
    layer: Modules,
}

const LLAMA: Naming = Naming {
    outer: &[
        ("token_embd", "model.embed_tokens", Same),
        ("output_norm", "model.norm", Same),
        ("output", "lm_head", Same),
    ],
    layers: "model.layers",
    layer: &[
        ("attn_norm", "input_layernorm", Same),
        ("attn_q", "self_attn.q_proj", Heads("attention.head_count")),
        ("attn_k", "self_attn.k_proj", Heads("attention.head_count_kv")),
        ("attn_v", "self_attn.v_proj", Same),
        ("attn_q_norm", "self_attn.q_norm", Same),
        ("attn_k_norm", "self_attn.k_norm", Same),
        ("attn_output", "self_attn.o_proj", Same),
        ("ffn_norm", "post_attention_layernorm", Same),
        ("ffn_gate", "mlp.gate_proj", Same),
        ("ffn_up", "mlp.up_proj", Same),
        ("ffn_down", "mlp.down_proj", Same),
    ],
};

const GPT2: Naming = Naming {
    outer: &[
        ("token_embd", "wte", Same),
        ("position_embd", "wpe", Same),
        ("output_norm", "ln_f", Same),
        ("output", "lm_head", Same),
    ],
    layers: "h",
    layer: &[
        ("attn_norm", "ln_1", Same),
        ("attn_qkv", "attn.c_attn", Transposed),
        ("attn_output", "attn.c_proj", Transposed),
        ("ffn_norm", "ln_2", Same),
        ("ffn_up", "mlp.c_fc", Transposed),
        ("ffn_down", "mlp.c_proj", Transposed),
    ],
};

const BERT: Naming = Naming {
    outer: &[
        ("token_embd", "embeddings.word_embeddings", Same),
        ("token_types", "embeddings.token_type_embeddings", Matrix),
        ("position_embd", "embeddings.position_embeddings", Same),
        ("token_embd_norm", "embeddings.LayerNorm", Same),
        ("cls", "pooler.dense", Same),
        ("cls.output", "classifier", Matrix),
    ],
    layers: "encoder.layer",
    layer: &[
        ("attn_q", "attention.self.query", Same),
        ("attn_k", "attention.self.key", Same),
        ("attn_v", "attention.self.value", Same),
        ("attn_output", "attention.output.dense", Same),
        ("attn_output_norm", "attention.output.LayerNorm", Same),
        ("ffn_up", "intermediate.dense", Same),
        ("ffn_down", "output.dense", Same),
        ("layer_output_norm", "output.LayerNorm", Same),
    ],
};

/// By `general.architecture`, and whether it interleaves its heads.
const NAMINGS: &[(&str, &Naming, bool)] = &[
    ("bert", &BERT, false),
    ("gpt2", &GPT2, false),
    ("llama", &LLAMA, true),
    ("qwen2", &LLAMA, false),
    ("qwen3", &LLAMA, false),
];

/// `None` for a tensor or an architecture that is not known.
pub(super) fn translate(architecture: &str, name: &str) -> Option<(String, Layout)> {
    let &(_, naming, interleaves) = NAMINGS.iter().find(|(known, ..)| *known == architecture)?;
    let (module, part) = name.rsplit_once('.')?;
    let (prefix, modules, module) = match module.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
        Some((number, module)) => (format!("{}.{number}.", naming.layers), naming.layer, module),
        None => (String::new(), naming.outer, module),
    };
    let &(_, theirs, layout) = modules.iter().find(|(own, ..)| *own == module)?;
    let applies = if let Heads(_) = layout { interleaves } else { part == "weight" };
    Some((format!("{prefix}{theirs}.{part}"), if applies { layout } else { Same }))
}
