//! What a generator and all its sessions share.

use super::Prompt;
use super::sampler::Defaults;
use super::template::{Template, special_token};
use crate::error::{Result, bail, ensure};
use crate::pretrained::architectures::{Architecture, Layout};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;
use crate::pretrained::tokenizer::Tokenizer;
use crate::{Backend, Program};

pub(super) struct LanguageModel<B: Backend> {
    /// The decoding step.
    pub(super) program: Program<B>,
    pub(super) layout: Layout,
    pub(super) tokenizer: Tokenizer,
    pub(super) defaults: Defaults,
    pub(super) end_tokens: Vec<u32>,
    start_token: Option<u32>,
    template: Option<Template>,
}

impl<B: Backend> LanguageModel<B> {
    pub(super) fn load(backend: B, checkpoint: &Checkpoint) -> Result<Self> {
        let Architecture::Decoder(decoder) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("generate"));
        };
        let (files, config) = (&checkpoint.files, &checkpoint.config);
        let generation = Config::optional(files, "generation_config.json")?;
        let tokenizer_config = Config::optional(files, "tokenizer_config.json")?;
        let (template, tokenizer) = (Template::load(files, &tokenizer_config)?, Tokenizer::load(files)?);
        let mut end_tokens = [generation.list("eos_token_id")?, config.list("eos_token_id")?].concat();
        end_tokens.extend(special_token(&tokenizer_config, "eos_token").and_then(|token| tokenizer.id_of(token)));
        Ok(LanguageModel {
            layout: decoder.layout(),
            defaults: Defaults::read(&generation)?,
            start_token: generation.get("bos_token_id")?.or(config.get("bos_token_id")?),
            program: checkpoint.prepare(backend, |weights| decoder.diagram(true, weights))?,
            tokenizer,
            end_tokens,
            template,
        })
    }

    pub(super) fn encode(&self, prompt: Prompt) -> Result<Vec<u32>> {
        let mut tokens = match (prompt, &self.template) {
            (Prompt::Text(text), _) => self.tokenizer.encode(text, true)?,
            (Prompt::Tokens(tokens), _) => tokens.to_vec(),
            (Prompt::Chat(messages), Some(template)) => template.encode(messages, &self.tokenizer)?,
            (Prompt::Chat(_), None) => {
                bail!(Unsupported, "this model has no chat template; it can only carry on a text")
            }
        };
        if tokens.is_empty() {
            tokens.extend(self.start_token);
        }
        ensure!(!tokens.is_empty(), Input, "the prompt is empty, and this model has no start token to stand for it");
        Ok(tokens)
    }
}
