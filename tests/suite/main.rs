//! The integration tests, in one binary so that they link once.

mod api;
mod backends;
mod builder;
#[cfg(feature = "cli")]
mod cli;
mod control;
mod cost;
mod custom_ops;
mod deploying;
mod digits;
mod dims;
mod draw;
mod files;
#[cfg(feature = "cli")]
mod findings;
mod functors;
mod fusion;
mod gradients;
mod graph_files;
mod laws;
mod layers;
mod limits;
mod lora;
mod manual;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "onnx")]
mod onnx_answers;
#[cfg(feature = "onnx")]
mod onnx_ops;
#[cfg(feature = "onnx")]
mod onnx_writer;
mod ops;
#[cfg(feature = "cli")]
mod pretrained;
mod pytorch_files;
mod rewriting;
mod runs;
#[cfg(feature = "cli")]
mod saving;
mod scratch;
#[cfg(feature = "cli")]
mod selecting;
mod training;
mod version1;
mod version1_runs;
mod wires;
