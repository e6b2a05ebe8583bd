//! `marline show`

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::graph::{GraphArgs, WeightsArgs};
use crate::cli::{cost, output};

/// Print a graph as a typed listing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline show model.json
  marline show model.json --plan --backend native
  marline show model.json --cost")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// In the primitives that backends run
    #[arg(long, conflicts_with = "plan")]
    lowered: bool,
    /// As the backend will run it, fused kernels included; this reads the weights
    #[arg(long)]
    plan: bool,
    /// Its FLOPs and parameter bytes instead, as formulas in its symbols
    #[arg(long, conflicts_with_all = ["plan", "lowered"])]
    cost: bool,
    /// Its named wires instead, for --expose, --cut and `grad --wrt`
    #[arg(long, conflicts_with_all = ["plan", "lowered", "cost"])]
    wires: bool,
    #[command(flatten)]
    weights: WeightsArgs,
    #[command(flatten)]
    compute: ComputeArgs,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    if args.plan {
        let weights = args.weights.open(&graph)?;
        on_backend!(args.compute, |backend| output::text(graph.diagram.prepare(backend, &weights)?))
    } else if args.cost {
        cost::print(&graph.diagram.cost()?)
    } else if args.wires {
        let wires = graph.diagram.wires()?;
        output::stream(|out| wires.iter().try_for_each(|wire| writeln!(out, "{wire}")))
    } else if args.lowered {
        output::text(graph.diagram.lowered_listing()?)
    } else {
        output::text(&graph.diagram)
    }
}
