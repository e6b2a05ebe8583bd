//! Writing text: everything that a language model needs outside its diagram.

mod defaults;
mod detokenizer;
mod generator;
mod language_model;
mod prompt;
mod sampler;
mod sampling;
mod session;
mod template;

pub(super) use defaults::SETTINGS;
pub use generator::Generator;
pub use prompt::{Message, Prompt};
pub use sampling::Sampling;
pub use session::{Completion, Finish, Session};
