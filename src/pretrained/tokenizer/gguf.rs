//! A tokenizer from a GGUF file's metadata.

use serde_json::{Map, Value, json};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::{Precompiled, Sequence};
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::failed;
use super::family::{QWEN2_WORDS, part, word_pieces};
use crate::error::{Result, bail, ensure, error, listed};
use crate::formats::Gguf;

const UNKNOWN: u64 = 2;
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
);
const GPT4O_WORDS: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
);
const QWEN3_5_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const DEEPSEEK_PARTS: &[&str] = &[
    r"\p{N}{1,3}",
    r"[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+",
    r"[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
];

/// How text is cut up before byte pairs are merged.
struct Splitting {
    /// Its values of `tokenizer.ggml.pre`.
    names: &'static [&'static str],
    patterns: &'static [&'static str],
    /// Whether a word that is a token is taken whole, and a text opens with the start token unless the file says not.
    is_like_llama3: bool,
    composes: bool,
}

const PLAIN: Splitting = Splitting {
    names: &["gpt-2", "phi-2", "roberta-bpe"],
    patterns: &[GPT2_WORDS],
    is_like_llama3: false,
    composes: false,
};

const SPLITTINGS: &[Splitting] = &[
    PLAIN,
    Splitting { names: &["smollm", "starcoder", "refact"], patterns: &[r"\p{N}", GPT2_WORDS], ..PLAIN },
    Splitting {
        names: &["llama-bpe", "llama3", "llama-v3", "lfm2"],
        patterns: &[LLAMA3_WORDS],
        is_like_llama3: true,
        ..PLAIN
    },
    Splitting { names: &["smaug-bpe", "dbrx"], patterns: &[LLAMA3_WORDS], ..PLAIN },
    Splitting { names: &["tekken", "pixtral"], patterns: &[TEKKEN_WORDS], is_like_llama3: true, ..PLAIN },
    Splitting { names: &["qwen2", "deepseek-r1-qwen"], patterns: &[QWEN2_WORDS], composes: true, ..PLAIN },
    Splitting { names: &["qwen35"], patterns: &[QWEN3_5_WORDS], composes: true, ..PLAIN },
    Splitting { names: &["gpt-4o"], patterns: &[GPT4O_WORDS], ..PLAIN },
    Splitting { names: &["deepseek-v3"], patterns: DEEPSEEK_PARTS, ..PLAIN },
];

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
struct Keys<'a>(&'a Gguf);

impl<'a> Keys<'a> {
    fn get(self, key: &str) -> &'a Value {
        self.0.metadata.get(&format!("tokenizer.ggml.{key}")).unwrap_or(&Value::Null)
    }

    fn list<T>(self, key: &str, item: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<T>> {
        let items = self.get(key).as_array().and_then(|items| items.iter().map(item).collect());
        items.ok_or_else(|| error!(Model, "the GGUF file has no usable `tokenizer.ggml.{key}`"))
    }

    /// Each token's text and kind.
    fn tokens(self) -> Result<Vec<(&'a str, u64)>> {
        let kinds = self.get("token_type");
        let kinds = (0..).map(|id: usize| kinds[id].as_u64().unwrap_or(1));
        Ok(self.list("tokens", Value::as_str)?.into_iter().zip(kinds).collect())
    }

    fn scores(self, count: usize) -> Result<Vec<f64>> {
        let scores = self.list("scores", |score| Some(score.as_f64().unwrap_or(f64::MIN)))?;
        ensure!(scores.len() == count, Model, "the GGUF file has {count} tokens, but {} scores", scores.len());
        Ok(scores)
    }

    /// The text and the id of the token that has this role.
    fn named(self, role: &str) -> Option<(String, u32)> {
        let id = self.get(&format!("{role}_token_id")).as_u64()?;
        Some((self.get("tokens")[id as usize].as_str()?.into(), id as u32))
    }

    fn splitting(self) -> Result<&'static Splitting> {
        let name = self.get("pre").as_str().unwrap_or("default");
        SPLITTINGS.iter().find(|known| known.names.contains(&name)).ok_or_else(|| {
            error!(Unsupported, "`tokenizer.ggml.pre` is `{name}`, and how that splits text is not known")
                .note(format!("supported: {}", listed(SPLITTINGS.iter().flat_map(|known| known.names))))
        })
    }
}

pub(in crate::pretrained) fn end_tokens(gguf: &Gguf) -> Vec<u32> {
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
pub(in crate::pretrained) fn settings(gguf: &Gguf) -> Result<Map<String, Value>> {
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

/// The tokenizer without those settings.
pub(super) fn assemble(gguf: &Gguf) -> Result<Tokenizer> {
    let keys = Keys(gguf);
    let (tokens, unknown) = (keys.tokens()?, keys.named("unknown"));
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
    let (splitting, merges) = (keys.splitting()?, listed_merges(keys)?);
    let model = BPE::builder().vocab_and_merges(vocabulary(tokens), merges).ignore_merges(splitting.is_like_llama3);
    let mut tokenizer = Tokenizer::new(model.build().map_err(failed)?);
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    let split =
        |pattern| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let steps: Vec<Value> = splitting.patterns.iter().map(split).chain([bytes.clone()]).collect();
    tokenizer
        .with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(json!({"type": "Sequence", "pretokenizers": steps}))?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(bytes)?));
    if keys.get("normalizer.nfc").as_bool().unwrap_or(splitting.composes) {
        tokenizer.with_normalizer(Some(tokenizers::normalizers::NFC)).map_err(failed)?;
    }
    Ok(tokenizer)
}

/// SentencePiece joins first the neighbours that make the token of the highest score, which is an order of merges.
fn sentence_pieces(keys: Keys, tokens: &[(&str, u64)]) -> Result<Tokenizer> {
    /// Far longer than any piece. Trying each cut of a text takes the square of its length.
    const LONGEST: usize = 512;
    let (scores, vocabulary) = (keys.scores(tokens.len())?, vocabulary(tokens));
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
    let spaces = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": true});
    tokenizer.with_normalizer(Some(Sequence::new(steps))).map_err(failed)?;
    tokenizer.with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(spaces.clone())?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(spaces)?));
    Ok(tokenizer)
}
