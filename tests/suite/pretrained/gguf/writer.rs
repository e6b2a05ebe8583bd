//! Writes GGUF files, as llama.cpp's converter would from a tiny checkpoint.

use std::path::PathBuf;

use marline::{Tensor, Weights, f16};
use serde_json::{Map, Value, json};

use crate::pretrained::fixture::Tiny;

#[derive(Clone)]
pub struct Stored {
    pub name: String,
    pub shape: Vec<usize>,
    pub kind: u32,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct File {
    pub metadata: Map<String, Value>,
    pub tensors: Vec<Stored>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A value's type and bytes.
fn encoded(value: &Value) -> (u32, Vec<u8>) {
    match value {
        Value::Bool(truth) => (7, vec![u8::from(*truth)]),
        Value::String(text) => (8, string(text)),
        Value::Array(items) => {
            let head = [&encoded(&items[0]).0.to_le_bytes()[..], &(items.len() as u64).to_le_bytes()].concat();
            (9, head.into_iter().chain(items.iter().flat_map(|item| encoded(item).1)).collect())
        }
        _ if value.is_u64() => (4, (value.as_u64().unwrap() as u32).to_le_bytes().into()),
        _ => (6, (value.as_f64().unwrap() as f32).to_le_bytes().into()),
    }
}

/// Q8_0 holds the tiny checkpoints' matrices exactly.
pub fn stored(name: String, tensor: &Tensor, in_blocks: bool) -> Stored {
    let (shape, values) = (tensor.shape().to_vec(), tensor.as_slice::<f32>().unwrap());
    if !in_blocks || shape.len() < 2 {
        return Stored { name, shape, kind: 0, bytes: tensor.as_bytes().into() };
    }
    let block = |run: &[f32]| {
        let codes = run.iter().map(|weight| (weight * 256.0) as i8 as u8);
        Vec::from_iter(f16::from_f32(1.0 / 256.0).to_le_bytes().into_iter().chain(codes))
    };
    Stored { name, shape, kind: 8, bytes: values.chunks(32).flat_map(block).collect() }
}

/// The matrix whose element at each row and column is this element of `tensor`.
fn rearranged(tensor: &Tensor, shape: &[usize], source: impl Fn(usize, usize) -> usize) -> Tensor {
    let values = tensor.as_slice::<f32>().unwrap();
    let width = tensor.len() / shape[0];
    let elements = (0..tensor.len()).map(|index| values[source(index / width, index % width)]);
    Tensor::new(shape, elements.collect()).unwrap()
}

#[rustfmt::skip]
const RENAMED: &[(&str, &str)] = &[
    ("model.embed_tokens", "token_embd"), ("model.norm", "output_norm"), ("lm_head", "output"), ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"), ("post_attention_layernorm", "ffn_norm"), ("self_attn.o_proj", "attn_output"),
    ("transformer.wte", "token_embd"), ("transformer.wpe", "position_embd"), ("transformer.ln_f", "output_norm"),
    ("transformer.h", "blk"), ("ln_1", "attn_norm"), ("ln_2", "ffn_norm"), ("attn.c_attn", "attn_qkv"),
    ("attn.c_proj", "attn_output"), ("mlp.c_fc", "ffn_up"), ("mlp.c_proj", "ffn_down"), ("self_attn.", "attn_"),
    ("mlp.", "ffn_"), ("_proj", ""), ("embeddings.word_embeddings", "token_embd"), ("encoder.layer", "blk"),
    ("embeddings.token_type_embeddings", "token_types"), ("embeddings.position_embeddings", "position_embd"),
    ("embeddings.LayerNorm", "token_embd_norm"), ("attention.self.query", "attn_q"), ("attention.self.key", "attn_k"),
    ("attention.self.value", "attn_v"), ("attention.output.dense", "attn_output"), ("intermediate.dense", "ffn_up"),
    ("attention.output.LayerNorm", "attn_output_norm"), ("output.dense", "ffn_down"), ("bert.", ""),
    ("output.LayerNorm", "layer_output_norm"), ("pooler.dense", "cls"), ("classifier", "cls.output"),
];

impl File {
    pub fn of(tiny: &Tiny, in_blocks: bool) -> File {
        let config = &tiny.answer::<Value>("files")["config.json"];
        let (kind, either) = (config["model_type"].as_str().unwrap(), |a, b| config.get(a).or(config.get(b)).cloned());
        let mut file = File { metadata: Map::new(), tensors: Vec::new() };
        file.set(json!({"general.architecture": kind, "tokenizer.ggml.eos_token_id": config["eos_token_id"]}));
        for (key, value) in [
            ("block_count", either("num_hidden_layers", "n_layer")),
            ("context_length", either("max_position_embeddings", "n_positions")),
            ("embedding_length", either("hidden_size", "n_embd")),
            ("feed_forward_length", either("intermediate_size", "")),
            ("attention.head_count", either("num_attention_heads", "n_head")),
            ("attention.head_count_kv", either("num_key_value_heads", "")),
            ("attention.key_length", either("head_dim", "")),
            ("attention.layer_norm_rms_epsilon", either("rms_norm_eps", "")),
            ("attention.layer_norm_epsilon", either("layer_norm_eps", "layer_norm_epsilon")),
            ("rope.freq_base", Some(config["rope_parameters"]["rope_theta"].clone())),
        ] {
            file.set(json!({format!("{kind}.{key}"): value}));
        }
        if kind != "bert" {
            file.set(
                json!({"tokenizer.ggml.add_bos_token": true, "tokenizer.ggml.bos_token_id": config["bos_token_id"]}),
            );
        }
        file.set_tokenizer(
            &serde_json::from_slice(&std::fs::read(tiny.path().join("tokenizer.json")).unwrap()).unwrap(),
        );

        let weights = Weights::open(tiny.path()).unwrap();
        for name in weights.names().filter(|name| !name.starts_with("pooler")) {
            let mut tensor = weights.get(name).unwrap();
            let (shape, rows) = (tensor.shape().to_vec(), tensor.shape()[0]);
            let width = tensor.len() / rows;
            if kind == "gpt2" && name.contains(".c_") && shape.len() == 2 {
                tensor = rearranged(&tensor, &[width, rows], |row, column| column * width + row);
            } else if kind == "llama" && (name.contains("q_proj") || name.contains("k_proj")) {
                let head = config["head_dim"].as_u64().unwrap() as usize;
                let source = |row: usize| row / head * head + row % 2 * head / 2 + row % head / 2;
                tensor = rearranged(&tensor, &shape, |row, column| source(row) * width + column);
            }
            let name = RENAMED.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new));
            file.tensors.push(stored(name, &tensor, in_blocks));
        }
        file
    }

