//! A language model, ready to write.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::language_model::LanguageModel;
use super::{Completion, Prompt, Sampling, Session};
use crate::pretrained::Model;
use crate::{Backend, Result};

/// A language model with its tokenizer and chat template. Each text's state is in a [`Session`], so one generator, on
/// one copy of the weights, serves many threads.
///
/// ```no_run
/// use marline::{Native, pretrained::{Generator, Message, Sampling}};
/// let generator = Generator::load(Native::new(), "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let reply = generator.generate(&[Message::user("What is a rope?")], &Sampling::new().max_tokens(100))?;
/// println!("{}", reply.text);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Generator<B: Backend> {
    model: Arc<LanguageModel<B>>,
}

impl<B: Backend> Generator<B> {
    /// Loads a GPT-2, Llama, Mistral, Qwen2 or Qwen3 model, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Generator<B>> {
        Ok(Generator { model: Arc::new(LanguageModel::load(backend, &model.into().open()?)?) })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.model.warnings
    }

    /// The most tokens that a prompt and its continuation may have together.
    pub fn context_length(&self) -> usize {
        self.model.layout.context
    }

    /// The tokens that the model would read for this prompt.
    pub fn encode<'a>(&self, prompt: impl Into<Prompt<'a>>) -> Result<Vec<u32>> {
        self.model.encode(prompt.into())
    }

    /// The whole continuation or reply. To see it as it comes, use a [`session`](Self::session).
    pub fn generate<'a>(&self, prompt: impl Into<Prompt<'a>>, sampling: &Sampling) -> Result<Completion> {
        self.session().stream(prompt, sampling, |_| ControlFlow::Continue(()))
    }

    /// An empty cache for one text or conversation.
    pub fn session(&self) -> Session<B> {
        Session::new(self.model.clone())
    }
}

impl<B: Backend> fmt::Debug for Generator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("context_length", &self.context_length()).finish_non_exhaustive()
    }
}
