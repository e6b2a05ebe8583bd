//! The kinds of tokenizer that Transformers configures from `tokenizer_config.json`, or builds from older files.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokenizers::normalizers::BertNormalizer;
use tokenizers::{DecoderWrapper, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper};

use super::sentencepiece::Pieces;
use super::{failed, marian};
use crate::error::{Result, error};
use crate::formats::{read_json, read_text};
use crate::hub::Files;
use crate::pretrained::config::Config;

pub(super) const QWEN2_WORDS: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Bert,
    Gpt2,
    Qwen2,
    Llama,
    /// And BART.
    Roberta,
    XlmRoberta,
    DebertaV2,
    T5,
    Marian,
    /// Whatever `tokenizer.json` says.
    Other,
}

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

impl Family {
    pub(super) fn of(config: &Config, model: &Config) -> Result<Family> {
        let class: Option<String> = config.get("tokenizer_class")?.or(model.get("tokenizer_class")?);
        let class = class.as_deref().map(|class| class.trim_end_matches("Fast"));
        Ok(match (class, model.get_or("model_type", String::new())?.as_str()) {
            (Some("BertTokenizer" | "DistilBertTokenizer" | "ElectraTokenizer"), _)
            | (None, "bert" | "distilbert" | "electra" | "nomic_bert") => Family::Bert,
            (Some("GPT2Tokenizer" | "WhisperTokenizer"), _) | (None, "gpt2" | "whisper") => Family::Gpt2,
            (Some("RobertaTokenizer" | "BartTokenizer"), _) | (None, "roberta" | "bart") => Family::Roberta,
            (Some("XLMRobertaTokenizer"), _) | (None, "xlm-roberta") => Family::XlmRoberta,
            (Some("DebertaV2Tokenizer"), _) | (None, "deberta-v2") => Family::DebertaV2,
            (Some("T5Tokenizer" | "MT5Tokenizer"), _) | (None, "t5" | "mt5") => Family::T5,
            (Some("MarianTokenizer"), _) | (None, "marian") => Family::Marian,
            (Some("Qwen2Tokenizer"), _) | (None, "qwen2" | "qwen3") => Family::Qwen2,
            (Some("LlamaTokenizer"), model_type) if model_type != "mistral" => Family::Llama,
            _ => Family::Other,
        })
    }

