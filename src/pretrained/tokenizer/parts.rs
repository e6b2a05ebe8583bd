//! Parts of a tokenizer, in the form that they have in `tokenizer.json`.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokenizers::normalizers::BertNormalizer;

use super::failed;
use crate::Result;

/// A part of a tokenizer, from its form in `tokenizer.json`.
pub(super) fn part<T: DeserializeOwned>(json: Value) -> Result<T> {
    // Some parts borrow their strings, which a `Value` cannot lend.
    serde_json::from_str(&json.to_string()).map_err(|cause| failed(cause.into()))
}

/// BERT's tokenizer, from its tokens in order.
pub(super) fn word_pieces(
    tokens: impl Iterator<Item = String>,
    unknown: Option<&str>,
) -> Result<tokenizers::Tokenizer> {
    let vocabulary: Map<_, _> = tokens.zip(0..).map(|(token, id)| (token, json!(id))).collect();
    part(json!({
        "normalizer": BertNormalizer::default(),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece",
            "vocab": vocabulary,
            "unk_token": unknown.unwrap_or("[UNK]"),
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }))
}

/// Spells a text in bytes, after cutting it into words as GPT-2 does if it `splits`.
pub(super) fn byte_level(splits: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits})
}

/// Makes each match of a pattern a word.
pub(super) fn split(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

/// Writes spaces as `▁`, and cuts at them if it `splits`. The scheme says when one also opens a text.
pub(super) fn metaspace(scheme: &str, splits: bool) -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits})
}
