//! `marline export`

use std::path::PathBuf;

use crate::cli::failure::Outcome;
use crate::cli::model::{self, ModelArgs};
use crate::cli::{overwrite, save};

/// Write a published model as a graph file, whose params are those of the untouched checkpoint
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline export distilbert/distilgpt2 -o gpt2.json
  marline run gpt2.json --input input_ids='[[464, 2106]]'")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The graph file to write; quantized weights go beside it
    #[arg(long, short, value_name = "GRAPH")]
    output: PathBuf,
    /// Write a language model's decoding step, which takes and gives each layer's keys and values
    #[arg(long)]
    cache: bool,
}

pub fn run(args: Args) -> Outcome {
    overwrite::spare_model(&args.output, &args.model.model)?;
    let model = args.model.model();
    let (diagram, weights) = if args.cache { model.decoding_step()? } else { model.diagram()? };
    model::warn(&model.warnings()?);
    let published = args.model.source().weights()?;
    match args.model.quantize {
        Some(format) => save::graph_with_weights(diagram, &weights, &args.output, format.tag()),
        // A graph names one place for its weights, and a sentence model's later modules have files of their own.
        None if weights.names().any(|name| !published.contains(name)) => {
            save::graph_with_weights(diagram, &weights, &args.output, "weights")
        }
        None => save::graph(&diagram.with_weights_location(checkpoint_location(&args)?), &args.output),
    }
}

/// The checkpoint as the graph file names it: by its path or its id.
fn checkpoint_location(args: &Args) -> Outcome<String> {
    let ModelArgs { model, revision, .. } = &args.model;
    if model.exists() {
        return save::location(&save::resolved(model)?, &args.output);
    }
    let name = model.to_string_lossy();
    let id = name.trim_start_matches("hf:");
    Ok(match revision {
        Some(revision) => format!("hf:{}@{revision}", id.split('@').next().unwrap_or(id)),
        None => format!("hf:{id}"),
    })
}