    /// The special tokens that need no naming.
    pub(super) fn usual_tokens(self) -> &'static [(&'static str, &'static str)] {
        const END: &str = "<|endoftext|>";
        match self {
            Family::Bert | Family::DebertaV2 => &[
                ("unk_token", "[UNK]"),
                ("sep_token", "[SEP]"),
                ("pad_token", "[PAD]"),
                ("cls_token", "[CLS]"),
                ("mask_token", "[MASK]"),
            ],
            Family::Gpt2 => &[("bos_token", END), ("eos_token", END), ("unk_token", END)],
            Family::Qwen2 => &[("eos_token", END), ("unk_token", END), ("pad_token", END)],
            Family::Llama => &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")],
            Family::Roberta | Family::XlmRoberta => &[
                ("bos_token", "<s>"),
                ("eos_token", "</s>"),
                ("unk_token", "<unk>"),
                ("sep_token", "</s>"),
                ("pad_token", "<pad>"),
                ("cls_token", "<s>"),
                ("mask_token", "<mask>"),
            ],
            Family::T5 | Family::Marian => &[("eos_token", "</s>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")],
            Family::Other => &[],
        }
    }

    /// The tokenizer of a model that has no `tokenizer.json`, without its special tokens.
    pub(super) fn assemble(
        self,
        files: &Files,
        config: &Config,
        unknown: Option<&str>,
    ) -> Result<tokenizers::Tokenizer> {
        match self {
            Family::T5 => Pieces::read(files, "spiece.model")?.for_t5(config)?.tokenizer(None, None),
            Family::XlmRoberta => {
                Pieces::read(files, "sentencepiece.bpe.model")?.for_xlm_roberta().tokenizer(None, None)
            }
            Family::DebertaV2 => {
                let lower_case = config.get_or("do_lower_case", false)?.then(|| json!({"type": "Lowercase"}));
                let punctuation = config.get_or("split_by_punct", false)?.then(|| json!({"type": "Punctuation"}));
                Pieces::read(files, "spm.model")?.tokenizer(lower_case, punctuation)
            }
            Family::Marian => marian::target_side(files, config),
            _ => self.assemble_from_vocabulary(files, unknown),
        }
    }

    fn assemble_from_vocabulary(self, files: &Files, unknown: Option<&str>) -> Result<tokenizers::Tokenizer> {
        let name = if self == Family::Bert { "vocab.txt" } else { "vocab.json" };
        let path = if matches!(self, Family::Llama | Family::Other) { None } else { files.find(name)? };
        let Some(path) = path else {
            let older = "without it, BERT's tokenizer needs vocab.txt, and GPT-2's or Qwen's vocab.json and merges.txt";
            return read_json(&files.require("tokenizer.json").map_err(|error| error.note(older))?);
        };
        if self == Family::Bert {
            let text = read_text(&path)?;
            return word_pieces(
                text.trim_start_matches('\u{feff}').lines().map(|word| word.trim_end().into()),
                unknown,
            );
        }
        let text = read_text(&files.require("merges.txt")?)?;
        let lines = text.trim_start_matches('\u{feff}').lines();
        let merges: Vec<&str> = lines.filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();
        let bytes =
            |splits| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits});
        let mut file = json!({
            "pre_tokenizer": bytes(true),
            "decoder": bytes(true),
            "model": {"type": "BPE", "vocab": read_json::<Value>(&path)?, "merges": merges},
        });
        if self == Family::Qwen2 {
            let words =
                json!({"type": "Split", "pattern": {"Regex": QWEN2_WORDS}, "behavior": "Isolated", "invert": false});
            file["normalizer"] = json!({"type": "NFC"});
            file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": [words, bytes(false)]});
        }
        part(file)
            .map_err(|cause| error!(Model, "cannot use vocab.json and merges.txt of {files}: {}", cause.headline()))
    }

    /// Applies the settings of how text is normalised and split.
    pub(super) fn configure(self, tokenizer: &mut tokenizers::Tokenizer, config: &Config) -> Result<()> {
        // Each family is saved with the settings of others, which it does not read.
        config.ignore(&["do_lower_case", "strip_accents", "tokenize_chinese_chars", "add_prefix_space", "legacy"]);
        match (self, tokenizer.get_model()) {
            _ if config.is_empty() => Ok(()),
            (Family::Bert, ModelWrapper::WordPiece(_)) => {
                let splits_chinese = config.get_or("tokenize_chinese_chars", true)?;
                let lowers_case = config.get_or("do_lower_case", true)?;
                let normalizer = BertNormalizer::new(true, splits_chinese, config.get("strip_accents")?, lowers_case);
                tokenizer.with_normalizer(Some(normalizer)).map(drop).map_err(failed)
            }
            (Family::Gpt2 | Family::Qwen2 | Family::Roberta, _) => {
                if let (Some(adds), Some(splitter)) = (config.get("add_prefix_space")?, tokenizer.get_pre_tokenizer()) {
                    let mut splitter = splitter.clone();
                    set_prefix_space(&mut splitter, adds);
                    tokenizer.with_pre_tokenizer(Some(splitter));
                }
                Ok(())
            }
            // Models that split text into bytes are often saved under Llama's class too.
            (Family::Llama, ModelWrapper::BPE(model)) if model.byte_fallback => mark_spaces(tokenizer, config),
            _ => Ok(()),
        }
    }
}

fn set_prefix_space(splitter: &mut PreTokenizerWrapper, adds: bool) {
    match splitter {
        PreTokenizerWrapper::ByteLevel(bytes) => bytes.add_prefix_space = adds,
        PreTokenizerWrapper::Sequence(all) => all.as_mut().iter_mut().for_each(|each| set_prefix_space(each, adds)),
        _ => {}
    }
}

/// SentencePiece's `▁`, which opens the text and, in the legacy form, also follows each special token.
fn mark_spaces(tokenizer: &mut tokenizers::Tokenizer, config: &Config) -> Result<()> {
    let adds_space = config.get_or("add_prefix_space", true)?;
    let scheme = match (adds_space, config.get_or("legacy", false)?) {
        (false, _) => "never",
        (true, false) => "first",
        (true, true) => "always",
    };
    let splitter = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false});
    let mut decoders = vec![
        json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "}),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
    ];
    decoders.extend(adds_space.then(|| json!({"type": "Strip", "content": " ", "start": 1, "stop": 0})));
    tokenizer.with_normalizer(None::<NormalizerWrapper>).map_err(failed)?;
    tokenizer.with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(splitter)?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(json!({"type": "Sequence", "decoders": decoders}))?));
    Ok(())
}
