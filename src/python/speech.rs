//! Speech to text.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Deserialize;

use super::calls::released;
use super::models::{Model, model};
use super::program::Backend;
use super::tensor::Tensor;
use super::{from_json, given};
use crate::Native;
use crate::pretrained::{self, Audio, Segment, TranscribeOptions};

#[derive(FromPyObject)]
enum Recording {
    Samples(Py<Tensor>, u32),
    Encoded(Py<PyBytes>),
    File(PathBuf),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    language: Option<String>,
    translate: Option<bool>,
    prompt: Option<String>,
    beams: Option<usize>,
    temperature: Option<f32>,
    fallback: Option<bool>,
}

impl From<Options> for TranscribeOptions {
    fn from(options: Options) -> Self {
        let mut own = given(Self::new(), options.language, Self::language);
        own = given(own, options.translate, Self::translate);
        own = given(own, options.prompt, Self::prompt);
        own = given(own, options.beams, Self::beams);
        own = given(own, options.temperature, Self::temperature);
        given(own, options.fallback, Self::fallback)
    }
}

/// The text, its language, its duration, and what was wrong with the file.
type Transcript = (String, Option<String>, f64, Vec<String>);

model!(Transcriber {
    /// Gives `on_passage` the segments of each window. An exception from it ends the work.
    fn transcribe(
        &self,
        py: Python<'_>,
        recording: Recording,
        options: &str,
        on_passage: &Bound<'_, PyAny>,
    ) -> PyResult<Transcript> {
        let audio = match &recording {
            Recording::Samples(samples, rate) => released(py, || Audio::from_samples(samples.get().0.to_vec()?, *rate)),
            Recording::Encoded(bytes) => {
                let bytes = bytes.as_bytes(py);
                released(py, || Audio::from_bytes(bytes.to_vec()))
            }
            Recording::File(path) => released(py, || Audio::open(path)),
        }?;
        let mut transcription = released(py, || self.0.start(audio, &from_json::<Options>(options)?.into()))?;
        while let Some(passage) = released(py, || transcription.next().transpose())? {
            let segments = passage.segments.into_iter().map(|Segment { start, end, text, .. }| (start, end, text));
            on_passage.call1((Vec::from_iter(segments),))?;
            py.check_signals()?;
        }
        let transcript = released(py, || transcription.finish())?;
        Ok((transcript.text, transcript.language, transcript.duration, transcript.warnings))
    }
});
