//! A speech model, ready to listen.

use std::fmt;

use super::{Audio, TranscribeOptions, Transcript, Transcription};
use crate::Backend;
use crate::error::{Result, error};
use crate::pretrained::hearing::Settings;
use crate::pretrained::{Activity, EngineOptions, Generator, Model, Task};

/// Whisper, with its tokenizer and KV cache. Threads that share one are batched together.
///
/// ```no_run
/// use marline::Native;
/// use marline::pretrained::{Audio, TranscribeOptions, Transcriber};
///
/// # let samples = vec![0.0; 48_000];
/// let transcriber = Transcriber::load(Native::new(), "openai/whisper-base")?;
/// let transcript = transcriber.transcribe(Audio::from_samples(samples, 48_000)?, &TranscribeOptions::new())?;
/// println!("{}", transcript.text);
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Transcriber<B: Backend> {
    pub(super) generator: Generator<B>,
    pub(super) settings: Settings,
}

impl<B: Backend> Transcriber<B> {
    /// Loads a Whisper model, downloading it if need be.
    pub fn load(backend: B, model: impl Into<Model>) -> Result<Transcriber<B>> {
        Transcriber::with_options(backend, model, EngineOptions::new())
    }

    /// The same, with settings for the engine.
    pub fn with_options(backend: B, model: impl Into<Model>, options: EngineOptions) -> Result<Transcriber<B>> {
        let generator = Generator::for_task(backend, model.into().into(), options, Task::Transcribe)?;
        let settings = generator.speech().cloned().ok_or_else(|| error!(Model, "the model takes no sound"))?;
        Ok(Transcriber { generator, settings })
    }

    /// What may make its results differ from the published model's, such as settings that are not known.
    pub fn warnings(&self) -> &[String] {
        self.generator.warnings()
    }

    /// How busy it is.
    pub fn activity(&self) -> Activity {
        self.generator.activity()
    }

    /// All that is said. To see it as it comes, use [`start`](Self::start).
    pub fn transcribe(&self, audio: Audio, options: &TranscribeOptions) -> Result<Transcript> {
        self.start(audio, options)?.finish()
    }

    /// Checks the options. The recording is read and heard as the transcription is iterated.
    pub fn start(&self, audio: Audio, options: &TranscribeOptions) -> Result<Transcription<'_, B>> {
        Transcription::new(self, audio, options)
    }
}

impl<B: Backend> fmt::Debug for Transcriber<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcriber").finish_non_exhaustive()
    }
}
