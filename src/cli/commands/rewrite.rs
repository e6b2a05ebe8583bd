//! `marline rewrite`

use std::path::{Path, PathBuf};

use marline::files::AtomicFile;
use marline::{Diagram, ErrorKind, Firing, Rewrite};
use serde_json::{Value, json};

use crate::cli::failure::{Failure, Outcome};
use crate::cli::graph::GraphArgs;
use crate::cli::parse::graph_file;
use crate::cli::{output, overwrite, save};

/// Check some rules, apply them to a graph, and say what fired where
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline rewrite model.json --rules rules.json -o faster.json
  marline rewrite model.json -o recognised.json

A false rule is refused with a counterexample, and nothing is written.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// A graph file that states rules [default: marline's own, which recognise norms, activations and attention]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The graph file to write
    #[arg(short, long, value_name = "GRAPH2", value_parser = graph_file)]
    output: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    graph.spare_from(&args.output)?;
    if let Some(rules) = &args.rules {
        overwrite::spare_file(&args.output, rules, "the rules")?;
    }
    AtomicFile::check(&args.output)?;
    let stated = args.rules.as_deref().map(checked_rules).transpose()?;
    let rewritten = graph.diagram.rewrite_with_report(stated.as_deref().unwrap_or_else(|| Rewrite::standard()))?;
    save::derived(rewritten.diagram().clone(), &graph, &args.output)?;

    let firings = rewritten.firings();
    for idle in stated.iter().flatten().filter(|rule| firings.iter().all(|firing| firing.rule != rule.name())) {
        output::warning(format_args!("the rule `{}` holds, but matched nothing", idle.name()));
    }
    if args.json {
        return output::json(&json!({"firings": firings.iter().map(to_json).collect::<Value>()}));
    }
    output::stream(|out| firings.iter().try_for_each(|firing| writeln!(out, "{firing}")))
}

fn checked_rules(path: &Path) -> Outcome<Vec<Rewrite>> {
    let rules = Diagram::load(path)?.rules();
    if rules.is_empty() {
        return Err(Failure::fault(ErrorKind::Rule, format!("{} states no `rules`", path.display())));
    }
    rules.iter().try_for_each(Rewrite::check)?;
    Ok(rules)
}

fn to_json(firing: &Firing) -> Value {
    let Firing { rule, definition, wire, location, .. } = firing;
    json!({"rule": rule, "definition": definition, "wire": wire, "location": location.to_string()})
}
