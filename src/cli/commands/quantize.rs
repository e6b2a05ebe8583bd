//! `marline quantize`

use std::path::PathBuf;

use marline::files::AtomicFile;

use crate::cli::failure::Outcome;
use crate::cli::graph::{GraphArgs, WeightsArgs};
use crate::cli::model::Quantize;
use crate::cli::parse::graph_file;
use crate::cli::{output, save};

/// Write a graph and its weights in narrower arithmetic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline quantize model.onnx --to bf16 -o model.json
  marline quantize model.json --weights trained.safetensors --to q8 -o small.json")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten)]
    weights: WeightsArgs,
    /// The arithmetic of the products with stored weights
    #[arg(long, value_name = "FORMAT")]
    to: Quantize,
    /// The graph file to write; for small.json, the weights go to small.weights.safetensors
    #[arg(short, long, value_name = "GRAPH2", value_parser = graph_file)]
    output: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    for written in [&args.output, &save::weights_beside(&args.output, "weights")?] {
        graph.spare_from(written)?;
        args.weights.spare_from(written)?;
    }
    AtomicFile::check(&args.output)?;
    let (diagram, weights) = graph.diagram.quantize(&args.weights.open(&graph)?, args.to.quantization())?;
    let before = graph.diagram.params();
    if diagram.params().iter().all(|param| before.iter().any(|old| old.name() == param.name())) {
        output::warning(format_args!(
            "the graph has no product with stored f32 weights that {} can take",
            args.to.tag()
        ));
    }
    save::graph_with_weights(diagram, &weights, &args.output, "weights")
}
