//! The files of settings that a GGUF file's metadata stands for.

mod decoders;
mod settings;
pub(crate) mod splitting;
pub(crate) mod vocabulary;

use serde_json::{Map, Value, json};

use crate::error::{Result, bail, listed};
use crate::formats::Gguf;

/// An architecture's settings in the metadata, and in `config.json`.
const RENAMED: &[(&str, &str)] = &[
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_epsilon", "layer_norm_eps"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("rope.freq_base", "rope_theta"),
];

const SAMPLING: &[(&str, &str)] = &[
    ("general.sampling.temp", "temperature"),
    ("general.sampling.top_k", "top_k"),
    ("general.sampling.top_p", "top_p"),
    ("general.sampling.min_p", "min_p"),
    ("general.sampling.penalty_repeat", "repetition_penalty"),
    ("tokenizer.ggml.bos_token_id", "bos_token_id"),
    ("tokenizer.ggml.suppress_tokens", "suppress_tokens"),
];

/// The file of this name, if a checkpoint in Transformers' layout would have it.
pub(crate) fn document(gguf: &Gguf, name: &str) -> Result<Option<Value>> {
    let module =
        |class: &str, path: &str| json!({"type": format!("sentence_transformers.models.{class}"), "path": path});
    let pooling = gguf.metadata.get(&format!("{}.pooling_type", gguf.architecture())).and_then(Value::as_u64);
    let embeds = gguf.architecture() == "bert" || matches!(pooling, Some(1..=3));
    Ok(match name {
        "config.json" => Some(config(gguf)?.into()),
        "tokenizer_config.json" => Some(vocabulary::settings(gguf)?.into()),
        // GGUF does not say whether embeddings are normalised; llama.cpp's always are.
        "modules.json" if embeds => Some(json!([module("Pooling", "1_Pooling"), module("Normalize", "")])),
        "1_Pooling/config.json" if embeds => Some(json!({"pooling_mode": match pooling {
            Some(2) => "cls",
            Some(3) => "lasttoken",
            _ => "mean",
        }})),
        _ => None,
    })
}

/// Settings that are not taken up keep their own names, and so are warned of.
fn config(gguf: &Gguf) -> Result<Map<String, Value>> {
    let architecture = gguf.architecture();
    let prefix = format!("{architecture}.");
    let own = gguf.metadata.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    let renamed = |key| RENAMED.iter().find(|(own, _)| *own == key).map_or(key, |(_, theirs)| *theirs);
    let mut config: Map<String, Value> = own.map(|(key, value)| (renamed(key).into(), value.clone())).collect();
    config.remove("pooling_type");
    config.insert("model_type".into(), architecture.into());
    config.insert("vocab_size".into(), gguf.shape("token_embd.weight").and_then(<[_]>::first).copied().into());
    match architecture {
        "bert" => return bert(gguf, config),
        "gpt2" => {
            for (own, theirs) in [("intermediate_size", "n_inner"), ("layer_norm_eps", "layer_norm_epsilon")] {
                let value = config.remove(own);
                config.insert(theirs.into(), value.into());
            }
        }
        "" => bail!(Model, "the GGUF file has no `general.architecture`"),
        _ => match decoders::FAMILIES.iter().find(|(known, _)| *known == architecture) {
            Some(&(_, family)) => settings::translate(gguf, &mut config, family)?,
            None => {
                let known =
                    listed(["bert", "gpt2"].into_iter().chain(decoders::FAMILIES.iter().map(|(known, _)| *known)));
                bail!(Unsupported, "the GGUF architecture `{architecture}` is not supported; these are: {known}")
            }
        },
    }
    config.extend(
        SAMPLING.iter().filter_map(|(own, theirs)| Some((theirs.to_string(), gguf.metadata.get(*own)?.clone()))),
    );
    config.insert("do_sample".into(), config.contains_key("temperature").into());
    config.insert("eos_token_id".into(), vocabulary::end_tokens(gguf).into());
    Ok(config)
}

/// A tensor that is a setting.
const ROPE_DIVISORS: &str = "rope_freqs.weight";

fn bert(gguf: &Gguf, mut config: Map<String, Value>) -> Result<Map<String, Value>> {
    config.remove("classifier.output_labels");
    let is_causal = config.remove("attention.causal");
    config.insert("is_causal".into(), is_causal.into());
    config.insert("type_vocab_size".into(), gguf.metadata.get("tokenizer.ggml.token_type_count").cloned().into());
    match (gguf.shape("cls.weight"), gguf.shape("cls.output.weight")) {
        (None, None) => {}
        (Some(_), Some(head)) => {
            config.insert("architectures".into(), "BertForSequenceClassification".into());
            config.insert("num_labels".into(), if let [labels, _] = head { *labels } else { 1 }.into());
        }
        _ => bail!(
            Model,
            "the GGUF file has BERT's classifier without its pooler, so its scores would be wrong; use the checkpoint"
        ),
    }
    Ok(config)
}
