//! The files that marline reads and writes.

mod atomic;
pub(crate) mod checkpoint;
mod csv;
pub mod files;
mod gguf;
mod graph;
mod inputs;
mod json;
mod literal;
mod memory;
mod npy;
mod npz;
mod pytorch;
mod safetensors;
mod source;
mod tensor_file;
mod text;

pub(crate) use atomic::{AtomicFile, write};
#[cfg(feature = "hub")]
pub(crate) use checkpoint::{open_checkpoint, stays_inside};
#[cfg(feature = "hub")]
pub(crate) use gguf::{Gguf, split_name};
pub(crate) use graph::{FailedLoad, FaultyBox};
pub(crate) use tensor_file::check_save_over;
#[cfg(feature = "pretrained")]
pub(crate) use text::read_json;
pub(crate) use text::{parse_json, read_text};
