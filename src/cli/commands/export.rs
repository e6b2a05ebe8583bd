//! `marline export`

use std::path::{Path, PathBuf};

use marline::{Diagram, Weights, onnx};

use crate::cli::failure::{Failure, Outcome};
use crate::cli::graph::{GraphArgs, WeightsArgs, WireArgs};
use crate::cli::model::{self, ModelArgs};
use crate::cli::parse::{graph_or_onnx_file, has_extension};
use crate::cli::{output, overwrite, save};

/// Write a published model as a graph file, or a graph or a model as ONNX
///
/// A graph file's params are those of the untouched checkpoint. With an output that ends in .onnx, MODEL may be a graph.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline export distilbert/distilgpt2 -o gpt2.json
  marline run gpt2.json --input input_ids='[[464, 2106]]'
  marline export trained.json -o trained.onnx")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The graph file or .onnx file to write; a graph's quantized weights go beside it
    #[arg(long, short, value_name = "GRAPH|FILE.onnx", value_parser = graph_or_onnx_file)]
    output: PathBuf,
    /// Write a language model's decoding step, which takes and gives each layer's keys and values
    #[arg(long)]
    cache: bool,
    #[command(flatten)]
    weights: WeightsArgs,
    #[command(flatten)]
    wires: WireArgs,
}

pub fn run(args: Args) -> Outcome {
    let is_onnx = has_extension(&args.output, &["onnx"]);
    if is_onnx && is_graph(&args.model.model) {
        return export_graph(&args);
    }
    if args.weights.weights.is_some() || args.wires != WireArgs::default() {
        return Err(Failure::Usage(
            "--weights, --expose, --cut and --select are for a graph that is written as an .onnx file".to_owned(),
        ));
    }
    overwrite::spare_model(&args.output, &args.model.model)?;
    if let Some(adapter) = &args.model.adapter.adapter {
        overwrite::spare_model(&args.output, adapter)?;
    }
    let model = args.model.model();
    let (diagram, weights) = if args.cache { model.decoding_step()? } else { model.diagram()? };
    model::warn(&model.warnings()?);
    if is_onnx {
        return write_onnx(&diagram, &weights, &args.output);
    }
    // A graph names one place for its weights, and an adapter or a sentence model's later modules have their own files.
    let has_other_tensors = model.has_adapter()? || {
        let published = args.model.source().weights()?;
        weights.names().any(|name| !published.contains(name))
    };
    match args.model.quantize {
        Some(format) => save::graph_with_weights(diagram, &weights, &args.output, format.tag()),
        None if has_other_tensors => save::graph_with_weights(diagram, &weights, &args.output, "weights"),
        None => save::graph(&diagram.with_weights_location(checkpoint_location(&args)?), &args.output),
    }
}

/// A model is a folder, a GGUF file or an id.
fn is_graph(path: &Path) -> bool {
    has_extension(path, &["json", "onnx"]) && !path.is_dir() || path.is_file() && !has_extension(path, &["gguf"])
}

fn export_graph(args: &Args) -> Outcome {
    let ModelArgs { quantize, revision, adapter, .. } = &args.model;
    if args.cache || quantize.is_some() || revision.is_some() || adapter.adapter.is_some() || adapter.merge {
        return Err(Failure::Usage(
            "--cache, --quantize, --revision and --adapter are for published models, not graphs".to_owned(),
        ));
    }
    let graph = GraphArgs { path: args.model.model.clone(), wires: args.wires.clone() }.load()?;
    graph.spare_from(&args.output)?;
    write_onnx(&graph.diagram, &args.weights.open(&graph)?, &args.output)
}

fn write_onnx(diagram: &Diagram, weights: &Weights, path: &Path) -> Outcome {
    onnx::export(diagram, weights, path)?;
    output::wrote(path);
    Ok(())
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
