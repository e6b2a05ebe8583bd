//! Models by name from the Hugging Face Hub, or from a folder in its layout.
//!
//! Downloads go to the cache that the Hub's own clients use, and obey `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN`,
//! `HF_ENDPOINT` and `HF_HUB_OFFLINE`. A file that is in the cache is used without a word to the network.
//!
//! ```no_run
//! use marline::hub::Source;
//!
//! let source = Source::new("openai-community/gpt2")
//!     .revision("main")
//!     .on_progress(|progress| eprintln!("{}: {} bytes", progress.file, progress.done));
//! let weights = source.weights()?;
//! let tokenizer = source.file("tokenizer.json")?;
//! # Ok::<(), marline::Error>(())
//! ```

mod cache;
mod choice;
mod download;
mod environment;
mod files;
mod http;
mod remote;
mod repository;
mod retry;
mod source;

#[cfg(feature = "pretrained")]
pub(crate) use files::Files;
pub use repository::Progress;
pub use source::Source;
