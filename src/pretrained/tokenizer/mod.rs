//! A model's own tokenizer, less the padding and truncation that its file may ask for.

mod added;
mod bytes;
mod disguise;
mod family;
mod gguf;
mod load;
mod marian;
mod parts;
mod sentencepiece;
mod spacing;
mod words;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use tokenizers::normalizers::{Lowercase, Sequence};
use tokenizers::{Encoding, Model, OffsetType, PostProcessor, PreTokenizer, TruncationDirection, TruncationParams};

use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::formats::read_json;

pub(super) use disguise::Disguise;
pub(super) use words::Word;

/// Turns texts into tokens and back.
///
/// ```no_run
/// let tokenizer = marline::pretrained::Tokenizer::load("distilbert/distilgpt2")?;
/// assert_eq!(tokenizer.decode(&tokenizer.encode("A rope")?)?, "A rope");
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// What encodes in its place, for a model that reads one language and writes another.
    source_side: Option<Box<marian::SourceSide>>,
    tidies_spaces: bool,
    /// The special tokens that have names, such as `eos_token`.
    pub(super) named: BTreeMap<String, String>,
    /// Whether a text that is too long loses its start.
    cuts_left: bool,
    pub(super) pads_left: bool,
    /// Whether the model is told which text of a pair a token is from.
    has_segments: bool,
    /// Each token's, once they have been asked for.
    bytes: OnceLock<Result<Vec<Vec<u8>>>>,
    longest_token: OnceLock<usize>,
}

/// A text, or a pair of them, as an encoder takes it.
pub(super) struct Tokens {
    pub(super) ids: Vec<u32>,
    pub(super) segments: Vec<u32>,
    pub(super) truncated: bool,
}

fn failed(cause: tokenizers::Error) -> Error {
    error!(Model, "the model's tokenizer failed: {cause}")
}

/// The `tokenizers` crate checks little of a file as it loads, and panics on a flaw when it meets one.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    crate::error::guarded(ErrorKind::Model, "the model's tokenizer", work)
}

impl Tokenizer {
    /// A published model's, with all the settings in its files.
    pub fn load(model: impl Into<super::Model>) -> Result<Tokenizer> {
        Ok(Tokenizer::of_checkpoint(&model.into().open()?)?.0)
    }

    /// From a `tokenizer.json` of Hugging Face's, and nothing else.
    pub fn open(path: impl AsRef<Path>) -> Result<Tokenizer> {
        guarded(|| Tokenizer::plain(read_json(path.as_ref())?))
    }

    /// From the text of such a file.
    pub fn from_json(text: &str) -> Result<Tokenizer> {
        guarded(|| Tokenizer::plain(crate::formats::parse_json(text)?))
    }

    fn plain(mut inner: tokenizers::Tokenizer) -> Result<Tokenizer> {
        inner.with_padding(None).with_truncation(None).map_err(failed)?;
        Ok(Tokenizer {
            inner,
            source_side: None,
            tidies_spaces: false,
            named: BTreeMap::new(),
            cuts_left: false,
            pads_left: false,
            has_segments: true,
            bytes: OnceLock::new(),
            longest_token: OnceLock::new(),
        })
    }

    /// Makes every text lower case. As a normalizer, this leaves the special tokens in it alone.
    pub(super) fn lower_case(&mut self) -> Result<()> {
        let all = [Lowercase.into()].into_iter().chain(self.inner.get_normalizer().cloned());
        let normalizer = Sequence::new(all.collect());
        guarded(|| self.inner.with_normalizer(Some(normalizer)).map(drop).map_err(failed))
    }

