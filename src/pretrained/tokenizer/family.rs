//! The kinds of tokenizer that Transformers configures from `tokenizer_config.json`, or builds from older files.

use serde_json::{Value, json};
use tokenizers::normalizers::BertNormalizer;
use tokenizers::{DecoderWrapper, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper};

use super::parts::{byte_level, metaspace, part, split, word_pieces};
use super::sentencepiece::Pieces;
use super::{failed, marian};
use crate::error::{Result, error};
use crate::formats::{read_json, read_text};
use crate::hub::Files;
use crate::pretrained::config::Config;
use crate::pretrained::config::gguf::splitting::QWEN2_WORDS;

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
        let mut file = json!({
            "pre_tokenizer": byte_level(true),
            "decoder": byte_level(true),
            "model": {"type": "BPE", "vocab": read_json::<Value>(&path)?, "merges": merges},
        });
        if self == Family::Qwen2 {
            file["normalizer"] = json!({"type": "NFC"});
            file["pre_tokenizer"] =
                json!({"type": "Sequence", "pretokenizers": [split(QWEN2_WORDS), byte_level(false)]});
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
    let mut decoders = vec![
        json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "}),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
    ];
    decoders.extend(adds_space.then(|| json!({"type": "Strip", "content": " ", "start": 1, "stop": 0})));
    tokenizer.with_normalizer(None::<NormalizerWrapper>).map_err(failed)?;
    tokenizer.with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(metaspace(scheme, false))?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(json!({"type": "Sequence", "decoders": decoders}))?));
    Ok(())
}
