//! How a Whisper checkpoint takes in sound. The engine needs this to describe the model, and `speech` to decode with it.

mod languages;
mod log_mel;
mod settings;

pub(super) use languages::{LANGUAGES, code_of};
pub(super) use settings::{Settings, Tokens};
