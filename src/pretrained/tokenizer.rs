//! A model's own tokenizer, less the padding and truncation that its file may ask for.

use tokenizers::{Encoding, PostProcessor, TruncationParams};

use crate::error::{Error, Result, ensure, error};
use crate::hub::{Files, read_json};

pub(super) struct Tokenizer(pub(super) tokenizers::Tokenizer);

/// A text, or a pair of them, as an encoder takes it.
pub(super) struct Tokens {
    pub(super) ids: Vec<u32>,
    pub(super) segments: Vec<u32>,
    pub(super) truncated: bool,
}

fn failed(cause: tokenizers::Error) -> Error {
    error!(Model, "the model's tokenizer failed: {cause}")
}

impl Tokenizer {
    pub(super) fn load(files: &Files) -> Result<Tokenizer> {
        let mut inner: tokenizers::Tokenizer = read_json(&files.require("tokenizer.json")?)?;
        inner.with_padding(None).with_truncation(None).map_err(failed)?;
        Ok(Tokenizer(inner))
    }

    /// With the tokens that the model expects around a text, if `framed`.
    pub(super) fn encode(&self, text: &str, framed: bool) -> Result<Vec<u32>> {
        Ok(self.0.encode_fast(text, framed).map_err(failed)?.get_ids().to_vec())
    }

    /// Leaves special tokens out.
    pub(super) fn decode(&self, ids: &[u32]) -> Result<String> {
        self.0.decode(ids, true).map_err(failed)
    }

    pub(super) fn special_tokens(&self) -> impl Iterator<Item = &str> {
        let added = self.0.get_added_vocabulary().get_added_tokens_decoder().values();
        added.filter(|token| token.special).map(|token| token.content.as_str())
    }

    pub(super) fn id_of(&self, token: &str) -> Option<u32> {
        self.0.token_to_id(token)
    }

    /// At most `limit` tokens, special ones included. The longer text of a pair loses its end first.
    pub(super) fn fit(&self, first: &str, second: Option<&str>, limit: usize) -> Result<Tokens> {
        let special = self.0.get_post_processor().map_or(0, |frame| frame.added_tokens(second.is_some()));
        ensure!(limit > special, Model, "the model takes {limit} tokens, which leaves no room for text");
        let room = limit - special;
        let first = self.beginning(first, if second.is_some() { usize::MAX } else { room })?;
        let second = second.map(|text| self.beginning(text, room.max(first.len()))).transpose()?;
        let truncated = first.len() + second.as_ref().map_or(0, Encoding::len) > room;
        let rule = TruncationParams { max_length: room, ..TruncationParams::default() };
        let (mut first, mut second) = tokenizers::truncate_encodings(first, second, &rule).map_err(failed)?;
        for part in std::iter::once(&mut first).chain(&mut second) {
            part.take_overflowing();
        }
        let whole = self.0.post_process(first, second, true).map_err(failed)?;
        Ok(Tokens { ids: whole.get_ids().to_vec(), segments: whole.get_type_ids().to_vec(), truncated })
    }

    /// The text's tokens, or more than `enough` of its first ones: a book costs no more than its first pages.
    fn beginning(&self, text: &str, enough: usize) -> Result<Encoding> {
        // A cut changes only the tokens of the word that it falls in, and no word has this many.
        const MARGIN: usize = 128;
        let enough = enough.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(8);
        loop {
            let end = text.ceil_char_boundary(bytes);
            let encoding = self.0.encode_fast(&text[..end], false).map_err(failed)?;
            if end == text.len() || encoding.len() > enough {
                return Ok(encoding);
            }
            bytes = end * 4;
        }
    }
}
