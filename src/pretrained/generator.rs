//! A language model, loaded, and the prompts that it takes.

use std::ops::ControlFlow;

use super::architectures::{Architecture, Layout};
use super::config::Config;
use super::text::{Defaults, Template, Tokenizer, special_token};
use super::{Completion, Message, Model, Sampling, Session};
use crate::error::{Result, bail, ensure};
use crate::{Backend, Program};

/// A language model with its tokenizer and chat template. Each text's state is in a [`Session`], so one generator, on
/// one copy of the weights, serves many threads.
///
/// ```no_run
/// use marline::{Ndarray, pretrained::{Generator, Message, Sampling}};
/// let generator = Generator::load(Ndarray::new(), "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let reply = generator.generate(&[Message::user("What is a rope?")], &Sampling::new().max_tokens(100))?;
/// println!("{}", reply.text);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Generator<B: Backend> {
    pub(super) program: Program<B>,
    pub(super) layout: Layout,
    pub(super) tokenizer: Tokenizer,
    pub(super) defaults: Defaults,
    pub(super) end_tokens: Vec<u32>,
    start_token: Option<u32>,
    template: Option<Template>,
}

/// What a model starts from. A string converts to [`Text`](Prompt::Text), and messages to [`Chat`](Prompt::Chat).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Prompt<'a> {
    /// Text to carry on.
    Text(&'a str),
    /// A conversation to answer, laid out by the model's chat template.
    Chat(&'a [Message]),
    /// Tokens to carry on, taken as they are.
    Tokens(&'a [u32]),
}

impl<'a> From<&'a str> for Prompt<'a> {
    fn from(text: &'a str) -> Self {
        Prompt::Text(text)
    }
}

impl<'a> From<&'a String> for Prompt<'a> {
    fn from(text: &'a String) -> Self {
        Prompt::Text(text)
    }
}

impl<'a> From<&'a [Message]> for Prompt<'a> {
    fn from(messages: &'a [Message]) -> Self {
        Prompt::Chat(messages)
    }
}

impl<'a> From<&'a Vec<Message>> for Prompt<'a> {
    fn from(messages: &'a Vec<Message>) -> Self {
        Prompt::Chat(messages)
    }
}

impl<'a, const N: usize> From<&'a [Message; N]> for Prompt<'a> {
    fn from(messages: &'a [Message; N]) -> Self {
        Prompt::Chat(messages)
    }
}

impl<B: Backend> Generator<B> {
    /// Loads a GPT-2, Llama, Mistral, Qwen2 or Qwen3 model, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Generator<B>> {
        let checkpoint = model.into().open()?;
        let Architecture::Decoder(decoder) = &checkpoint.architecture else {
            return Err(checkpoint.cannot("generate"));
        };
        let (files, config) = (&checkpoint.files, &checkpoint.config);
        let generation = Config::optional(files, "generation_config.json")?;
        let tokenizer_config = Config::optional(files, "tokenizer_config.json")?;
        let (template, tokenizer) = (Template::load(files, &tokenizer_config)?, Tokenizer::load(files)?);
        let mut end_tokens = [generation.list("eos_token_id")?, config.list("eos_token_id")?].concat();
        end_tokens.extend(special_token(&tokenizer_config, "eos_token").and_then(|token| tokenizer.id_of(token)));
        Ok(Generator {
            layout: decoder.layout(),
            defaults: Defaults::read(&generation)?,
            start_token: generation.get("bos_token_id")?.or(config.get("bos_token_id")?),
            program: checkpoint.prepare(backend, |weights| decoder.diagram(true, weights))?,
            tokenizer,
            end_tokens,
            template,
        })
    }

    /// The most tokens that a prompt and its continuation may have together.
    pub fn context_length(&self) -> usize {
        self.layout.context
    }

    /// The tokens that the model would read for this prompt.
    pub fn encode<'a>(&self, prompt: impl Into<Prompt<'a>>) -> Result<Vec<u32>> {
        let mut tokens = match (prompt.into(), &self.template) {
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

    /// The whole continuation or reply. To see it as it comes, use a [`session`](Self::session).
    pub fn generate<'a>(&self, prompt: impl Into<Prompt<'a>>, sampling: &Sampling) -> Result<Completion> {
        self.session().stream(prompt, sampling, |_| ControlFlow::Continue(()))
    }

    /// An empty cache for one text or conversation.
    pub fn session(&self) -> Session<'_, B> {
        Session::new(self)
    }
}
