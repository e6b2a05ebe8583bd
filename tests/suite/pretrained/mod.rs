//! Published architectures. Tiny checkpoints are compared with Transformers; `published` downloads real ones.

mod commands;
mod decoders;
mod encoders;
pub mod fixture;
mod hub;
mod published;
mod settings;
mod vision;
mod warnings;
