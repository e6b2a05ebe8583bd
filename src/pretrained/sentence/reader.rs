//! From texts to the tokens that an encoder reads.

use std::collections::HashMap;

use super::Settings;
use crate::Result;
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::tokenizer::{Tokenizer, Tokens};

/// What a reader takes from `sentence_bert_config.json`.
pub(super) const SETTINGS: &[&str] = &["max_seq_length", "do_lower_case", "processor_kwargs", "tokenizer_args"];

pub(crate) struct Reader {
    tokenizer: Tokenizer,
    /// The special ones included.
    pub(crate) max_tokens: usize,
    /// What goes before a text unless the caller says otherwise.
    pub(crate) prompt: String,
}

impl Reader {
    pub(crate) fn new(tokenizer: Tokenizer, max_tokens: usize) -> Reader {
        Reader { tokenizer, max_tokens, prompt: String::new() }
    }

    /// For an encoder with this many positions.
    pub(crate) fn load(checkpoint: &Checkpoint, settings: &Settings, positions: usize) -> Result<Reader> {
        let Settings { encoder, model } = settings;
        let (mut tokenizer, tokenizer_config) = Tokenizer::of_checkpoint(checkpoint)?;
        if encoder.get_or("do_lower_case", false)? {
            tokenizer.lower_case()?;
        }
        if tokenizer.pads_left {
            checkpoint.warn(format!(
                "`padding_side` is left for {}, so its results elsewhere depend on the batch; here each text is read \
                 as if alone",
                checkpoint.files
            ));
        }

        let arguments = encoder.section(encoder.either("tokenizer_args", "processor_kwargs"))?.unwrap_or_default();
        arguments.ignore(&["trust_remote_code", "use_fast"]);
        let limits = [
            arguments.limit("model_max_length")?,
            encoder.limit("max_seq_length")?,
            tokenizer_config.limit(tokenizer_config.either("model_max_length", "max_len"))?,
        ];
        let max_tokens = limits.into_iter().flatten().next().map_or(positions, |limit| limit.min(positions));

        let prompt = match model.get::<String>("default_prompt_name")? {
            None => None,
            Some(name) => {
                let mut prompts: HashMap<String, Option<String>> = model.get_or("prompts", HashMap::new())?;
                let absent = || model.invalid("default_prompt_name", format!("`prompts` has no `{name}`"));
                if prompts.is_empty() { None } else { prompts.remove(&name).ok_or_else(absent)? }
            }
        };
        Ok(Reader { tokenizer, max_tokens, prompt: prompt.unwrap_or_default() })
    }

    /// A text after a prefix, perhaps paired with a second, cut to fit.
    pub(crate) fn tokens(&self, prefix: &str, text: &str, second: Option<&str>) -> Result<Tokens> {
        self.tokenizer.fit(&[prefix, text].concat(), second, self.max_tokens)
    }
}
