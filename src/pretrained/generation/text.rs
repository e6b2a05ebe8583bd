//! What a language model needs outside its diagram, to go between texts and tokens.

use std::sync::OnceLock;

use super::Prompt;
use super::defaults::Defaults;
use super::grammar::Grammars;
use super::template::Template;
use crate::error::{Result, bail, ensure};
use crate::pretrained::{Tokenizer, hearing};

/// What only an encoder-decoder has.
pub(super) struct EncoderSide {
    /// The decoder's first token.
    pub start_token: u32,
    /// The checkpoint's own limit on the new tokens.
    pub max_tokens: Option<usize>,
    pub takes: Takes,
}

pub(super) enum Takes {
    Text { vocabulary: usize },
    Sound(hearing::Settings),
}

pub(super) struct TextSide {
    pub tokenizer: Tokenizer,
    pub defaults: Defaults,
    pub warnings: Vec<String>,
    pub end_tokens: Vec<u32>,
    pub start_token: Option<u32>,
    pub template: Option<Template>,
    pub encoder: Option<EncoderSide>,
    /// Made when the first text asks for a grammar.
    pub grammars: OnceLock<Result<Grammars>>,
}

impl TextSide {
    pub fn new(tokenizer: Tokenizer, defaults: Defaults) -> TextSide {
        TextSide {
            tokenizer,
            defaults,
            warnings: Vec::new(),
            end_tokens: Vec::new(),
            start_token: None,
            template: None,
            encoder: None,
            grammars: OnceLock::new(),
        }
    }

    /// Templates end a turn with the tokenizer's end token, which a tuned model's other settings often leave out.
    pub fn end_tokens(&self, is_reply: bool) -> Vec<u32> {
        let end_of_turn =
            self.tokenizer.id_of("eos_token").filter(|token| is_reply && !self.end_tokens.contains(token));
        self.end_tokens.iter().copied().chain(end_of_turn).collect()
    }

    pub fn max_tokens(&self) -> Option<usize> {
        self.encoder.as_ref()?.max_tokens
    }

    pub fn grammars(&self) -> Result<&Grammars> {
        self.grammars.get_or_init(|| Grammars::new(&self.tokenizer)).as_ref().map_err(Clone::clone)
    }

    pub fn encode(&self, prompt: Prompt) -> Result<Vec<u32>> {
        let mut tokens = match (prompt, &self.template) {
            (Prompt::Text(text), _) => self.tokenizer.encode(text)?,
            (Prompt::Tokens(tokens), _) => tokens.to_vec(),
            (Prompt::Chat(messages), Some(template)) => template.encode(messages, None, &self.tokenizer)?,
            (Prompt::ChatWithTools(messages, tools), Some(template)) => {
                template.encode(messages, Some(tools), &self.tokenizer)?
            }
            (_, None) => bail!(Unsupported, "this model has no chat template; it can only carry on a text"),
        };
        if tokens.is_empty() {
            tokens.extend(self.start_token);
        }
        ensure!(!tokens.is_empty(), Input, "the prompt is empty, and this model has no start token to stand for it");
        Ok(tokens)
    }
}
