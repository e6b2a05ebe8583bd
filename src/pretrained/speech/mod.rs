//! Speech to text with Whisper: everything that it needs outside its diagram.

mod audio;
mod options;
mod silence;
mod timestamps;
mod transcriber;
mod transcript;
mod transcription;
mod window;

pub use audio::Audio;
pub use options::TranscribeOptions;
pub use transcriber::Transcriber;
pub use transcript::{Passage, Segment, Transcript};
pub use transcription::Transcription;
