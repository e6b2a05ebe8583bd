//! A language model, ready to write.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::engine::{Activity, Engine, EngineOptions};
use super::text::TextSide;
use super::{Completion, Finish, Generation, LanguageModel, Prompt, Sampling};
use crate::Backend;
use crate::error::{Result, ensure};
use crate::pretrained::{Model, Tokenizer};

/// A language model with its tokenizer, chat template and KV cache. Threads that share one are batched together, and
/// each text has the same bits as it has alone. A prompt that starts as an earlier one did costs only its new tokens.
///
/// ```no_run
/// use marline::{Native, pretrained::{Generator, Message, Sampling}};
/// let generator = Generator::load(Native::new(), "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let reply = generator.generate(&[Message::user("What is a rope?")], &Sampling::new().max_tokens(100))?;
/// println!("{}", reply.text);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Generator<B: Backend> {
    engine: Arc<Engine>,
    text: Arc<TextSide>,
    backend: PhantomData<B>,
}

impl<B: Backend> Generator<B> {
    /// Loads a GPT-2, Llama, Mistral, Qwen2 or Qwen3 model, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Generator<B>> {
        Generator::new(backend, model.into(), EngineOptions::new())
    }

    /// Loads a published model or one's own, with settings for the engine.
    pub fn new(backend: B, model: impl Into<LanguageModel>, mut options: EngineOptions) -> Result<Generator<B>> {
        let (described, mut text) = model.into().open(options.cache_dtype)?;
        let mut draft = None;
        if let Some(model) = options.draft.take() {
            let (described, own) = model.open(options.cache_dtype)?;
            ensure!(
                own.tokenizer.has_tokens_of(&text.tokenizer),
                Model,
                "the draft model has another tokenizer than the model"
            );
            text.warnings.extend(own.warnings);
            draft = Some(described);
        }
        let own_context = described.context;
        let engine = Engine::new(backend, described, draft, text.defaults.guidance, &options)?;
        if engine.context < own_context {
            text.warnings.push(format!(
                "the cache has room for {} of the model's {own_context} tokens of context",
                engine.context
            ));
        }
        Ok(Generator { engine: Arc::new(engine), text: Arc::new(text), backend: PhantomData })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.text.warnings
    }

    /// The most tokens that a prompt and its continuation may have together.
    pub fn context_length(&self) -> usize {
        self.engine.context
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.text.tokenizer
    }

    /// How busy it is.
    pub fn activity(&self) -> Activity {
        self.engine.activity()
    }

    /// The tokens that the model would read for this prompt.
    pub fn encode<'a>(&self, prompt: impl Into<Prompt<'a>>) -> Result<Vec<u32>> {
        self.text.encode(prompt.into())
    }

    /// The whole continuation or reply. To see it as it comes, or to write many at once, use [`start`](Self::start).
    pub fn generate<'a>(&self, prompt: impl Into<Prompt<'a>>, sampling: &Sampling) -> Result<Completion> {
        self.start(prompt, sampling)?.finish()
    }

    /// Checks a prompt and queues it. It advances while anyone waits for any text of this generator, so one thread can
    /// start many and then finish each.
    pub fn start<'a>(&self, prompt: impl Into<Prompt<'a>>, sampling: &Sampling) -> Result<Generation> {
        Generation::start(&self.engine, &self.text, prompt.into(), sampling)
    }

    /// A handle that streams to a callback.
    pub fn session(&self) -> Session<B> {
        Session(Generator { engine: self.engine.clone(), text: self.text.clone(), backend: PhantomData })
    }
}

impl<B: Backend> fmt::Debug for Generator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("context_length", &self.context_length()).finish_non_exhaustive()
    }
}

/// A text or conversation in progress. It shares its [generator](Generator)'s weights and cache without borrowing them,
/// so it can be stored or sent to another thread.
pub struct Session<B: Backend>(Generator<B>);

impl<B: Backend> Session<B> {
    /// Generates from a whole prompt, such as the conversation so far. `on_text` gets the text as it comes, in whole
    /// characters, and may break to stop it.
    pub fn stream<'a>(
        &mut self,
        prompt: impl Into<Prompt<'a>>,
        sampling: &Sampling,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Completion> {
        let mut generation = self.0.start(prompt, sampling)?;
        while let Some(piece) = generation.next() {
            if !piece.text.is_empty() && on_text(&piece.text).is_break() {
                generation.end(Ok(Finish::Cancelled));
            }
        }
        generation.finish()
    }
}

impl<B: Backend> fmt::Debug for Session<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
