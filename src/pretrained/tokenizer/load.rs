//! A tokenizer from its files: `tokenizer_config.json` applies over `tokenizer.json`, or over an older vocabulary.

use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{ModelWrapper, PaddingDirection, TruncationDirection};

use super::added::Added;
use super::family::Family;
use super::marian::SourceSide;
use super::{Tokenizer, failed, gguf, guarded};
use crate::Result;
use crate::formats::read_json;
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;

const SIDES: &[(&str, bool)] = &[("left", true), ("right", false)];

const INERT: &[&str] = &[
    // Where the tokenizer came from.
    "backend",
    "from_slow",
    "full_tokenizer_file",
    "init_inputs",
    "is_local",
    "local_files_only",
    "merges_file",
    "name_or_path",
    "processor_class",
    "source_lang",
    "source_spm",
    "special_tokens_map_file",
    "target_lang",
    "target_spm",
    "target_vocab_file",
    "tokenizer_file",
    "use_fast",
    "vocab_file",
    "vocab_size",
    "vocab_type",
    // Left over from the last call before it was saved.
    "max_length",
    "pad_to_multiple_of",
    "pad_token_type_id",
    "padding",
    "return_attention_mask",
    "stride",
    "truncation",
    "truncation_strategy",
    // For tokenizers written in Python, which Transformers no longer has for these models.
    "do_basic_tokenize",
    "errors",
    "never_split",
    "sp_model_kwargs",
    "spaces_between_special_tokens",
    "use_default_system_prompt",
    // Already a part of `tokenizer.json`, where there is one.
    "extra_ids",
    "split_by_punct",
    "trim_offsets",
    // Read by the tasks that they matter to.
    "add_bos_token",
    "add_eos_token",
    "chat_template",
    "max_len",
    "model_max_length",
    "response_schema",
    "response_template",
];

impl Tokenizer {
    /// With its `tokenizer_config.json`, which also holds a chat template and a length limit.
    pub(in crate::pretrained) fn of_checkpoint(checkpoint: &Checkpoint) -> Result<(Tokenizer, Config)> {
        guarded(|| Tokenizer::read(checkpoint))
    }

    fn read(checkpoint: &Checkpoint) -> Result<(Tokenizer, Config)> {
        let config = checkpoint.optional("tokenizer_config.json")?;
        config.ignore(INERT);
        let family = Family::of(&config, &checkpoint.config)?;
        let added = Added::read(checkpoint, &config)?;
        let file = checkpoint.files.find("tokenizer.json")?;
        let mut inner = match (&file, checkpoint.files.gguf()) {
            (Some(path), _) => read_json(path)?,
            (None, Some(file)) => gguf::assemble(file)?,
            (None, None) => family.assemble(&checkpoint.files, &config, added.named("unk_token"))?,
        };
        family.configure(&mut inner, &config)?;
        inner.set_encode_special_tokens(config.get_or("split_special_tokens", false)?);

        let is_left = |key, in_file| config.choice(key, if in_file { "left" } else { "right" }, SIDES);
        let cuts_left = inner.get_truncation().is_some_and(|rule| rule.direction == TruncationDirection::Left);
        let pads_left = inner.get_padding().is_some_and(|rule| matches!(rule.direction, PaddingDirection::Left));
        let inputs = config.get::<Vec<String>>("model_input_names")?;
        let is_marian = family == Family::Marian && file.is_none();
        // Transformers does not clean up what byte pairs decode to, and word pieces clean up after themselves.
        let can_tidy = is_marian || matches!(inner.get_model(), ModelWrapper::Unigram(_));
        let mut tokenizer = Tokenizer {
            source_side: is_marian.then(|| SourceSide::read(&checkpoint.files).map(Box::new)).transpose()?,
            tidies_spaces: config.get_or("clean_up_tokenization_spaces", false)? && can_tidy,
            named: added.add_to(&mut inner, family, checkpoint)?,
            cuts_left: is_left("truncation_side", cuts_left)?,
            pads_left: is_left("padding_side", pads_left)?,
            has_segments: inputs.is_none_or(|names| names.iter().any(|name| name == "token_type_ids")),
            ..Tokenizer::plain(inner)?
        };
        let has_frame = tokenizer.inner.get_post_processor().is_some();
        match family {
            _ if has_frame => {}
            Family::Bert => tokenizer.frame_as_bert(),
            _ if file.is_some() => {}
            Family::DebertaV2 => tokenizer.frame_as_bert(),
            Family::Roberta | Family::XlmRoberta => tokenizer.frame_as_roberta(),
            _ => tokenizer.frame_as_asked(&config, family == Family::T5)?,
        }
        Ok((tokenizer, config))
    }

    fn with_id(&self, name: &str) -> Option<(String, u32)> {
        Some((self.named.get(name)?.clone(), self.id_of(name)?))
    }

    fn frame_as_bert(&mut self) {
        let frame = self.with_id("sep_token").zip(self.with_id("cls_token"));
        self.inner.with_post_processor(frame.map(|(sep, cls)| BertProcessing::new(sep, cls)));
    }

    fn frame_as_roberta(&mut self) {
        let frame = self.with_id("sep_token").zip(self.with_id("cls_token"));
        let frame = frame.map(|(sep, cls)| RobertaProcessing::new(sep, cls).trim_offsets(false));
        self.inner.with_post_processor(frame);
    }

    /// Puts the start and end tokens around each text, if the settings ask for them.
    fn frame_as_asked(&mut self, config: &Config, ends_by_default: bool) -> Result<()> {
        let mut pieces = vec!["$A"];
        let mut tokens = Vec::new();
        for (name, opens) in [("bos_token", true), ("eos_token", false)] {
            let is_asked = config.get_or(&format!("add_{name}"), ends_by_default && !opens)?;
            if is_asked && let Some((text, id)) = self.with_id(name) {
                pieces.insert(if opens { 0 } else { pieces.len() }, name);
                tokens.push(SpecialToken::new(name.into(), vec![id], vec![text]).map_err(failed)?);
            }
        }
        let mut frame = TemplateProcessing::builder();
        frame.try_single(pieces).map_err(|cause| failed(cause.into()))?.special_tokens(tokens);
        self.inner.with_post_processor(Some(frame.build().map_err(|cause| failed(cause.into()))?));
        Ok(())
    }
}
