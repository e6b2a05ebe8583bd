//! `marline grad`

use std::path::{Path, PathBuf};

use marline::ErrorKind;

use super::graph::GraphArg;
use super::{Failure, Outcome};

/// Write a graph that computes an output and its gradients
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline grad model.json --of loss --wrt head.weight,head.bias -o gradients.json
  marline grad model.json --of loss -o gradients.json

The new graph has the same inputs. Its outputs are OUTPUT, then grad.NAME for each NAME.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArg,
    /// The scalar output to differentiate
    #[arg(long, value_name = "OUTPUT")]
    of: String,
    /// The inputs and params whose gradients are wanted [default: every float param, or if there is none, input]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    wrt: Vec<String>,
    /// The graph file to write
    #[arg(short, long, value_name = "GRAPH2")]
    output: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    let floats = |ports: Vec<marline::Port>| {
        ports.iter().filter(|port| port.ty().dtype().is_float()).map(|port| port.name().to_owned()).collect()
    };
    let given: Vec<String> = args.wrt.iter().map(|name| name.trim().to_owned()).collect();
    let choices = [given, floats(graph.diagram.params()), floats(graph.diagram.inputs())];
    let wrt = choices.into_iter().find(|names| !names.is_empty()).unwrap_or_default();
    let mut gradient = graph.diagram.grad(&args.of, &wrt)?;
    if let Some(embedded) = graph.embedded.filter(|_| !gradient.params().is_empty()) {
        let beside = args.output.with_extension("weights.safetensors");
        embedded.save(&beside)?;
        gradient = gradient.with_weights_location(beside.file_name().unwrap_or_default().to_string_lossy());
    } else if let Some(location) = graph.diagram.weights_location() {
        gradient = gradient.with_weights_location(relocated(location, &graph.path, &args.output)?);
    }
    Ok(gradient.save(&args.output)?)
}

/// How the graph file `to` names the weights that `from` calls `location`.
fn relocated(location: &str, from: &Path, to: &Path) -> Outcome<String> {
    if location.starts_with("hf:") || Path::new(location).is_absolute() {
        return Ok(location.to_owned());
    }
    let folder = |file: &Path| {
        let failed =
            |cause| Failure::fault(ErrorKind::Io, format!("cannot open the folder of {}: {cause}", file.display()));
        file.with_file_name(".").canonicalize().map_err(failed)
    };
    let weights = folder(from)?.join(location);
    Ok(pathdiff::diff_paths(&weights, folder(to)?).unwrap_or(weights).to_string_lossy().into_owned())
}
