//! A recording of any length, heard a window at a time. Each starts where the last whole segment ended.

use std::fmt;

use super::timestamps::{self, Timed};
use super::window::{Reading, Window};
use super::{Audio, Passage, Segment, TranscribeOptions, Transcriber, Transcript, silence};
use crate::Backend;
use crate::error::{Error, Result, ensure, error, listed};
use crate::pretrained::hearing::code_of;

/// Samples of silence that are left before a sound. A window's text has to start within its first second.
const LEAD: usize = 5 * silence::FRAME;
const PROMPT_BYTES: usize = 16 << 10;

/// A recording that is being transcribed, as an iterator of its passages. An error is its last item. It holds one
/// window of the sound.
#[must_use]
pub struct Transcription<'a, B: Backend> {
    transcriber: &'a Transcriber<B>,
    audio: Audio,
    options: TranscribeOptions,
    /// The tokens of the caller's prompt, after the one that marks them.
    prompt: Vec<u32>,
    /// Those that have been read and not yet heard, and how many came before them.
    samples: Vec<f32>,
    heard: u64,
    /// Once it is known.
    language: Option<&'static str>,
    segments: Vec<Segment>,
    failure: Option<Error>,
}

impl<'a, B: Backend> Transcription<'a, B> {
    pub(super) fn new(transcriber: &'a Transcriber<B>, audio: Audio, options: &TranscribeOptions) -> Result<Self> {
        let temperature = options.temperature;
        ensure!((0.0..=1.0).contains(&temperature), Attribute, "the temperature is {temperature}; use 0 to 1");
        Ok(Transcription {
            prompt: transcriber.prompt(&options.prompt)?,
            language: transcriber.language(options)?,
            segments: Vec::new(),
            options: options.clone(),
            samples: Vec::new(),
            heard: 0,
            failure: None,
            transcriber,
            audio,
        })
    }

    /// Hears the rest, and gives the whole; or the error that ended the passages.
    pub fn finish(mut self) -> Result<Transcript> {
        self.by_ref().for_each(drop);
        self.failure.map_or(Ok(()), Err)?;
        Ok(Transcript {
            text: self.segments.iter().map(|segment| &*segment.text).collect::<String>().trim().into(),
            language: self.language.map(String::from),
            duration: self.transcriber.settings.seconds(self.heard),
            warnings: self.audio.warnings(),
            segments: self.segments,
        })
    }

    fn next_passage(&mut self) -> Result<Option<Passage>> {
        let settings = &self.transcriber.settings;
        self.audio.fill(&mut self.samples, settings.window, settings.log_mel.rate as u32)?;
        let sound = &self.samples[..self.samples.len().min(settings.window)];
        let (segments, length) = match silence::silent_start(sound) {
            _ if sound.is_empty() => return Ok(None),
            silent if silent > 2 * LEAD && silent < sound.len() => (Vec::new(), silent - LEAD),
            _ if silence::is_speechless(sound) => (Vec::new(), sound.len()),
            _ => self.listen(sound.len())?,
        };
        self.samples.drain(..length);
        self.heard += length as u64;
        self.segments.extend_from_slice(&segments);
        Ok(Some(Passage { end: settings.seconds(self.heard), segments }))
    }

    /// The segments in so many of the samples, and how many of those they account for.
    fn listen(&mut self, length: usize) -> Result<(Vec<Segment>, usize)> {
        let Transcriber { generator, settings } = self.transcriber;
        let window = Window::new(generator, settings, &self.samples[..length]);
        let impression = window.impression()?;
        let language = self.language.or(impression.language).unwrap_or("en");
        let Some(reading) = window.read(&self.opening(language), impression.no_speech, &self.options)? else {
            return Ok((Vec::new(), length));
        };
        let (timed, resume) = timestamps::read(&reading.tokens, settings.tokens.first_timestamp());
        let mut segments = Vec::new();
        for timed in timed {
            segments.extend(self.segment(timed, length, &reading, impression.no_speech)?);
        }
        if !segments.is_empty() {
            self.language = Some(language);
        }
        Ok((segments, resume.map_or(length, |position| self.sample_at(position).clamp(1, length))))
    }

    /// The tokens that tell the decoder what to do.
    fn opening(&self, language: &str) -> Vec<u32> {
        let settings = &self.transcriber.settings;
        let translates = self.options.translate.unwrap_or(settings.translates);
        let task = if translates { settings.tokens.translate } else { settings.tokens.transcribe };
        let language = settings.languages.iter().find(|(code, _)| *code == language);
        let orders = language.into_iter().flat_map(|&(_, token)| [token, task]);
        self.prompt.iter().copied().chain([settings.tokens.start]).chain(orders).collect()
    }

    fn sample_at(&self, position: usize) -> usize {
        let settings = &self.transcriber.settings;
        position * (settings.window / settings.positions)
    }

    /// None if it has no text, or lies where there is no sound.
    fn segment(&self, timed: Timed, length: usize, reading: &Reading, no_speech: f32) -> Result<Option<Segment>> {
        let Transcriber { generator, settings } = self.transcriber;
        let start = self.sample_at(timed.start).min(length);
        let end = timed.end.map_or(length, |end| self.sample_at(end).min(length));
        let text = generator.tokenizer().decode(timed.text)?;
        if text.trim().is_empty() || start >= end || silence::silent_start(&self.samples[start..end]) == end - start {
            return Ok(None);
        }
        let Reading { temperature, mean_logprob, compression_ratio, .. } = *reading;
        let [start, end] = [start, end].map(|sample| settings.seconds(self.heard + sample as u64));
        Ok(Some(Segment {
            start,
            end,
            text,
            tokens: timed.text.into(),
            temperature,
            mean_logprob,
            compression_ratio,
            no_speech_probability: no_speech,
        }))
    }
}

impl<B: Backend> Transcriber<B> {
    /// The language that is spoken, unless it is to be detected.
    fn language(&self, options: &TranscribeOptions) -> Result<Option<&'static str>> {
        let known = match &self.settings.languages[..] {
            [] => vec!["en"],
            languages => languages.iter().map(|&(code, _)| code).collect(),
        };
        let can_translate = known.len() > 1 || options.translate != Some(true);
        ensure!(can_translate, Attribute, "the model knows English alone, and so cannot translate");
        let Some(asked) = &options.language else { return Ok(self.settings.language) };
        let unknown = || {
            let error =
                error!(Attribute, "the model does not know the language `{:.40}`", asked.escape_debug().to_string());
            error.note(format!("it knows: {}", listed(&known)))
        };
        code_of(asked).filter(|code| known.contains(code)).map(Some).ok_or_else(unknown)
    }

    fn prompt(&self, text: &str) -> Result<Vec<u32>> {
        if text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let text = format!(" {}", text[text.ceil_char_boundary(text.len().saturating_sub(PROMPT_BYTES))..].trim());
        let tokens = self.generator.tokenizer().encode_as_text(&text)?;
        // The other half of the context is for the new text, and four tokens frame the two.
        let room = (self.generator.context_length() / 2).saturating_sub(4);
        Ok([&[self.settings.tokens.previous], &tokens[tokens.len().saturating_sub(room)..]].concat())
    }
}

impl<B: Backend> Iterator for Transcription<'_, B> {
    type Item = Result<Passage>;

    fn next(&mut self) -> Option<Result<Passage>> {
        if self.failure.is_some() {
            return None;
        }
        self.next_passage().inspect_err(|cause| self.failure = Some(cause.clone())).transpose()
    }
}

impl<B: Backend> fmt::Debug for Transcription<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcription").field("segments", &self.segments.len()).finish_non_exhaustive()
    }
}
