//! Writing text: everything that a language model needs outside its diagram.

mod completion;
mod defaults;
mod described;
mod detokenizer;
mod engine;
mod generator;
mod grammar;
mod language_model;
mod marking;
mod prompt;
mod published;
mod reply;
mod sampler;
mod sampling;
mod stream;
mod template;
mod text;
mod tools;
mod writer;

pub use completion::{Completion, Finish, Logprob, Piece, TopLogprob};
pub(super) use engine::Source;
pub use engine::{Activity, EngineOptions};
pub use generator::{Generator, Session};
pub use grammar::Grammar;
pub use language_model::LanguageModel;
pub(super) use marking::{Marked, Marker};
pub use prompt::{Message, Prompt};
pub use sampler::Sampler;
pub(super) use sampler::{argmax, log_total};
pub use sampling::Sampling;
pub use stream::{Canceller, Generation};
pub use tools::{Tool, ToolCall, ToolChoice, Tools};
