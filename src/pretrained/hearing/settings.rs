//! What a Whisper checkpoint says of its windows and its special tokens.

use super::languages::{LANGUAGES, code_of};
use super::log_mel::LogMel;
use crate::error::{Result, error};
use crate::pretrained::Tokenizer;
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::config::Config;

/// Models for English alone have one token fewer than this.
const LEAST_MULTILINGUAL_VOCABULARY: usize = 51_865;

#[derive(Clone)]
pub(crate) struct Settings {
    pub log_mel: LogMel,
    /// The samples that the encoder takes, and the positions that it gives.
    pub window: usize,
    pub positions: usize,
    pub tokens: Tokens,
    /// Each language's code and token. A model for English alone is told none.
    pub languages: Vec<(&'static str, u32)>,
    /// What the checkpoint does unless the caller says otherwise.
    pub language: Option<&'static str>,
    pub translates: bool,
    /// The latest timestamp that a window's text may start with.
    pub latest_start: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Tokens {
    /// Those before it are text.
    pub end: u32,
    pub start: u32,
    pub previous: u32,
    pub transcribe: u32,
    pub translate: u32,
    pub no_speech: u32,
    pub no_timestamps: u32,
}

impl Tokens {
    /// That of the window's start. Each later token is one of the encoder's positions further.
    pub fn first_timestamp(&self) -> u32 {
        self.no_timestamps + 1
    }
}

impl Settings {
    pub(in crate::pretrained) fn read(
        checkpoint: &Checkpoint,
        generation: &Config,
        tokenizer: &Tokenizer,
        [bands, frames, positions]: [usize; 3],
    ) -> Result<Settings> {
        // The tokenizer has these too. Timestamps are always written, though not those of single words.
        generation.ignore(&["lang_to_id", "task_to_id", "no_timestamps_token_id", "prev_sot_token_id"]);
        generation.ignore(&["return_timestamps", "alignment_heads"]);
        let vocabulary = checkpoint.config.size("vocab_size")?;
        let find = |name: &str| tokenizer.token_id(&format!("<|{name}|>")).filter(|&id| (id as usize) < vocabulary - 1);
        let need = |name| find(name).ok_or_else(|| error!(Model, "{} has no token `<|{name}|>`", checkpoint.files));
        let tokens = Tokens {
            end: need("endoftext")?,
            start: need("startoftranscript")?,
            previous: need("startofprev")?,
            transcribe: need("transcribe")?,
            translate: need("translate")?,
            no_speech: find("nocaptions").map_or_else(|| need("nospeech"), Ok)?,
            no_timestamps: need("notimestamps")?,
        };
        let is_multilingual = generation.get_or("is_multilingual", vocabulary >= LEAST_MULTILINGUAL_VOCABULARY)?;
        let languages = LANGUAGES.iter().filter(|_| is_multilingual).filter_map(|&(code, _)| Some((code, find(code)?)));
        let languages = Vec::from_iter(languages);

        // Older checkpoints fix their language and task by the tokens at these places.
        let forced: Vec<(usize, Option<u32>)> = generation.get_or("forced_decoder_ids", Vec::new())?;
        let is_forced = |token: u32| forced.iter().any(|&(_, own)| own == Some(token));
        let language = match generation.get::<String>("language")? {
            Some(name) => Some(code_of(&name).ok_or_else(|| generation.invalid("language", "it is not known"))?),
            None => languages.iter().find(|&&(_, token)| is_forced(token)).map(|&(code, _)| code),
        };
        let usual_task = if is_forced(tokens.translate) { "translate" } else { "transcribe" };
        let log_mel = LogMel::read(&checkpoint.optional("preprocessor_config.json")?, bands)?;
        Ok(Settings {
            window: frames * log_mel.hop,
            translates: generation.choice("task", usual_task, &[("transcribe", false), ("translate", true)])?,
            latest_start: generation.get("max_initial_timestamp_index")?,
            log_mel,
            positions,
            tokens,
            languages,
            language,
        })
    }

    pub fn seconds(&self, samples: u64) -> f64 {
        samples as f64 / self.log_mel.rate as f64
    }
}
