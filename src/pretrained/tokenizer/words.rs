//! Which tokens make up which words of a text.

use std::ops::Range;

use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::{Tokenizer, failed, guarded};
use crate::Result;

/// All of a text's tokens, and the words that they spell.
pub(crate) struct Words {
    /// The special tokens that the model expects before a text.
    pub(crate) opening: Vec<u32>,
    pub(crate) ids: Vec<u32>,
    pub(crate) closing: Vec<u32>,
    /// In order, and without overlap.
    pub(crate) words: Vec<Word>,
}

pub(crate) struct Word {
    /// Among the text's own tokens.
    pub(crate) first_token: usize,
    pub(crate) bytes: Range<usize>,
}

impl Tokenizer {
    /// Words end at spaces, punctuation and Chinese characters, as BERT's do, whatever the tokenizer: SentencePiece
    /// alone would make a comma part of the name before it.
    pub(in crate::pretrained) fn words(&self, text: &str) -> Result<Words> {
        let encoding = guarded(|| self.inner.encode(text, true).map_err(failed))?;
        let all = encoding.get_ids();
        let is_added = encoding.get_special_tokens_mask();
        let start = is_added.iter().take_while(|&&is_added| is_added == 1).count();
        let end = all.len() - is_added[start..].iter().rev().take_while(|&&is_added| is_added == 1).count();
        let offsets = &encoding.get_offsets()[start..end];
        let pieces = &encoding.get_word_ids()[start..end];

        let word_starts = word_starts(text)?;
        let starts_up_to = |byte: usize| word_starts.partition_point(|&start| start <= byte);
        let mut words: Vec<Word> = Vec::new();
        let mut follows_blank = false;
        for (token, &offsets) in offsets.iter().enumerate() {
            let bytes = without_spaces(text, offsets);
            // A word may open with a token that is only its space, and that token was trained to carry its label.
            let first_token = if follows_blank && pieces[token - 1] == pieces[token] { token - 1 } else { token };
            follows_blank = bytes.is_empty();
            match words.last_mut() {
                _ if bytes.is_empty() => {}
                Some(word) if starts_up_to(bytes.start) <= starts_up_to(word.bytes.end - 1) => {
                    word.bytes.end = word.bytes.end.max(bytes.end);
                }
                _ => words.push(Word { first_token, bytes }),
            }
        }
        Ok(Words { opening: all[..start].into(), ids: all[start..end].into(), closing: all[end..].into(), words })
    }
}

/// The first byte of each word.
fn word_starts(text: &str) -> Result<Vec<usize>> {
    let spaces_chinese = BertNormalizer::new(false, true, Some(false), false);
    let mut words = PreTokenizedString::from(text);
    words.normalize(|text| spaces_chinese.normalize(text)).map_err(failed)?;
    BertPreTokenizer.pre_tokenize(&mut words).map_err(failed)?;
    Ok(words
        .get_splits(OffsetReferential::Original, OffsetType::Byte)
        .iter()
        .map(|(_, (start, _), _)| *start)
        .collect())
}

/// A token's bytes as whole characters, less the white space around them.
fn without_spaces(text: &str, (start, end): (usize, usize)) -> Range<usize> {
    let end = text.ceil_char_boundary(end);
    let spelling = text[text.floor_char_boundary(start).min(end)..end].trim_start();
    let start = end - spelling.len();
    start..start + spelling.trim_end().len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sentencepiece_words_end_at_punctuation_and_open_with_their_space() {
        let pieces = ["<unk>", "▁", "▁In", "Mü", "nchen", ",", "東", "京"].map(|piece| json!([piece, -1.0]));
        let file = json!({
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
            "model": {"type": "Unigram", "unk_id": 0, "vocab": pieces},
        });
        let text = "In  München, 東京";
        let cut = Tokenizer::from_json(&file.to_string()).unwrap().words(text).unwrap();
        assert_eq!(cut.ids, [2, 1, 1, 3, 4, 5, 1, 6, 7]);
        let words = Vec::from_iter(cut.words.into_iter().map(|word| (word.first_token, &text[word.bytes])));
        assert_eq!(words, [(0, "In"), (2, "München"), (5, ","), (6, "東"), (8, "京")]);
    }
}
