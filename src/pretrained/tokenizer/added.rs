//! The tokens that are matched whole, and the names, such as `eos_token`, that some of them have.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use tokenizers::AddedToken;

use super::failed;
use super::family::Family;
use crate::Result;
use crate::formats::read_json;
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;

/// In the order in which those that the vocabulary lacks get their ids.
const NAMES: [&str; 7] = ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

#[derive(Default)]
pub(super) struct Added {
    by_id: BTreeMap<u32, AddedToken>,
    /// Whether `by_id` says how each is matched, and so overrules `tokenizer.json`.
    lists_flags: bool,
    /// `None` where the model says that it has no such token.
    named: IndexMap<String, Option<AddedToken>>,
    unnamed: Vec<AddedToken>,
}

/// A token as the settings write it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token: a string, or an object with a `content`")]
enum Written {
    Text(String),
    Object {
        content: String,
        #[serde(default)]
        single_word: bool,
        #[serde(default)]
        lstrip: bool,
        #[serde(default)]
        rstrip: bool,
        normalized: Option<bool>,
        #[serde(default)]
        special: bool,
    },
}

impl Written {
    fn token(self, is_special: bool) -> AddedToken {
        match self {
            Written::Text(content) => AddedToken::from(content, is_special),
            Written::Object { content, single_word, lstrip, rstrip, normalized, special } => {
                let special = special || is_special;
                AddedToken { content, single_word, lstrip, rstrip, normalized: normalized.unwrap_or(!special), special }
            }
        }
    }
}

impl Added {
    pub(super) fn read(checkpoint: &Checkpoint, config: &Config) -> Result<Added> {
        let mut added = Added::default();
        added.read_special(config)?;
        if let Some(listed) = config.get::<BTreeMap<u32, Written>>("added_tokens_decoder")? {
            added.by_id = listed.into_iter().map(|(id, written)| (id, written.token(false))).collect();
            added.lists_flags = true;
            return Ok(added);
        }
        added.read_special(&checkpoint.optional("special_tokens_map.json")?)?;
        if let Some(path) = checkpoint.files.find("added_tokens.json")? {
            for (content, id) in read_json::<BTreeMap<String, u32>>(&path)? {
                let is_special = added.special().any(|token| token.content == content);
                added.by_id.insert(id, AddedToken::from(content, is_special));
            }
        }
        Ok(added)
    }

    fn read_special(&mut self, config: &Config) -> Result<()> {
        let is_token = |key: &&str| config.peek(key).is_some_and(|value| value.is_string() || value.is_object());
        let others = config.keys().filter(|key| key.ends_with("_token")).filter(is_token);
        for name in NAMES.into_iter().filter(|name| config.mentions(name)).chain(others) {
            self.named.insert(name.into(), config.get::<Written>(name)?.map(|written| written.token(true)));
        }
        for key in ["additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"] {
            if config.raw(key).is_some_and(Value::is_object) {
                let named = config.need::<BTreeMap<String, Written>>(key)?;
                self.named.extend(named.into_iter().map(|(name, written)| (name, Some(written.token(true)))));
            } else {
                self.unnamed.extend(config.list::<Written>(key)?.into_iter().map(|written| written.token(true)));
            }
        }
        Ok(())
    }

    fn special(&self) -> impl Iterator<Item = &AddedToken> {
        self.named.values().flatten().chain(&self.unnamed)
    }

    pub(super) fn named(&self, name: &str) -> Option<&str> {
        self.named.get(name)?.as_ref().map(|token| token.content.as_str())
    }

    /// Adds them all, and gives the named ones by name.
    pub(super) fn add_to(
        mut self,
        tokenizer: &mut tokenizers::Tokenizer,
        family: Family,
        checkpoint: &Checkpoint,
    ) -> Result<BTreeMap<String, String>> {
        let is_added = |tokenizer: &tokenizers::Tokenizer, token: &AddedToken| {
            tokenizer.get_added_vocabulary().get_vocab().contains_key(&token.content)
        };
        for &(name, content) in family.usual_tokens() {
            let is_listed = self.by_id.values().any(|token| token.content == content);
            if is_listed || tokenizer.token_to_id(content).is_some() {
                self.named.entry(name.into()).or_insert_with(|| Some(AddedToken::from(content, true)));
            }
        }
        let mut listed = Vec::new();
        for token in self.by_id.values().filter(|token| self.lists_flags || !is_added(tokenizer, token)) {
            let is_named = self.named.values().flatten().any(|named| named.content == token.content);
            listed.push(token.clone().special(token.special || is_named));
        }
        tokenizer.add_tokens(listed).map_err(failed)?;
        let special: Vec<_> = self.special().filter(|token| !is_added(tokenizer, token)).cloned().collect();
        tokenizer.add_tokens(special).map_err(failed)?;

        let moved = self.by_id.iter().find(|&(&id, token)| tokenizer.token_to_id(&token.content) != Some(id));
        if let Some((id, AddedToken { content, .. })) = moved {
            let files = &checkpoint.files;
            checkpoint.warn(format!("the added token `{content}` of {files} cannot have its listed id, {id}"));
        }
        Ok(self.named.into_iter().filter_map(|(name, token)| Some((name, token?.content))).collect())
    }
}
