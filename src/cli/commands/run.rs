//! `marline run`

use std::io::{self, Write};
use std::path::PathBuf;

use marline::{Tensor, Weights, files};

use crate::cli::compute::on_backend;
use crate::cli::failure::Outcome;
use crate::cli::job::JobArgs;
use crate::cli::output;
use crate::cli::parse::{WRITTEN_TENSORS, file_with};

/// Run a graph, and print or save its outputs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline run model.json --input x='[[1, 2], [3, 4]]'
  marline run model.json --inputs batch.npz --output results.safetensors
  marline run model.json --random --dim batch=8 --json")]
pub struct Args {
    /// Save the outputs as .safetensors, .npz or .json, or as .npy if there is one
    #[arg(short, long, value_name = "FILE", value_parser = |text: &str| file_with(text, &WRITTEN_TENSORS))]
    output: Option<PathBuf>,
    /// Print JSON, with every element
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: Args) -> Outcome {
    let (graph, inputs) = args.job.graph_and_inputs()?;
    if let Some(path) = &args.output {
        graph.spare_from(path)?;
        args.job.weights.spare_from(path)?;
        files::check_save(path, &graph.diagram.outputs())?;
    }
    let diagram = &graph.diagram;
    let weights = args.job.open_weights(&graph)?;
    let tensors = on_backend!(args.job.compute, |backend| {
        let program = diagram.prepare(backend, &weights)?.with_turn_limit(args.job.max_turns);
        program.run_with(&inputs.tensors, &inputs.sizes())?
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
