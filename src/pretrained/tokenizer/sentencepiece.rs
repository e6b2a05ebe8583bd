//! SentencePiece's model files, and the tokenizers that T5, XLM-RoBERTa and DeBERTa make of them.

use prost::Message;
use serde_json::{Value, json};
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::{Precompiled, Sequence};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper};

use super::failed;
use super::parts::{metaspace, part};
use crate::error::{Error, Result, ensure, error};
use crate::hub::Files;
use crate::pretrained::config::Config;

/// The fields of `sentencepiece_model.proto` that decide how a text is cut.
#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, tag = "3")]
    kind: i32,
}

const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    marks_ends_of_words: bool,
    #[prost(bool, tag = "35")]
    spells_bytes: bool,
}

const UNIGRAM: i32 = 1;

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = "2")]
    character_map: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    marks_first_word: Option<bool>,
}

/// A unigram model. A piece's place in the list is its id.
pub(super) struct Pieces {
    pieces: Vec<Piece>,
    trainer: Trainer,
    normalizer: Normalizer,
}

fn control(text: impl Into<String>) -> Piece {
    Piece { text: text.into(), score: 0.0, kind: CONTROL }
}

impl Pieces {
    pub fn read(files: &Files, name: &str) -> Result<Pieces> {
        let path = files.require(name).map_err(|error| error.note("it is needed where there is no tokenizer.json"))?;
        let bytes = std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
        let wrong =
            |cause: &dyn std::fmt::Display| error!(Format, "{name} of {files} is no SentencePiece model: {cause}");
        let File { pieces, trainer, normalizer } = File::decode(&bytes[..]).map_err(|cause| wrong(&cause))?;
        if !pieces.iter().any(|piece| piece.kind == UNKNOWN) {
            return Err(wrong(&"it has no piece for what is unknown"));
        }
        // The normalizer's settings come last, and every model has them.
        let normalizer = normalizer.ok_or_else(|| wrong(&"it is cut short"))?;
        if !is_whole(&normalizer.character_map) {
            return Err(wrong(&"its map of characters is damaged"));
        }
        let trainer = trainer.unwrap_or_default();
        ensure!(
            trainer.algorithm() == UNIGRAM && !trainer.marks_ends_of_words,
            Unsupported,
            "{name} of {files} is not a unigram model that marks the starts of words; add a tokenizer.json"
        );
        Ok(Pieces { pieces, trainer, normalizer })
    }

    /// With the sentinels that stand for missing spans, highest first.
    pub fn for_t5(mut self, config: &Config) -> Result<Pieces> {
        let sentinels = config.get_or::<u16>("extra_ids", 100)?;
        self.pieces.extend((0..sentinels).rev().map(|index| control(format!("<extra_id_{index}>"))));
        Ok(self)
    }

    /// With fairseq's four special tokens in place of SentencePiece's three, and a mask.
    pub fn for_xlm_roberta(mut self) -> Pieces {
        let special = [control("<s>"), control("<pad>"), control("</s>"), Piece { kind: UNKNOWN, ..control("<unk>") }];
        self.pieces.splice(..self.pieces.len().min(3), special);
        self.pieces.push(control("<mask>"));
        self
    }

    /// `before` changes a text ahead of the model's own normalizer, and `splitter` cuts it ahead of its pieces.
    pub fn tokenizer(self, before: Option<Value>, splitter: Option<Value>) -> Result<tokenizers::Tokenizer> {
        let scores = self.pieces.iter().map(|piece| (piece.text.clone(), f64::from(piece.score))).collect();
        let unknown = self.pieces.iter().position(|piece| piece.kind == UNKNOWN);
        let model = Unigram::from(scores, unknown, self.trainer.spells_bytes).map_err(failed)?;
        let mut tokenizer = tokenizers::Tokenizer::new(model);

        let mut normalizers: Vec<NormalizerWrapper> = before.map(part).into_iter().collect::<Result<_>>()?;
        if !self.normalizer.character_map.is_empty() {
            let map = Precompiled::from(&self.normalizer.character_map).map_err(|cause| failed(cause.into()))?;
            normalizers.push(map.into());
        }
        tokenizer.with_normalizer(Some(Sequence::new(normalizers))).map_err(failed)?;
        let words = match self.normalizer.marks_first_word() {
            true => vec![json!({"type": "WhitespaceSplit"}), metaspace("always", true)],
            false => vec![metaspace("never", true)],
        };
        let splitters = Vec::from_iter(splitter.into_iter().chain(words));
        let splitters: PreTokenizerWrapper = part(json!({"type": "Sequence", "pretokenizers": splitters}))?;
        tokenizer.with_pre_tokenizer(Some(splitters)).with_decoder(Some(decoder()?));

        let whole = self.pieces.into_iter().filter(|piece| matches!(piece.kind, UNKNOWN | CONTROL | USER_DEFINED));
        let whole = whole.map(|piece| AddedToken::from(piece.text, piece.kind != USER_DEFINED).normalized(false));
        tokenizer.add_tokens(whole.collect::<Vec<_>>()).map_err(failed)?;
        Ok(tokenizer)
    }
}

/// A map is the length of a trie, the trie in blocks of 256 words, and then its texts.
fn is_whole(map: &[u8]) -> bool {
    let fits = |(length, rest): (&[u8; 4], &[u8])| {
        let length = u32::from_le_bytes(*length) as usize;
        length > 0 && length.is_multiple_of(1024) && length <= rest.len()
    };
    map.is_empty() || map.split_first_chunk().is_some_and(fits)
}

/// Joins pieces into a text.
pub(super) fn decoder() -> Result<DecoderWrapper> {
    part(json!({"type": "Sequence", "decoders": [{"type": "ByteFallback"}, metaspace("always", true)]}))
}
