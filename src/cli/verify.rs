//! `marline verify`

use marline::{Ndarray, Verify};
use serde_json::{Value, json};

use super::compute::Threads;
use super::graph::{Job, JobArgs};
use super::{Outcome, output};

/// Run a graph on both backends, and name the first wire where they part
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline verify model.json --random --dim batch=8")]
pub struct Args {
    /// The largest relative error allowed [default: 1e-4; 4e-3 if the graph computes in f16, and 3e-2 in bf16]
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    job: JobArgs,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|tolerance| *tolerance >= 0.0).ok_or("expected a number that is not negative")
}

pub fn run(args: Args) -> Outcome {
    let Job { diagram, weights, inputs } = args.job.load()?;
    let settings = args.tolerance.into_iter().fold(Verify::default().sizes(&inputs.sizes()), Verify::tolerance);
    let errors = settings.run(&diagram, &weights, &inputs.tensors, args.threads.native(), Ndarray::new())?;
    let mut outputs = diagram.outputs().into_iter().zip(errors);
    if args.json {
        let outputs =
            outputs.map(|(port, error)| json!({"name": port.name(), "type": port.ty().to_string(), "error": error}));
        return output::json(&json!({"outputs": outputs.collect::<Value>()}));
    }
    output::stream(|out| {
        writeln!(out, "the backends agree")?;
        outputs.try_for_each(|(port, error)| writeln!(out, "  {port}, largest relative error {error:.1e}"))
    })
}
