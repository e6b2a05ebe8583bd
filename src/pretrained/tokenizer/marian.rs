//! Marian's tokenizer. `source.spm` only cuts a text into pieces; `vocab.json` numbers them, and those of the target.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::failed;
use super::parts::part;
use super::sentencepiece::{self, Pieces};
use crate::error::{Result, error};
use crate::formats::read_json;
use crate::hub::Files;
use crate::pretrained::config::Config;

/// The side that reads the source language.
#[derive(Clone)]
pub(super) struct SourceSide {
    cutter: tokenizers::Tokenizer,
    ids: HashMap<String, u32>,
    unknown: u32,
    end: u32,
}

/// The side that spells the target language. Joining pieces needs nothing of `target.spm`.
pub(super) fn target_side(files: &Files, config: &Config) -> Result<tokenizers::Tokenizer> {
    let name = if config.get_or("separate_vocabs", false)? { "target_vocab.json" } else { "vocab.json" };
    let vocabulary: Value = read_json(&files.require(name)?)?;
    let mut tokenizer: tokenizers::Tokenizer =
        part(json!({"model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"}}))
            .map_err(|cause| error!(Model, "cannot use {name} of {files}: {}", cause.headline()))?;
    tokenizer.with_decoder(Some(sentencepiece::decoder()?));
    Ok(tokenizer)
}

impl SourceSide {
    pub fn read(files: &Files) -> Result<SourceSide> {
        let ids: HashMap<String, u32> = read_json(&files.require("vocab.json")?)?;
        let id = |token| ids.get(token).copied().ok_or_else(|| error!(Model, "vocab.json of {files} lacks `{token}`"));
        let cutter = Pieces::read(files, "source.spm")?.tokenizer(None, None)?;
        Ok(SourceSide { cutter, unknown: id("<unk>")?, end: id("</s>")?, ids })
    }

    /// A model for many languages is told the target by a first token such as `>>fra<<`.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let code_length = text.find("<<").filter(|_| text.starts_with(">>")).map_or(0, |start| start + 2);
        let (code, text) = text.split_at(code_length);
        let cut = self.cutter.encode(text, false).map_err(failed)?;
        let pieces =
            Some(code).filter(|code| !code.is_empty()).into_iter().chain(cut.get_tokens().iter().map(String::as_str));
        Ok(pieces.map(|piece| self.ids.get(piece).copied().unwrap_or(self.unknown)).chain([self.end]).collect())
    }
}
