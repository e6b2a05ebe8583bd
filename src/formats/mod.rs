//! The files that marline reads and writes.

mod atomic;
mod checkpoint;
mod csv;
mod graph;
mod inputs;
mod json;
mod literal;
mod npy;
mod npz;
#[cfg(feature = "onnx")]
pub mod onnx;
mod safetensors;
mod tensor_file;
mod text;

pub use atomic::{AtomicFile, write};
pub use csv::Table;
pub(crate) use graph::{FailedLoad, FaultyBox};
pub use inputs::{read_input, read_inputs};
pub use npy::NpyWriter;
pub(crate) use text::{parse_json, read_text};