    fn set_tokenizer(&mut self, tokenizer: &Value) {
        let is_bert = tokenizer["model"]["type"] == "WordPiece";
        let spelt = |text: &str| match text.strip_prefix("##") {
            _ if !is_bert => text.to_owned(),
            Some(piece) => piece.into(),
            None => format!("▁{text}"),
        };
        let plain = tokenizer["model"]["vocab"].as_object().unwrap().iter().map(|(text, id)| (id, (spelt(text), 1)));
        let added = tokenizer["added_tokens"].as_array().unwrap().iter();
        let added = added.map(|token| (&token["id"], (token["content"].as_str().unwrap().to_owned(), 3)));
        let by_id: std::collections::BTreeMap<_, _> =
            plain.chain(added).map(|(id, token)| (id.as_u64(), token)).collect();
        let (mut tokens, mut kinds): (Vec<String>, Vec<u8>) = by_id.into_values().unzip();
        // The format has no empty lists here, so one merge is of tokens that no text spells.
        tokens.extend(["一", "一一"].map(String::from));
        kinds.extend([1, 1]);
        self.set(json!({
            "tokenizer.ggml.model": if is_bert { "bert" } else { "gpt2" },
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": kinds,
            "tokenizer.ggml.merges": ["一 一"],
        }));
    }

    /// A null removes its key.
    pub fn set(&mut self, settings: Value) -> &mut File {
        self.metadata.extend(settings.as_object().unwrap().clone());
        self.metadata.retain(|_, value| !value.is_null());
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.metadata.len()].map(|count| (count as u64).to_le_bytes());
        let (mut header, mut data) = ([b"GGUF\x03\0\0\0", counts.as_flattened()].concat(), Vec::new());
        for (key, value) in &self.metadata {
            let (kind, bytes) = encoded(value);
            header.extend([string(key), kind.to_le_bytes().into(), bytes].concat());
        }
        for Stored { name, shape, kind, bytes } in &self.tensors {
            header.extend(string(name).into_iter().chain((shape.len() as u32).to_le_bytes()));
            header.extend(shape.iter().rev().flat_map(|&size| (size as u64).to_le_bytes()));
            data.resize(data.len().next_multiple_of(32), 0);
            header.extend(kind.to_le_bytes().into_iter().chain((data.len() as u64).to_le_bytes()));
            data.extend(bytes);
        }
        header.resize(header.len().next_multiple_of(32), 0);
        [header, data].concat()
    }

    pub fn write(&self, tiny: &Tiny, name: &str) -> PathBuf {
        tiny.folder.with(name, self.bytes())
    }

    /// In two parts, of which it gives the last.
    pub fn write_split(&self, tiny: &Tiny, stem: &str) -> PathBuf {
        let parts = self.tensors.chunks(self.tensors.len().div_ceil(2)).enumerate().map(|(index, tensors)| {
            let metadata = if index == 0 { self.metadata.clone() } else { Map::new() };
            File { metadata, tensors: tensors.into() }
                .set(json!({"split.no": index, "split.count": 2, "split.tensors.count": self.tensors.len()}))
                .write(tiny, &format!("{stem}-0000{}-of-00002.gguf", index + 1))
        });
        parts.collect::<Vec<_>>().pop().unwrap()
    }
}
