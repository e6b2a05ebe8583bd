//! A tokenizer from a GGUF file's metadata.

use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::{Precompiled, Sequence};
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::failed;
use super::parts::{byte_level, metaspace, part, split, word_pieces};
use crate::error::{Result, bail};
use crate::formats::Gguf;
use crate::pretrained::config::gguf::vocabulary::{Keys, UNKNOWN, USER_DEFINED};

/// The tokenizer without the settings that `tokenizer_config.json` would have.
pub(super) fn assemble(gguf: &Gguf) -> Result<Tokenizer> {
    let keys = Keys(gguf);
    let tokens = keys.tokens()?;
    let unknown = keys.named("unknown");
    let mut tokenizer = match keys.get("model").as_str().unwrap_or_default() {
        "gpt2" => byte_pairs(keys, &tokens)?,
        "llama" => sentence_pieces(keys, &tokens)?,
        "gemma4" => with_byte_fallback(keys, vocabulary(&tokens), listed_merges(keys)?)?,
        "t5" => unigrams(keys, &tokens)?,
        "bert" => {
            // The file marks the pieces that start a word, and BERT those that do not.
            let spelt = |&(text, kind): &(&str, u64)| match text.strip_prefix('▁') {
                Some(word) => word.to_owned(),
                None if (UNKNOWN..=USER_DEFINED).contains(&kind) => text.to_owned(),
                None => format!("##{text}"),
            };
            return word_pieces(tokens.iter().map(spelt), unknown.as_ref().map(|(text, _)| text.as_str()));
        }
        other => {
            bail!(Unsupported, "`tokenizer.ggml.model` is `{other}`; supported are bert, gemma4, gpt2, llama and t5")
        }
    };
    if let (Some(start), Some(end), "bert") = (keys.named("bos"), keys.named("eos"), gguf.architecture()) {
        tokenizer.with_post_processor(Some(RobertaProcessing::new(end, start)));
    }
    Ok(tokenizer)
}

/// Of two tokens with one text, the first counts.
fn vocabulary(tokens: &[(&str, u64)]) -> Vocab {
    tokens.iter().enumerate().rev().map(|(id, (text, _))| (text.to_string(), id as u32)).collect()
}

fn listed_merges(keys: Keys) -> Result<Vec<(String, String)>> {
    keys.list("merges", |merge| merge.as_str()?.split_once(' ').map(|(a, b)| (a.into(), b.into())))
}

fn byte_pairs(keys: Keys, tokens: &[(&str, u64)]) -> Result<Tokenizer> {
    let splitting = keys.splitting()?;
    let merges = listed_merges(keys)?;
    let model = BPE::builder().vocab_and_merges(vocabulary(tokens), merges).ignore_merges(splitting.is_like_llama3);
    let mut tokenizer = Tokenizer::new(model.build().map_err(failed)?);
    let steps: Vec<Value> = splitting.patterns.iter().copied().map(split).chain([byte_level(false)]).collect();
    tokenizer
        .with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(json!({"type": "Sequence", "pretokenizers": steps}))?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(byte_level(false))?));
    if keys.get("normalizer.nfc").as_bool().unwrap_or(splitting.composes) {
        tokenizer.with_normalizer(Some(tokenizers::normalizers::NFC)).map_err(failed)?;
    }
    Ok(tokenizer)
}

/// SentencePiece joins first the neighbours that make the token of the highest score, which is an order of merges.
fn sentence_pieces(keys: Keys, tokens: &[(&str, u64)]) -> Result<Tokenizer> {
    /// Far longer than any piece. Trying each cut of a text takes the square of its length.
    const LONGEST: usize = 512;
    let scores = keys.scores(tokens.len())?;
    let vocabulary = vocabulary(tokens);
    let mut order: Vec<usize> =
        (0..tokens.len()).filter(|&id| tokens[id].1 == 1 && tokens[id].0.len() <= LONGEST).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let cuts = order
        .iter()
        .map(|&id| tokens[id].0)
        .flat_map(|text| text.char_indices().skip(1).map(|(at, _)| text.split_at(at)));
    let merges = cuts.filter(|(a, b)| vocabulary.contains_key(*a) && vocabulary.contains_key(*b));
    let merges = merges.map(|(a, b)| (a.into(), b.into())).collect();
    with_byte_fallback(keys, vocabulary, merges)
}

fn with_byte_fallback(keys: Keys, vocabulary: Vocab, merges: Vec<(String, String)>) -> Result<Tokenizer> {
    let unknown = keys.named("unknown").map_or_else(|| "<unk>".into(), |(text, _)| text);
    let model =
        BPE::builder().vocab_and_merges(vocabulary, merges).unk_token(unknown).fuse_unk(true).byte_fallback(true);
    Ok(Tokenizer::new(model.build().map_err(failed)?))
}

fn unigrams(keys: Keys, tokens: &[(&str, u64)]) -> Result<Tokenizer> {
    let pieces = tokens.iter().map(|(text, _)| text.to_string()).zip(keys.scores(tokens.len())?).collect();
    let unknown = keys.named("unknown").map(|(_, id)| id as usize);
    let mut tokenizer = Tokenizer::new(Unigram::from(pieces, unknown, false).map_err(failed)?);
    let mut steps: Vec<NormalizerWrapper> = Vec::new();
    if !keys.get("precompiled_charsmap").is_null() {
        let map = keys.list("precompiled_charsmap", |byte| Some(byte.as_i64()? as u8))?;
        steps.push(Precompiled::from(&map).map_err(|cause| failed(cause.into()))?.into());
    }
    if *keys.get("remove_extra_whitespaces") == true {
        steps.push(part(json!({"type": "Strip", "strip_left": true, "strip_right": true}))?);
        steps.push(part(json!({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}))?);
    }
    let scheme = if *keys.get("add_space_prefix") == false { "never" } else { "always" };
    let spaces = metaspace(scheme, true);
    tokenizer.with_normalizer(Some(Sequence::new(steps))).map_err(failed)?;
    tokenizer.with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(spaces.clone())?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(spaces)?));
    Ok(tokenizer)
}
