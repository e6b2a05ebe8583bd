//! `marline run`

use std::io::{self, Write};
use std::path::PathBuf;

use marline::{Tensor, Weights};

use super::compute::{Compute, on_backend};
use super::graph::{Job, JobArgs, is_tensor_file};
use super::{Failure, Outcome, output};

/// Run a graph, and print or save its outputs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline run model.json --input x='[[1, 2], [3, 4]]'
  marline run model.json --inputs batch.npz --output results.safetensors
  marline run model.json --random --dim batch=8 --json")]
pub struct Args {
    /// Save the outputs as .safetensors, .npz or .json, or as .npy if there is one
    #[arg(short, long, value_name = "FILE", value_parser = tensor_file)]
    output: Option<PathBuf>,
    /// Print JSON, with every element
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    compute: Compute,
}

/// Refuses a format that cannot be written before the work, not after it.
pub fn tensor_file(path: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(path)).filter(|path| is_tensor_file(path)).ok_or("expected .safetensors, .npz, .npy or .json")
}

pub fn run(args: Args) -> Outcome {
    let [graph, target] = [Some(&args.job.graph.path), args.output.as_ref()].map(|path| path?.canonicalize().ok());
    if graph.is_some() && graph == target {
        return Err(Failure::Usage("--output names the graph file, which the outputs would replace".into()));
    }
    let Job { diagram, weights, inputs } = args.job.load()?;
    let tensors = on_backend!(args.compute, |backend| {
        diagram.prepare(backend, &weights)?.run_with(&inputs.tensors, &inputs.sizes())?
    });
    let ports = diagram.outputs();
    let outputs: Vec<(&str, Tensor)> = ports.iter().map(|port| port.name()).zip(tensors).collect();
    if let Some(path) = &args.output {
        Weights::from_iter(outputs.clone()).save(path)?;
    }
    match (args.json, args.output) {
        (true, _) => output::stream(|out| write_json(out, &outputs)),
        (false, None) => output::stream(|out| write_text(out, &outputs)),
        (false, Some(_)) => Ok(()),
    }
}

fn write_json(out: &mut dyn Write, outputs: &[(&str, Tensor)]) -> io::Result<()> {
    write!(out, "{{")?;
    for (index, (name, tensor)) in outputs.iter().enumerate() {
        write!(out, "{}{}: {}", if index == 0 { "" } else { ", " }, serde_json::json!(name), tensor.to_json())?;
    }
    writeln!(out, "}}")
}

fn write_text(out: &mut dyn Write, outputs: &[(&str, Tensor)]) -> io::Result<()> {
    for (index, (name, tensor)) in outputs.iter().enumerate() {
        writeln!(out, "{}{name}: {}\n{tensor}", if index == 0 { "" } else { "\n" }, tensor.ty())?;
    }
    Ok(())
}
