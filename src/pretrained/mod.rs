//! Published checkpoints, by name or from a folder: [`Generator`], [`Embedder`], [`Reranker`], [`TextClassifier`]
//! and [`Tagger`] for texts, and [`Classifier`] and [`ImageEmbedder`] for images.
//!
//! Each is a diagram prepared once for a backend, and is `Send + Sync`: load it once and share it between threads.
//! A setting that would change its results and is not implemented is an error. One that is not known is listed in the
//! model's `warnings`; nothing is printed.
//!
//! ```no_run
//! use marline::pretrained::{Embedder, Model};
//! use marline::{Native, Quantization};
//!
//! let model = Model::new("sentence-transformers/all-MiniLM-L6-v2").quantized(Quantization::Q8);
//! let embedder = Embedder::load(Native::new(), model)?;
//! for vector in embedder.embed(["A rope is made of strands.", "Hi"])?.rows() {
//!     println!("{vector:?}");
//! }
//! # Ok::<(), marline::Error>(())
//! ```

mod adapting;
mod architectures;
mod batch;
mod checkpoint;
mod classifier;
mod config;
mod embedder;
mod finetune;
mod generation;
mod hearing;
mod image_embedder;
mod labels;
mod merged;
mod model;
mod reranker;
mod sentence;
mod speech;
mod state;
mod tagging;
mod task;
mod text_classifier;
mod tokenizer;
mod vision;

pub use classifier::Classifier;
pub use embedder::{Embedder, Embeddings};
pub use finetune::{Evaluation, Example, Finetune, FinetuneStep, Finetuning};
pub use generation::{
    Activity, Canceller, Completion, EngineOptions, Finish, Generation, Generator, Grammar, LanguageModel, Logprob,
    Message, Piece, Prompt, Sampler, Sampling, Session, Tool, ToolCall, ToolChoice, Tools, TopLogprob,
};
pub use image_embedder::ImageEmbedder;
pub use labels::{Labels, Prediction};
pub use model::Model;
pub use reranker::{Reranker, Scores};
pub use speech::{Audio, Passage, Segment, TranscribeOptions, Transcriber, Transcript, Transcription};
pub use state::{CausalAttention, DecoderLayer, DecoderState};
pub use tagging::{Entities, Entity, Tagger};
pub use task::Task;
pub use text_classifier::{Classifications, TextClassifier};
pub use tokenizer::Tokenizer;
pub use vision::Image;
