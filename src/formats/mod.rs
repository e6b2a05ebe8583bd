//! The files that marline reads and writes.

mod atomic;
mod checkpoint;
mod csv;
pub mod files;
mod graph;
mod inputs;
mod json;
mod literal;
mod npy;
mod npz;
mod safetensors;
mod tensor_file;
mod text;

pub(crate) use atomic::{AtomicFile, write};
pub(crate) use graph::{FailedLoad, FaultyBox};
pub(crate) use text::{parse_json, read_text};
