//! `marline import`

use std::path::PathBuf;

use marline::onnx::Model;

use crate::cli::failure::Outcome;
use crate::cli::parse::{assignment, graph_file};
use crate::cli::{inputs, overwrite, save};

/// Write an ONNX model as a graph file, with its weights beside it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline import model.onnx -o model.json
  marline import model.onnx --dim batch=1,length=512 -o fixed.json
  marline run model.json --inputs batch.npz")]
pub struct Args {
    /// The model to read
    #[arg(value_name = "FILE.onnx")]
    model: PathBuf,
    /// The graph file to write; for model.json, the weights go to model.weights.safetensors
    #[arg(long, short, value_name = "GRAPH", value_parser = graph_file)]
    output: PathBuf,
    /// Fix the size of a symbol, or the value of an input that is one integer
    #[arg(long, value_name = "SYMBOL=SIZE,...", value_delimiter = ',', value_parser = assignment::<usize>)]
    dim: Vec<(String, usize)>,
    /// The seed of the model's random ops, which is stored as the param `random_seed`
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(args: Args) -> Outcome {
    overwrite::spare_file(&args.output, &args.model, "the model")?;
    inputs::refuse_repeats("--dim", &args.dim)?;
    let sizes: Vec<_> = args.dim.iter().map(|(symbol, size)| (symbol.as_str(), *size)).collect();
    let (diagram, weights) = Model::open(&args.model)?.with_seed(args.seed).with_sizes(&sizes)?.import()?;
    save::graph_with_weights(diagram, &weights, &args.output, "weights")
}
