//! What a generator and all its sessions share.

use super::Prompt;
use super::defaults::{Defaults, token_ids};
use super::template::Template;
use crate::error::{Result, bail, ensure};
use crate::pretrained::architectures::{Architecture, Layout};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::tokenizer::Tokenizer;
use crate::{Backend, Program};

pub(super) struct LanguageModel<B: Backend> {
    /// The decoding step.
    pub(super) program: Program<B>,
    pub(super) layout: Layout,
    pub(super) tokenizer: Tokenizer,
    pub(super) defaults: Defaults,
    pub(super) warnings: Vec<String>,
    end_tokens: Vec<u32>,
    start_token: Option<u32>,
    template: Option<Template>,
}

impl<B: Backend> LanguageModel<B> {
    pub(super) fn load(backend: B, checkpoint: &Checkpoint) -> Result<Self> {
        let Architecture::Decoder(decoder) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("generate"));
        };
        let config = &checkpoint.config;
        let name = "generation_config.json";
        let generation =
            if checkpoint.files.find(name)?.is_some() { checkpoint.require(name)? } else { config.clone() };
        let (tokenizer, tokenizer_config) = Tokenizer::load(checkpoint)?;
        let template = Template::load(&checkpoint.files, &tokenizer_config)?;
        let named_in = |key| [&generation, config].into_iter().find(|settings| settings.raw(key).is_some());
        let ids = |key| named_in(key).map(|settings| token_ids(settings, key)).transpose();
        let end_tokens = ids("eos_token_id")?.unwrap_or_else(|| tokenizer.id_of("eos_token").into_iter().collect());
        let start_token = ids("bos_token_id")?.and_then(|ids| ids.first().copied());
        let defaults = Defaults::read(&generation, config.size("vocab_size")?, &end_tokens)?;
        let program = checkpoint.prepare(backend, |weights| decoder.diagram(true, weights))?;
        Ok(LanguageModel {
            program,
            layout: decoder.layout(),
            tokenizer,
            defaults,
            warnings: checkpoint.warnings(),
            end_tokens,
            start_token,
            template,
        })
    }

    /// Templates end a turn with the tokenizer's end token, which a tuned model's other settings often leave out.
    pub(super) fn end_tokens(&self, is_reply: bool) -> Vec<u32> {
        let end_of_turn =
            self.tokenizer.id_of("eos_token").filter(|token| is_reply && !self.end_tokens.contains(token));
        self.end_tokens.iter().copied().chain(end_of_turn).collect()
    }

    pub(super) fn encode(&self, prompt: Prompt) -> Result<Vec<u32>> {
        let mut tokens = match (prompt, &self.template) {
            (Prompt::Text(text), _) => self.tokenizer.encode(text)?,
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
