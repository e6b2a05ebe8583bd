//! What a caller may ask of a transcription.

/// How to transcribe. By default the language is detected, and the text is written in it.
///
/// ```
/// let options = marline::pretrained::TranscribeOptions::new().language("de").translate(true).beams(5);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TranscribeOptions {
    pub(super) language: Option<String>,
    pub(super) translate: Option<bool>,
    pub(super) prompt: String,
    pub(super) beams: Option<usize>,
    pub(super) temperature: f32,
    pub(super) tries_once: bool,
}

impl TranscribeOptions {
    /// The model's own settings.
    pub fn new() -> TranscribeOptions {
        TranscribeOptions::default()
    }

    /// The language that is spoken, as a code such as `de` or by its English name.
    pub fn language(self, language: impl Into<String>) -> TranscribeOptions {
        TranscribeOptions { language: Some(language.into()), ..self }
    }

    /// Writes English, whatever is spoken.
    pub fn translate(self, translate: bool) -> TranscribeOptions {
        TranscribeOptions { translate: Some(translate), ..self }
    }

    /// A text that the speech is taken to follow, to suggest names, spellings and a style. Only its end counts if it is
    /// longer than about 200 tokens.
    pub fn prompt(self, text: impl Into<String>) -> TranscribeOptions {
        TranscribeOptions { prompt: text.into(), ..self }
    }

    /// Searches for the likeliest text by following this many at once.
    pub fn beams(self, count: usize) -> TranscribeOptions {
        TranscribeOptions { beams: Some(count), ..self }
    }

    /// The temperature of the first try at each window, from 0 to 1. The draws are seeded.
    pub fn temperature(self, temperature: f32) -> TranscribeOptions {
        TranscribeOptions { temperature, ..self }
    }

    /// Whether a text that loops or is unlikely is tried again at higher temperatures, as it is by default.
    pub fn fallback(self, fallback: bool) -> TranscribeOptions {
        TranscribeOptions { tries_once: !fallback, ..self }
    }
}
