//! One window of sound on the engine: which language it is in, whether anyone speaks, and what they say.
//!
//! The thresholds and the rising temperatures are those of Whisper's own way of decoding.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::{TranscribeOptions, timestamps};
use crate::pretrained::generation::Source;
use crate::pretrained::hearing::Settings;
use crate::pretrained::{Generator, Sampling};
use crate::{Backend, Result};

const NO_SPEECH: f32 = 0.6;
const LEAST_MEAN_LOGPROB: f32 = -1.0;
const MOST_COMPRESSION: f32 = 2.4;
const TEMPERATURE_STEP: f32 = 0.2;
/// More than all that can follow the start token: the languages, and the token for no speech.
const OPENINGS: usize = 128;

/// The sound is encoded once, for all the texts that are tried on it.
pub(super) struct Window<'a, B: Backend> {
    generator: &'a Generator<B>,
    settings: &'a Settings,
    source: Arc<Source>,
}

/// What the model makes of a window before it writes.
pub(super) struct Impression {
    /// None for a model of English alone.
    pub language: Option<&'static str>,
    pub no_speech: f32,
}

/// One try at a window's text.
pub(super) struct Reading {
    /// With the timestamps.
    pub tokens: Vec<u32>,
    pub temperature: f32,
    pub mean_logprob: f32,
    pub compression_ratio: f32,
}

impl<'a, B: Backend> Window<'a, B> {
    pub fn new(generator: &'a Generator<B>, settings: &'a Settings, samples: &[f32]) -> Window<'a, B> {
        let mut padded = samples.to_vec();
        padded.resize(settings.window, 0.0);
        Window { generator, settings, source: Source::of_sound(padded, settings.positions) }
    }

    pub fn impression(&self) -> Result<Impression> {
        let Settings { tokens, languages, .. } = self.settings;
        let one_step = Sampling::new().max_tokens(1).ignore_eos(true).beams(1).temperature(0.0).logprobs(OPENINGS);
        let step = self.generator.start_on(&self.source, &[tokens.start], &one_step)?.finish()?;
        let likeliest = step.logprobs.first().map_or(&[][..], |first| &first.top);
        let language_of = |token: u32| languages.iter().find(|&&(_, own)| own == token).map(|&(code, _)| code);
        let no_speech = likeliest.iter().find(|each| each.token == tokens.no_speech);
        Ok(Impression {
            language: likeliest.iter().find_map(|each| language_of(each.token)),
            no_speech: no_speech.map_or(0.0, |each| libm::expf(each.logprob)),
        })
    }

    /// The text after these tokens, unless nobody speaks. One that loops or is unlikely is tried again, more at random;
    /// if all are so, the likeliest that does not loop is kept.
    pub fn read(&self, opening: &[u32], no_speech: f32, options: &TranscribeOptions) -> Result<Option<Reading>> {
        let rising = (0u8..).map(|tries| options.temperature + f32::from(tries) * TEMPERATURE_STEP);
        let mut failed = Vec::new();
        for temperature in rising.take_while(|&temperature| temperature <= 1.0) {
            let reading = self.try_at(temperature, opening, options.beams)?;
            let is_unlikely = reading.mean_logprob < LEAST_MEAN_LOGPROB;
            if no_speech > NO_SPEECH && (is_unlikely || reading.loops()) {
                return Ok(None);
            }
            if options.tries_once || (!is_unlikely && !reading.loops()) {
                return Ok(Some(reading));
            }
            failed.push(reading);
        }
        Ok(failed.into_iter().max_by(|a, b| b.loops().cmp(&a.loops()).then(a.mean_logprob.total_cmp(&b.mean_logprob))))
    }

    fn try_at(&self, temperature: f32, opening: &[u32], beams: Option<usize>) -> Result<Reading> {
        let Settings { tokens, latest_start, .. } = *self.settings;
        let start = opening.len();
        let sampling = Sampling::new().max_tokens(self.generator.context_length() / 2).logprobs(0);
        let sampling = sampling
            .logits_processor(move |all, logits| timestamps::restrict(&all[start..], logits, tokens, latest_start));
        let sampling = match beams {
            _ if temperature > 0.0 => sampling.temperature(temperature).top_k(0).seed(temperature.to_bits().into()),
            Some(beams) => sampling.temperature(0.0).beams(beams),
            None => sampling.temperature(0.0),
        };
        let written = self.generator.start_on(&self.source, opening, &sampling)?.finish()?;
        let words = Vec::from_iter(written.tokens.iter().copied().filter(|&token| token < tokens.end));
        // The end token counts as one more.
        let mean_logprob =
            written.logprobs.iter().map(|each| each.logprob).sum::<f32>() / (written.tokens.len() + 1) as f32;
        let compression_ratio = compression_ratio(&self.generator.tokenizer().decode(&words)?);
        Ok(Reading { tokens: written.tokens, temperature, mean_logprob, compression_ratio })
    }
}

impl Reading {
    fn loops(&self) -> bool {
        self.compression_ratio > MOST_COMPRESSION
    }
}

fn compression_ratio(text: &str) -> f32 {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    compressed.map_or(0.0, |bytes| text.len() as f32 / bytes.len() as f32)
}
