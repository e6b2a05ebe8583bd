//! Published architectures. Tiny checkpoints are compared with Transformers; `published` downloads real ones.

mod adapters;
mod commands;
mod control;
mod decoders;
mod encoder_decoders;
mod encoders;
mod engine;
mod families;
mod finetuning;
pub mod fixture;
mod gguf;
mod hub;
mod onnx_only;
mod published;
#[cfg(feature = "serve")]
mod server;
mod settings;
mod speech;
mod tasks;
mod vision;
mod warnings;
