//! `marline show`

use super::compute::{Compute, on_backend};
use super::graph::{GraphArg, WeightsArg};
use super::{Outcome, output};

/// Print a graph as a typed listing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline show model.json
  marline show model.json --plan --backend native")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArg,
    /// In the primitives that backends run
    #[arg(long, conflicts_with = "plan")]
    lowered: bool,
    /// As the backend will run it, fused kernels included; this reads the weights
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    weights: WeightsArg,
    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    if args.plan {
        let weights = args.weights.open(&graph)?;
        on_backend!(args.compute, |backend| output::text(graph.diagram.prepare(backend, &weights)?))
    } else if args.lowered {
        output::text(graph.diagram.lowered_listing()?)
    } else {
        output::text(&graph.diagram)
    }
}
