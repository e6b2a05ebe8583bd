//! `marline merge`

use std::path::PathBuf;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::model::{self, ModelArgs};
use crate::cli::output;

/// Write a model with its adapter merged, as a checkpoint that Transformers loads too
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline merge tuned -o whole
  marline merge HuggingFaceTB/SmolLM2-135M-Instruct --adapter tuned -o whole")]
#[command(mut_arg("quantize", |flag| flag.hide(true)), mut_arg("merge", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The folder to write, which has to be new or empty
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
}

pub fn run(args: Args) -> Outcome {
    if args.model.quantize.is_some() {
        return Err(Failure::Usage(
            "a checkpoint is not quantized; use `export --merge --quantize` for a graph".into(),
        ));
    }
    let model = args.model.model();
    model.save_merged(&args.output)?;
    model::warn(&model.warnings()?);
    output::wrote(&args.output);
    Ok(())
}
