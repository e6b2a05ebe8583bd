//! What a transcriber gives.

use crate::pretrained::hearing::LANGUAGES;

/// All that was said in a recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transcript {
    /// The segments' texts, with no space at either end.
    pub text: String,
    /// The code of the language that was spoken, such as `en`. None if it was to be detected, and nobody spoke.
    pub language: Option<String>,
    /// The length of the recording, in seconds.
    pub duration: f64,
    /// In order.
    pub segments: Vec<Segment>,
    /// What was wrong with the recording's file, such as damage that was passed over.
    pub warnings: Vec<String>,
}

impl Transcript {
    /// The English name of its language, in lower case.
    pub fn language_name(&self) -> Option<&'static str> {
        LANGUAGES.iter().find(|(code, _)| Some(*code) == self.language.as_deref()).map(|&(_, name)| name)
    }
}

/// A phrase or a sentence, with its times in seconds from the start of the recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// As the model wrote it, with the space that parts it from the one before in languages that have spaces.
    pub text: String,
    /// The text's tokens.
    pub tokens: Vec<u32>,
    /// That of the try which was kept. This and the rest are of the whole window that the segment was heard in.
    pub temperature: f32,
    /// The mean log probability of the tokens.
    pub mean_logprob: f32,
    /// The text's bytes over those that zlib makes of it, which is high if it repeats itself.
    pub compression_ratio: f32,
    /// The model's probability that nobody speaks.
    pub no_speech_probability: f32,
}

/// The next stretch of a [`Transcription`](super::Transcription), of up to 30 seconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passage {
    /// How many seconds of the recording have been heard with it.
    pub end: f64,
    /// Empty if nobody spoke.
    pub segments: Vec<Segment>,
}
