//! Published checkpoints, by name or from a folder: [`Generator`], [`Embedder`], [`Reranker`] and [`Classifier`].
//!
//! Each is a diagram prepared once for a backend, and can be shared between threads.

mod architectures;
mod batch;
mod classifier;
mod config;
mod embedder;
mod generator;
mod model;
mod pooling;
mod reranker;
mod session;
mod text;
mod vision;

pub use classifier::{Classifier, Prediction};
pub use embedder::{Embedder, Embeddings};
pub use generator::{Generator, Prompt};
pub use model::Model;
pub use reranker::Reranker;
pub use session::{Completion, Finish, Session};
pub use text::{Message, Sampling};
pub use vision::Image;
