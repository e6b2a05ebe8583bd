//! From texts to the tokens that an encoder reads.

use std::collections::BTreeMap;

use super::Settings;
use crate::error::{Result, error};
use crate::pretrained::architectures::{Architecture, DualEncoder};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::tokenizer::{Tokenizer, Tokens};

/// What a reader takes from `sentence_bert_config.json`.
pub(super) const SETTINGS: &[&str] = &["max_seq_length", "do_lower_case", "processor_kwargs", "tokenizer_args"];

pub(crate) struct Reader {
    pub(crate) tokenizer: Tokenizer,
    /// The special ones included.
    pub(crate) max_tokens: usize,
    /// What goes before a text unless the caller says otherwise.
    pub(crate) prompt: String,
    /// The prefixes that the model has names for.
    pub(crate) prompts: BTreeMap<String, String>,
    /// The token that fills each text up to `max_tokens`, for a model that was trained so.
    filler: Option<u32>,
}

impl Reader {
    pub(crate) fn new(tokenizer: Tokenizer, max_tokens: usize) -> Reader {
        Reader { tokenizer, max_tokens, prompt: String::new(), prompts: BTreeMap::new(), filler: None }
    }

    /// For an encoder with this many positions.
    pub(crate) fn load(checkpoint: &Checkpoint, settings: &Settings, positions: usize) -> Result<Reader> {
        let Settings { encoder, model } = settings;
        let (mut tokenizer, tokenizer_config) = Tokenizer::of_checkpoint(checkpoint)?;
        if encoder.get_or("do_lower_case", false)? {
            tokenizer.lower_case()?;
        }
        // Decoders are padded on the left as a rule, and their rotary positions do not mind.
        if tokenizer.pads_left && !matches!(checkpoint.architecture, Architecture::Decoder(_)) {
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

        let prompts: BTreeMap<String, Option<String>> = model.get_or("prompts", BTreeMap::new())?;
        let prompts = BTreeMap::from_iter(prompts.into_iter().map(|(name, text)| (name, text.unwrap_or_default())));
        let prompt = match model.get::<String>("default_prompt_name")? {
            Some(name) if !prompts.is_empty() => {
                let absent = || model.invalid("default_prompt_name", format!("`prompts` has no `{name}`"));
                prompts.get(&name).ok_or_else(absent)?.clone()
            }
            _ => String::new(),
        };
        Ok(Reader { tokenizer, max_tokens, prompt, prompts, filler: None })
    }

    /// For the texts that are matched with images.
    pub(crate) fn of_dual(checkpoint: &Checkpoint, dual: &dyn DualEncoder) -> Result<Reader> {
        let mut reader = Reader::load(checkpoint, &Settings::default(), dual.max_tokens())?;
        if dual.reads_padding() {
            let absent = || error!(Model, "{} reads its padding, but names no `pad_token`", checkpoint.files);
            reader.filler = Some(reader.tokenizer.id_of("pad_token").ok_or_else(absent)?);
        }
        Ok(reader)
    }

    /// A text after a prefix, perhaps paired with a second, cut to fit.
    pub(crate) fn tokens(&self, prefix: &str, text: &str, second: Option<&str>) -> Result<Tokens> {
        let mut tokens = self.tokenizer.fit(&[prefix, text].concat(), second, self.max_tokens)?;
        if let Some(filler) = self.filler {
            tokens.ids.resize(self.max_tokens, filler);
            tokens.segments.resize(self.max_tokens, 0);
        }
        Ok(tokens)
    }
}
