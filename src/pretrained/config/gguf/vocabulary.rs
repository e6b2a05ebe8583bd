//! What a GGUF file's metadata says of its tokens.

use serde_json::{Map, Value, json};

use super::splitting::{SPLITTINGS, Splitting};
use crate::error::{Result, ensure, error, listed};
use crate::formats::Gguf;

// Kinds of token.
pub(crate) const UNKNOWN: u64 = 2;
const CONTROL: u64 = 3;
pub(crate) const USER_DEFINED: u64 = 4;

/// Converters often leave these out of the tokens that end a text.
const END_TOKENS: &[&str] = &[
    "<|im_end|>",
    "<|endoftext|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|end|>",
    "<end_of_turn>",
    "<turn|>",
    "<|return|>",
    "<|call|>",
];

const NAMED: &[(&str, &str)] =
    &[("bos", "bos"), ("eos", "eos"), ("unknown", "unk"), ("seperator", "sep"), ("padding", "pad"), ("mask", "mask")];

/// The keys under `tokenizer.ggml`.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a>(pub &'a Gguf);

impl<'a> Keys<'a> {
    pub fn get(self, key: &str) -> &'a Value {
        self.0.metadata.get(&format!("tokenizer.ggml.{key}")).unwrap_or(&Value::Null)
    }

    pub fn list<T>(self, key: &str, item: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<T>> {
        let items = self.get(key).as_array().and_then(|items| items.iter().map(item).collect());
        items.ok_or_else(|| error!(Model, "the GGUF file has no usable `tokenizer.ggml.{key}`"))
    }

    /// Each token's text and kind.
    pub fn tokens(self) -> Result<Vec<(&'a str, u64)>> {
        let kinds = self.get("token_type");
        let kinds = (0..).map(|id: usize| kinds[id].as_u64().unwrap_or(1));
        Ok(self.list("tokens", Value::as_str)?.into_iter().zip(kinds).collect())
    }

    pub fn scores(self, count: usize) -> Result<Vec<f64>> {
        let scores = self.list("scores", |score| Some(score.as_f64().unwrap_or(f64::MIN)))?;
        ensure!(scores.len() == count, Model, "the GGUF file has {count} tokens, but {} scores", scores.len());
        Ok(scores)
    }

    /// The text and the id of the token that has this role.
    pub fn named(self, role: &str) -> Option<(String, u32)> {
        let id = self.get(&format!("{role}_token_id")).as_u64()?;
        Some((self.get("tokens")[id as usize].as_str()?.into(), id as u32))
    }

    pub fn splitting(self) -> Result<&'static Splitting> {
        let name = self.get("pre").as_str().unwrap_or("default");
        SPLITTINGS.iter().find(|known| known.names.contains(&name)).ok_or_else(|| {
            error!(Unsupported, "`tokenizer.ggml.pre` is `{name}`, and how that splits text is not known")
                .note(format!("supported: {}", listed(SPLITTINGS.iter().flat_map(|known| known.names))))
        })
    }
}

pub(super) fn end_tokens(gguf: &Gguf) -> Vec<u32> {
    let keys = Keys(gguf);
    let named = ["eos", "eot", "eom"].into_iter().filter_map(|role| Some(keys.named(role)?.1));
    let tokens = keys.tokens().unwrap_or_default();
    // Where a reply is several messages, it goes on after each but the last.
    let has_channels = tokens.contains(&("<|return|>", CONTROL));
    let ends = |&(text, kind): &(&str, u64)| {
        kind == CONTROL && END_TOKENS.contains(&text) && !(has_channels && text == "<|end|>")
    };
    named.chain((0..).zip(&tokens).filter(|(_, token)| ends(token)).map(|(id, _)| id)).collect()
}

/// What `tokenizer_config.json` would say.
pub(super) fn settings(gguf: &Gguf) -> Result<Map<String, Value>> {
    let keys = Keys(gguf);
    let model = keys.get("model").as_str().unwrap_or_default();
    let added = keys.tokens()?.into_iter().enumerate().filter(|(_, (_, kind))| (UNKNOWN..=USER_DEFINED).contains(kind));
    let added = added.map(|(id, (text, kind))| {
        (id.to_string(), json!({"content": text, "special": kind != USER_DEFINED, "normalized": false}))
    });
    let opens = model == "llama" || model == "gpt2" && keys.splitting()?.is_like_llama3;
    let class = match model {
        "llama" | "gemma4" => "LlamaTokenizer",
        "bert" => "BertTokenizer",
        _ => "PreTrainedTokenizer",
    };
    let has_segments = keys.get("token_type_count") != 1;
    let settings = [
        ("tokenizer_class", class.into()),
        ("added_tokens_decoder", Value::Object(added.collect())),
        ("add_bos_token", keys.get("add_bos_token").as_bool().unwrap_or(opens).into()),
        ("add_eos_token", keys.get("add_eos_token").clone()),
        ("add_prefix_space", keys.get("add_space_prefix").clone()),
        ("do_lower_case", keys.get("normalizer.lowercase").clone()),
        ("strip_accents", keys.get("normalizer.strip_accents").clone()),
        ("model_input_names", if has_segments { Value::Null } else { json!(["input_ids"]) }),
        ("chat_template", gguf.metadata.get("tokenizer.chat_template").cloned().into()),
    ];
    let named = NAMED.iter().filter_map(|(own, theirs)| Some((format!("{theirs}_token"), keys.named(own)?.0.into())));
    Ok(settings.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(named).collect())
}
