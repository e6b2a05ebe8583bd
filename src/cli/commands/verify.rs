//! `marline verify`

use marline::{Error, Ndarray, Verify};
use serde_json::{Value, json};

use crate::cli::compute::BackendName;
use crate::cli::failure::Outcome;
use crate::cli::job::{Job, JobArgs};
use crate::cli::{output, parse};

/// Run a graph on both backends, and name the first wire where they part
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline verify model.json --random --dim batch=8

--backend names the one under test; the other is the reference. After a rounding, as in a quantized model, both go on
from the same values, since an error in the last bit could otherwise become a whole step.")]
pub struct Args {
    /// The largest relative error allowed [default: 1e-4; 4e-3 if the graph computes in f16, and 3e-2 in bf16]
    #[arg(long, value_name = "ERROR", value_parser = parse::non_negative)]
    tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(args: Args) -> Outcome {
    let Job { diagram, weights, inputs } = args.job.load()?;
    let mut settings = Verify::default().sizes(&inputs.sizes()).turn_limit(args.job.max_turns);
    if let Some(tolerance) = args.tolerance {
        settings = settings.tolerance(tolerance);
    }
    let native = args.job.compute.native();
    let ndarray = Ndarray::new();
    let outcome = match args.job.compute.backend {
        BackendName::Native => settings.run(&diagram, &weights, &inputs.tensors, native, ndarray),
        BackendName::Ndarray => settings.run(&diagram, &weights, &inputs.tensors, ndarray, native),
    };
    if args.json
        && let Some(wire) = outcome.as_ref().err().and_then(Error::wire)
    {
        // The exit status is the verdict, whether or not this is read.
        let _ = output::json(&json!({"agree": false, "wire": wire}));
    }
    let mut outputs = diagram.outputs().into_iter().zip(outcome?);
    if args.json {
        let outputs =
            outputs.map(|(port, error)| json!({"name": port.name(), "type": port.ty().to_string(), "error": error}));
        return output::json(&json!({"agree": true, "outputs": outputs.collect::<Value>()}));
    }
    output::stream(|out| {
        writeln!(out, "the backends agree")?;
        outputs.try_for_each(|(port, error)| writeln!(out, "  {port}, largest relative error {error:.1e}"))
    })
}
