//! A language model's settings, from a GGUF file's metadata. Its tensors say which layers are of which kind.

use serde_json::{Map, Value};

use super::ROPE_DIVISORS;
use crate::error::Result;
use crate::formats::Gguf;

/// An architecture's `model_type`, and what else its settings need.
pub(super) type Family = (&'static str, fn(&mut Settings));

/// Those of any family.
const RENAMED: &[(&str, &str)] = &[
    ("expert_count", "num_local_experts"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_group_count", "n_group"),
    ("expert_group_used_count", "topk_group"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_weights_norm", "norm_topk_prob"),
    ("expert_weights_scale", "routed_scaling_factor"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
];

/// Under `rope.scaling`, and in a section of their own.
const ROPE: &[(&str, &str)] = &[
    ("attn_factor", "attention_factor"),
    ("factor", "factor"),
    ("original_context_length", "original_max_position_embeddings"),
    ("type", "rope_type"),
    ("yarn_attn_factor", "attention_factor"),
    ("yarn_beta_fast", "beta_fast"),
    ("yarn_beta_slow", "beta_slow"),
    ("yarn_truncate", "truncate"),
];

/// Tensors that are settings there.
const ROPE_LISTS: &[(&str, &str)] = &[
    (ROPE_DIVISORS, "frequency_divisors"),
    ("rope_factors_long.weight", "long_factor"),
    ("rope_factors_short.weight", "short_factor"),
];

pub(super) struct Settings<'a> {
    pub gguf: &'a Gguf,
    pub config: &'a mut Map<String, Value>,
    pub rope: Map<String, Value>,
}

pub(super) fn translate(gguf: &Gguf, config: &mut Map<String, Value>, (model_type, family): Family) -> Result<()> {
    let mut settings = Settings { gguf, config, rope: Map::new() };
    settings.config.retain(|key, value| *value != 0 || !(key.starts_with("expert_") || key == "sliding_window"));
    settings.set("model_type", model_type);
    settings.rename(RENAMED);
    settings.config.entry("num_key_value_heads").or_insert(Value::Null);
    // Layers that only guess ahead come last.
    let guessers = settings.take("nextn_predict_layers").as_u64().unwrap_or(0);
    let depth = settings.number("num_hidden_layers").map(|depth| depth.saturating_sub(guessers));
    settings.set("num_hidden_layers", depth);
    settings.read_rope()?;
    family(&mut settings);
    // The tensors' shapes are checked against the keys' length.
    settings.drop(&["rope.dimension_count", "attention.value_length", "rope.scaling.finetuned"]);
    let Settings { config, rope, .. } = settings;
    config.extend((!rope.is_empty()).then(|| ("rope_scaling".into(), rope.into())));
    Ok(())
}

impl Settings<'_> {
    pub fn number(&self, key: &str) -> Option<u64> {
        self.config.get(key)?.as_u64()
    }

    pub fn take(&mut self, key: &str) -> Value {
        self.config.remove(key).unwrap_or_default()
    }

    pub fn drop(&mut self, keys: &[&str]) {
        self.config.retain(|key, _| !keys.contains(&key.as_str()));
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.config.insert(key.into(), value.into());
    }

    pub fn rename(&mut self, names: &[(&str, &str)]) {
        for (own, theirs) in names {
            if let Some(value) = self.config.remove(*own) {
                self.set(theirs, value);
            }
        }
    }

    pub fn has(&self, layer: u64, tensor: &str) -> bool {
        self.gguf.shape(&format!("blk.{layer}.{tensor}")).is_some()
    }

    /// Up to the first that has no tensors.
    pub fn layers(&self) -> impl Iterator<Item = u64> {
        (0..self.number("num_hidden_layers").unwrap_or(0)).take_while(|&layer| self.has(layer, "attn_norm.weight"))
    }

    pub fn any_has(&self, tensor: &str) -> bool {
        self.layers().any(|layer| self.has(layer, tensor))
    }

    /// A setting that is listed by layer, with zeros for the layers that have no use for it, becomes one number.
    pub fn unlist(&mut self, key: &str) {
        if let Some(Value::Array(each)) = self.config.get(key) {
            self.set(key, each.iter().filter_map(Value::as_u64).max());
        }
    }

    /// Layers that do not attend are recurrent.
    pub fn list_recurrent_layers(&mut self) {
        let kind = |layer| if self.has(layer, "attn_output.weight") { "full_attention" } else { "linear_attention" };
        self.set("layer_types", Vec::from_iter(self.layers().map(kind)));
        self.unlist("num_key_value_heads");
    }

    pub fn list_sliding_layers(&mut self) {
        match self.take("attention.sliding_window_pattern") {
            Value::Array(slides) => {
                let kind = |slides: &Value| if *slides == true { "sliding_attention" } else { "full_attention" };
                self.set("layer_types", Vec::from_iter(slides.iter().map(kind)));
            }
            period => self.set("sliding_window_pattern", period),
        }
    }

    /// So many parts of `whole`.
    pub fn divide(&mut self, whole: &str, parts: &str) -> Option<u64> {
        self.take(whole).as_u64()?.checked_div(self.number(parts)?)
    }

    fn read_rope(&mut self) -> Result<()> {
        let number = |key: &str| self.config.get(key).and_then(Value::as_f64);
        let even = number("hidden_size").zip(number("num_attention_heads")).map(|(all, heads)| all / heads);
        let share = number("rope.dimension_count").zip(number("head_dim").or(even)).map(|(turned, head)| turned / head);
        self.config.extend(share.map(|share| ("partial_rotary_factor".into(), share.into())));

        self.rename(&[("rope.scale_linear", "rope.scaling.factor")]);
        for (own, theirs) in ROPE {
            self.rope
                .extend(self.config.remove(&format!("rope.scaling.{own}")).map(|value| (theirs.to_string(), value)));
        }
        match (self.rope.get("rope_type"), self.rope.contains_key("factor")) {
            (Some(kind), _) if kind == "none" => self.rope.clear(),
            (None, true) => _ = self.rope.insert("rope_type".into(), "linear".into()),
            _ => {}
        }
        for (tensor, key) in ROPE_LISTS.iter().filter(|(tensor, _)| self.gguf.shape(tensor).is_some()) {
            let list = self.gguf.weights()?.get(tensor)?.scalars().map(|each| each.to_f64()).collect();
            self.rope.insert(key.to_string(), list);
        }
        if let Some(original) =
            self.rope.get("original_max_position_embeddings").filter(|_| self.rope.contains_key("long_factor"))
        {
            self.set("original_max_position_embeddings", original.clone());
            self.rope.insert("rope_type".into(), "longrope".into());
        }
        Ok(())
    }

    /// The file has the strength of YaRN's sharpening, times `unit`.
    pub fn read_sharpening(&mut self, unit: f64, own: Option<f64>) {
        if let Some(all) = self.take("rope.scaling.yarn_log_multiplier").as_f64().map(|all| all / unit) {
            self.rope.extend([("mscale_all_dim".into(), all.into()), ("mscale".into(), own.unwrap_or(all).into())]);
        }
    }
}
