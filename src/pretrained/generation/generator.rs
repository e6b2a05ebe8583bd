//! A language model, ready to write.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::engine::{Activity, Engine, EngineOptions, Source};
use super::text::{EncoderSide, Takes, TextSide};
use super::{Completion, Finish, Generation, LanguageModel, Prompt, Sampling};
use crate::Backend;
use crate::error::{Result, ensure};
use crate::pretrained::{Model, Task, Tokenizer, hearing};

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
    /// Loads a decoder, or an encoder-decoder such as T5, whose prompt is its source. It is downloaded if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Generator<B>> {
        Generator::with_options(backend, model.into(), EngineOptions::new())
    }

    /// Loads a published model or one's own, with settings for the engine.
    pub fn with_options(backend: B, model: impl Into<LanguageModel>, options: EngineOptions) -> Result<Generator<B>> {
        Generator::for_task(backend, model.into(), options, Task::Generate)
    }

    pub(crate) fn for_task(
        backend: B,
        model: LanguageModel,
        mut options: EngineOptions,
        task: Task,
    ) -> Result<Generator<B>> {
        let (described, mut text) = model.open(options.cache_dtype, task)?;
        let mut draft = None;
        if let Some(model) = options.draft.take() {
            let (described, own) = model.open(options.cache_dtype, Task::Generate)?;
            let are_decoders = text.encoder.is_none() && own.encoder.is_none();
            ensure!(are_decoders, Unsupported, "an encoder-decoder can neither have a draft model nor be one");
            ensure!(
                own.tokenizer.has_tokens_of(&text.tokenizer),
                Model,
                "the draft model has another tokenizer than the model"
            );
            text.warnings.extend(own.warnings);
            draft = Some(described);
        }
        let own_context = described.context;
        let own_source = described.longest_source;
        let engine = Engine::new(backend, described, draft, text.defaults.guidance, &options)?;
        if engine.context < own_context {
            text.warnings.push(format!(
                "the cache has room for {} of the model's {own_context} tokens of context",
                engine.context
            ));
        }
        if engine.longest_source < own_source {
            let lack = format!("the cache has room for {} of a source's {own_source} positions", engine.longest_source);
            // A sound always takes them all.
            ensure!(task == Task::Generate, Limit, "{lack}");
            text.warnings.push(lack);
        }
        Ok(Generator { engine: Arc::new(engine), text: Arc::new(text), backend: PhantomData })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        &self.text.warnings
    }

    /// The most tokens that a prompt and its continuation may have together. An encoder-decoder's source does not
    /// count towards them.
    pub fn context_length(&self) -> usize {
        self.engine.context
    }

    /// The most new tokens when [`Sampling`] sets none: an encoder-decoder's own length, if its checkpoint has one.
    pub fn max_tokens(&self) -> Option<usize> {
        self.text.max_tokens()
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

    pub(crate) fn speech(&self) -> Option<&hearing::Settings> {
        if let Some(EncoderSide { takes: Takes::Sound(settings), .. }) = &self.text.encoder {
            Some(settings)
        } else {
            None
        }
    }

    /// Queues the text that the decoder writes after these tokens. A source that is kept is encoded only once.
    pub(crate) fn start_on(&self, source: &Arc<Source>, tokens: &[u32], sampling: &Sampling) -> Result<Generation> {
        let prompt = Prompt::Tokens(tokens);
        Generation::queue(&self.engine, &self.text, prompt, tokens.to_vec(), Some(source.clone()), sampling)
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
            let piece = piece?;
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
