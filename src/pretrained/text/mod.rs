//! Between text and tokens: everything that a language model needs outside its diagram.

mod detokenizer;
mod sampling;
mod template;
mod tokenizer;

pub(super) use detokenizer::Detokenizer;
pub use sampling::Sampling;
pub(super) use sampling::{Defaults, Sampler};
pub use template::Message;
pub(super) use template::{Template, special_token};
pub(super) use tokenizer::{Tokenizer, Tokens};
