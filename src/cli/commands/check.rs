//! `marline check`

use std::io::{self, Write};

use marline::{Diagram, Port};
use serde_json::{Value, json};

use crate::cli::failure::Outcome;
use crate::cli::graph::GraphArgs;
use crate::cli::output;

/// Infer every wire's type, without weights, and print the signature and its conditions
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline check model.json")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let diagram = args.graph.load()?.diagram;
    if args.json { output::json(&as_json(&diagram)) } else { output::stream(|out| write_signature(out, &diagram)) }
}

fn as_json(diagram: &Diagram) -> Value {
    let port = |port: &Port| json!({"name": port.name(), "type": port.ty().to_string()});
    let ports = |ports: Vec<Port>| ports.iter().map(port).collect::<Value>();
    let condition =
        |condition: &marline::Condition| json!({"condition": condition.to_string(), "reason": condition.reason()});
    json!({
        "inputs": ports(diagram.inputs()),
        "params": ports(diagram.params()),
        "outputs": ports(diagram.outputs()),
        "symbols": diagram.symbols(),
        "computed_symbols": diagram.computed_symbols(),
        "conditions": diagram.conditions().iter().map(condition).collect::<Value>(),
    })
}

fn write_signature(out: &mut dyn Write, diagram: &Diagram) -> io::Result<()> {
    const WIDEST_COLUMN: usize = 60;
    for (title, ports) in [("inputs", diagram.inputs()), ("params", diagram.params()), ("outputs", diagram.outputs())] {
        let Some(longest) = ports.iter().map(|port| port.name().chars().count()).max() else { continue };
        let width = longest.min(WIDEST_COLUMN);
        writeln!(out, "{title}")?;
        ports.iter().try_for_each(|port| writeln!(out, "  {:width$} : {}", port.name(), port.ty()))?;
    }
    let computed = diagram.computed_symbols();
    if !computed.is_empty() {
        writeln!(out, "sizes computed from data\n  {}", computed.join(", "))?;
    }
    let conditions = diagram.conditions();
    if !conditions.is_empty() {
        writeln!(out, "conditions")?;
    }
    conditions.iter().try_for_each(|condition| writeln!(out, "  {condition}  ({})", condition.reason()))
}
