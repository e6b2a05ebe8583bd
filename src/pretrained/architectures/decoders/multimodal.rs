//! The language model inside a checkpoint that also sees or hears.

use serde_json::{Map, Value, json};

use crate::pretrained::architectures::require_head;
use crate::pretrained::config::Config;
use crate::{Result, Weights};

/// Those whose text model gives, for text alone, what the whole does. Each has its text model's usual type.
const WHOLES: &[(&str, &str)] = &[
    ("gemma3", "gemma3_text"),
    ("gemma4", "gemma4_text"),
    ("lfm2_vl", "lfm2"),
    ("mistral3", "mistral"),
    ("qwen3_5", "qwen3_5_text"),
    ("qwen3_5_moe", "qwen3_5_moe_text"),
];

/// The settings of the whole that hold for its text model, and win over that one's own.
const SHARED: &[&str] = &["bos_token_id", "eos_token_id", "quantization_config", "tie_word_embeddings"];

/// How the names of a text model's tensors start, in the whole and on its own.
const PREFIXES: &[(&str, &str)] = &[
    ("language_model.model.", "model."),
    ("model.language_model.", "model."),
    ("language_model.", ""),
    ("lm_head.", "lm_head."),
];

/// The settings of the text model, if these are of such a whole, and otherwise the same.
pub(crate) fn text_settings(config: Config) -> Result<Config> {
    let kind = config.peek("model_type").and_then(Value::as_str);
    let Some((_, usual)) = WHOLES.iter().find(|(whole, _)| Some(*whole) == kind) else { return Ok(config) };
    require_head(&config, "ForConditionalGeneration")?;
    let mut text: Map<String, Value> = config.need("text_config")?;
    text.remove("architectures");
    text.extend(SHARED.iter().filter_map(|&key| Some((key.to_owned(), config.peek(key)?.clone()))));
    Ok(config.part("text_config", text).or(json!({"model_type": usual})))
}

/// If these names are of such a whole, the way to what the text model alone calls each of its own.
pub(crate) fn text_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<fn(&str) -> Option<String>> {
    fn alone(name: &str) -> Option<String> {
        PREFIXES.iter().find_map(|(whole, own)| Some(format!("{own}{}", name.strip_prefix(whole)?)))
    }
    names.any(|name| name.starts_with("language_model.") || name.starts_with("model.language_model.")).then_some(alone)
}

/// The tensors of the text model, if these are of such a whole, and otherwise the same.
pub(super) fn text_weights(weights: Weights) -> Weights {
    let Some(alone) = text_names(weights.names()) else { return weights };
    Weights::from_stored(
        weights.stored().iter().filter_map(|(name, stored)| Some((alone(name)?, stored.clone()))).collect(),
    )
}
