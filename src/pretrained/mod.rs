//! Published checkpoints, by name or from a folder: [`Generator`], [`Embedder`], [`Reranker`] and [`Classifier`].
//!
//! Each is a diagram prepared once for a backend, and is `Send + Sync`: load it once and share it between threads.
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

mod architectures;
mod batch;
mod checkpoint;
mod classifier;
mod config;
mod embedder;
mod generation;
mod model;
mod pooling;
mod reranker;
mod tokenizer;
mod vision;

pub use classifier::{Classifier, Prediction};
pub use embedder::{Embedder, Embeddings};
pub use generation::{Completion, Finish, Generator, Message, Prompt, Sampling, Session};
pub use model::Model;
pub use reranker::{Reranker, Scores};
pub use vision::Image;