    /// A text's tokens, with those that the model expects around it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        guarded(|| match &self.source_side {
            Some(source_side) => source_side.encode(text),
            None => Ok(self.inner.encode_fast(text, true).map_err(failed)?.get_ids().to_vec()),
        })
    }

    /// The tokens of a text in which nothing is special, with nothing added around it.
    pub(super) fn encode_as_text(&self, text: &str) -> Result<Vec<u32>> {
        let disguise = Disguise::new(self.inner.get_added_vocabulary().get_vocab().keys().map(String::as_str), &[text]);
        self.encode_disguised(&disguise.hide(text), &disguise)
    }

    /// A way to hide the special tokens that these texts spell.
    pub(super) fn disguise(&self, texts: &[&str]) -> Disguise {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder().values();
        Disguise::new(added.filter(|token| token.special).map(|token| token.content.as_str()), texts)
    }

    /// The tokens of a text in which some special ones are hidden, with nothing added around it.
    pub(super) fn encode_disguised(&self, text: &str, disguise: &Disguise) -> Result<Vec<u32>> {
        guarded(|| self.encode_revealing(text, disguise))
    }

    fn encode_revealing(&self, text: &str, disguise: &Disguise) -> Result<Vec<u32>> {
        let mut pieces = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
        let reveal = |piece: &mut tokenizers::NormalizedString| {
            piece.map(|letter| disguise.reveal(letter));
            Ok(())
        };
        pieces.normalize(reveal).map_err(failed)?;
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut pieces).map_err(failed)?;
        }
        pieces.tokenize(|piece| self.inner.get_model().tokenize(piece.get())).map_err(failed)?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None).map_err(failed)?.get_ids().to_vec())
    }

    /// The text of these tokens, without the special ones.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let text = guarded(|| self.inner.decode(ids, true).map_err(failed))?;
        Ok(if self.tidies_spaces { spacing::tidy(text) } else { text })
    }

    /// Whether the end of this decoded text may still change with the next token.
    pub(super) fn is_unsettled(&self, text: &str) -> bool {
        text.ends_with(char::REPLACEMENT_CHARACTER) || (self.tidies_spaces && spacing::is_unsettled(text))
    }

    /// The number of a token, as the vocabulary spells it.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// How many tokens there are, the special ones included.
    pub fn vocabulary_size(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// Of a token that is spelt so, if it is special.
    pub(super) fn special_id(&self, token: &str) -> Option<u32> {
        self.token_id(token).filter(|_| self.inner.get_added_vocabulary().is_special_token(token))
    }

    /// Whether the two give each of their plain tokens the same number.
    pub(super) fn has_tokens_of(&self, other: &Tokenizer) -> bool {
        self.inner.get_vocab(false) == other.inner.get_vocab(false)
    }

    /// Of the special token that has this name.
    pub(super) fn id_of(&self, name: &str) -> Option<u32> {
        self.inner.token_to_id(self.named.get(name)?)
    }

    /// At most `limit` tokens, special ones included. The longer text of a pair is cut first.
    pub(super) fn fit(&self, first: &str, second: Option<&str>, limit: usize) -> Result<Tokens> {
        let special = self.inner.get_post_processor().map_or(0, |frame| frame.added_tokens(second.is_some()));
        ensure!(limit > special, Model, "the model takes {limit} tokens, which leaves no room for text");
        let room = limit - special;
        let first = self.kept_part(first, if second.is_some() { usize::MAX } else { room })?;
        let second = second.map(|text| self.kept_part(text, room.max(first.len()))).transpose()?;
        let truncated = first.len() + second.as_ref().map_or(0, Encoding::len) > room;
        let direction = if self.cuts_left { TruncationDirection::Left } else { TruncationDirection::Right };
        let rule = TruncationParams { max_length: room, direction, ..TruncationParams::default() };
        let (mut first, mut second) = tokenizers::truncate_encodings(first, second, &rule).map_err(failed)?;
        for part in std::iter::once(&mut first).chain(&mut second) {
            part.take_overflowing();
        }
        let whole = guarded(|| self.inner.post_process(first, second, true).map_err(failed))?;
        let segments = if self.has_segments { whole.get_type_ids().to_vec() } else { vec![0; whole.len()] };
        Ok(Tokens { ids: whole.get_ids().to_vec(), segments, truncated })
    }

    /// The text's tokens, or more than `enough` from the end that is kept: a book costs no more than a few pages.
    fn kept_part(&self, text: &str, enough: usize) -> Result<Encoding> {
        // A cut changes only the tokens of the word that it falls in, and no word has this many.
        const MARGIN: usize = 128;
        let enough = enough.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(8);
        loop {
            let part = match self.cuts_left {
                true => &text[text.floor_char_boundary(text.len().saturating_sub(bytes))..],
                false => &text[..text.ceil_char_boundary(bytes)],
            };
            let encoding = guarded(|| self.inner.encode_fast(part, false).map_err(failed))?;
            if part.len() == text.len() || encoding.len() > enough {
                return Ok(encoding);
            }
            bytes = part.len() * 4;
        }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}
