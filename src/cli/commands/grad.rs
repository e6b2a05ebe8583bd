//! `marline grad`

use std::path::PathBuf;

use marline::files::AtomicFile;
use marline::{Diagram, Port};

use crate::cli::failure::Outcome;
use crate::cli::graph::GraphArgs;
use crate::cli::parse::graph_file;
use crate::cli::save;

/// Write a graph that computes an output and its gradients
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline grad model.json --of loss --wrt head.weight,head.bias -o gradients.json
  marline grad model.json --of loss -o gradients.json

The new graph has the same inputs. Its outputs are OUTPUT, then grad.NAME for each NAME.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// The scalar output to differentiate
    #[arg(long, value_name = "OUTPUT")]
    of: String,
    /// The inputs, params and inner wires whose gradients are wanted [default: the float params, else the float inputs]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    wrt: Vec<String>,
    /// The graph file to write
    #[arg(short, long, value_name = "GRAPH2", value_parser = graph_file)]
    output: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    graph.spare_from(&args.output)?;
    AtomicFile::check(&args.output)?;
    let wrt = match args.wrt.is_empty() {
        true => default_variables(&graph.diagram),
        false => args.wrt.iter().map(|name| name.trim().to_owned()).collect(),
    };
    save::derived(graph.diagram.grad(&args.of, &wrt)?, &graph, &args.output)
}

/// Every float param or, if there is none, every float input.
fn default_variables(diagram: &Diagram) -> Vec<String> {
    let floats = |ports: Vec<Port>| -> Vec<String> {
        ports.iter().filter(|port| port.ty().dtype().is_float()).map(|port| port.name().to_owned()).collect()
    };
    let params = floats(diagram.params());
    if params.is_empty() { floats(diagram.inputs()) } else { params }
}
