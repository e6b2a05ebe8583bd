//! Fine-tuning a published model: examples become an adapter, by way of a loss and the trainer.

mod classifier;
mod example;
mod language;
mod objective;
mod rows;
mod run;
mod settings;
mod start;

pub use example::Example;
pub use run::{Evaluation, FinetuneStep, Finetuning};
pub use settings::Finetune;
