//! `marline draw`

use std::path::PathBuf;

use marline::ErrorKind;
use marline::draw::{Direction, Drawing, Format};
use marline::files::AtomicFile;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::graph::GraphArgs;
use crate::cli::{output, overwrite};

/// Draw a graph as a string diagram
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline draw model.json -o model.svg
  marline draw model.json -o model.html
  marline draw model.json --definition decoder_layer -o layer.tex
  marline draw rules.json --rule silu -o silu.svg

An ill-typed graph is drawn as far as it checks, with the box at fault marked; the exit status is then 1.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// The file to write: .svg, .html, .tex (TikZ) or .dot
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Open calls in place, this many levels down
    #[arg(long, value_name = "N", default_value_t = 0)]
    depth: usize,
    /// Draw this definition instead of the whole graph
    #[arg(long, value_name = "NAME")]
    definition: Option<String>,
    /// Draw the two sides of this rule, of those that the file states
    #[arg(long, value_name = "NAME", conflicts_with = "definition")]
    rule: Option<String>,
    /// The way that data flows [default: right if that fits a page, else down]
    #[arg(long)]
    direction: Option<Flow>,
    /// Draw each call in a chain of calls to one definition, not one box marked × n
    #[arg(long)]
    unroll: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Flow {
    Right,
    Down,
}

pub fn run(args: Args) -> Outcome {
    Format::of_path(&args.output).map_err(|error| Failure::Usage(error.to_string()))?;
    overwrite::spare_file(&args.output, &args.graph.path, "the graph file")?;
    AtomicFile::check(&args.output)?;
    let drawing = match &args.rule {
        Some(name) => of_rule(&args.graph, name)?,
        None => open(&args.graph)?,
    };
    let title = args.graph.path.file_name().unwrap_or_default().to_string_lossy();
    let mut drawing = drawing.title(&title).depth(args.depth).unrolled(args.unroll);
    if let Some(name) = &args.definition {
        drawing = drawing.definition(name)?;
    }
    drawing = match args.direction {
        Some(Flow::Right) => drawing.direction(Direction::Right),
        Some(Flow::Down) => drawing.direction(Direction::Down),
        None => drawing,
    };
    drawing.save(&args.output)?;
    let Some(fault) = drawing.fault() else { return Ok(()) };
    output::note(format_args!("{} shows the graph as far as it checks", args.output.display()));
    Err(fault.clone().into())
}

/// Only a graph file can be drawn in part; any other graph keeps its importer's error.
fn open(graph: &GraphArgs) -> Outcome<Drawing> {
    match graph.load() {
        Ok(graph) => Ok(Drawing::new(&graph.diagram)),
        Err(failure) => Drawing::load(&graph.path).ok().filter(|drawing| drawing.fault().is_some()).ok_or(failure),
    }
}

fn of_rule(graph: &GraphArgs, name: &str) -> Outcome<Drawing> {
    let rules = graph.load()?.diagram.rules();
    let Some(rule) = rules.iter().find(|rule| rule.name() == name) else {
        let names: Vec<&str> = rules.iter().map(|rule| rule.name()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Err(Failure::fault(ErrorKind::Rule, format!("there is no rule `{name}`; the file's rules: {known}")));
    };
    Ok(Drawing::of_rule(rule)?)
}
