//! `marline import`

use std::path::PathBuf;

use marline::onnx::Model;

use super::{Failure, Outcome, output};

/// Write an ONNX model as a graph file, with its weights beside it
#[derive(clap::Args)]
#[command(after_help = "Example:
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
    let [model, target] = [&args.model, &args.output].map(|path| path.canonicalize().ok());
    if model.is_some() && model == target {
        return Err(Failure::Usage("--output names the model, which the graph file would replace".into()));
    }
    let (mut diagram, weights) = Model::open(&args.model)?.import()?;
    if weights.names().len() > 0 {
        // Not plain `.safetensors`: model.safetensors is the checkpoint that often lies beside model.onnx.
        let path = args.output.with_extension("weights.safetensors");
        weights.save(&path)?;
        output::note(format_args!("wrote {}", path.display()));
        diagram = diagram.with_weights_location(path.file_name().unwrap_or_default().to_string_lossy());
    }
    diagram.save(&args.output)?;
    output::note(format_args!("wrote {}", args.output.display()));
    Ok(())
}
