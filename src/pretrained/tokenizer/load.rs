//! A tokenizer from its files: `tokenizer_config.json` applies over `tokenizer.json`, or over an older vocabulary.

use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{PaddingDirection, TruncationDirection};

use super::added::Added;
use super::family::Family;
use super::{Tokenizer, failed, gguf};
use crate::Result;
use crate::hub::read_json;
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
    "special_tokens_map_file",
    "tokenizer_file",
    "use_fast",
    "vocab_file",
    "vocab_size",
    // Left over from the last call before it was saved.
    "max_length",
    "pad_to_multiple_of",
    "pad_token_type_id",
    "padding",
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
    // Transformers does not clean up what byte pairs decode to.
    "clean_up_tokenization_spaces",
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
        let config = checkpoint.optional("tokenizer_config.json")?;
        config.ignore(INERT);
        let family = Family::of(&config, &checkpoint.config)?;
        let added = Added::read(checkpoint, &config)?;
        let file = checkpoint.files.find("tokenizer.json")?;
        let mut inner = match (&file, checkpoint.files.gguf()) {
            (Some(path), _) => read_json(path)?,
            (None, Some(file)) => gguf::assemble(file)?,
            (None, None) => family.assemble(&checkpoint.files, added.named("unk_token"))?,
        };
        family.configure(&mut inner, &config)?;
        inner.set_encode_special_tokens(config.get_or("split_special_tokens", false)?);

        let is_left = |key, in_file| config.choice(key, if in_file { "left" } else { "right" }, SIDES);
        let cuts_left = inner.get_truncation().is_some_and(|rule| rule.direction == TruncationDirection::Left);
        let pads_left = inner.get_padding().is_some_and(|rule| matches!(rule.direction, PaddingDirection::Left));
        let inputs = config.get::<Vec<String>>("model_input_names")?;
        let mut tokenizer = Tokenizer {
            named: added.add_to(&mut inner, family, checkpoint)?,
            cuts_left: is_left("truncation_side", cuts_left)?,
            pads_left: is_left("padding_side", pads_left)?,
            has_segments: inputs.is_none_or(|names| names.iter().any(|name| name == "token_type_ids")),
            ..Tokenizer::plain(inner)?
        };
        let has_frame = tokenizer.inner.get_post_processor().is_some();
        if family == Family::Bert && !has_frame {
            tokenizer.frame_as_bert();
        } else if file.is_none() && !has_frame {
            tokenizer.frame_as_asked(&config)?;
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

    /// Puts the start and end tokens around each text, if the settings ask for them.
    fn frame_as_asked(&mut self, config: &Config) -> Result<()> {
        let mut pieces = vec!["$A"];
        let mut tokens = Vec::new();
        for (name, opens) in [("bos_token", true), ("eos_token", false)] {
            if let (true, Some((text, id))) = (config.get_or(&format!("add_{name}"), false)?, self.with_id(name)) {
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
