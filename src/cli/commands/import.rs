//! `marline import`

use std::path::PathBuf;

use marline::onnx::Model;

use crate::cli::failure::Outcome;
use crate::cli::{overwrite, save};

/// Write an ONNX model as a graph file, with its weights beside it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline import model.onnx -o model.json
  marline run model.json --inputs batch.npz")]
pub struct Args {
    /// The model to read
    #[arg(value_name = "FILE.onnx")]
    model: PathBuf,
    /// The graph file to write; for model.json, the weights go to model.weights.safetensors
    #[arg(long, short, value_name = "GRAPH")]
    output: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    overwrite::spare_file(&args.output, &args.model, "the model")?;
    let (diagram, weights) = Model::open(&args.model)?.import()?;
    save::graph_with_weights(diagram, &weights, &args.output, "weights")
}
