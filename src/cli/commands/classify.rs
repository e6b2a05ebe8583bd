//! `marline classify`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use marline::Backend;
use marline::pretrained::{Classifier, Image};
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::Outcome;
use crate::cli::model::{self, ModelArgs};
use crate::cli::{output, progress};

/// Name what PNG and JPEG images show
#[derive(clap::Args)]
#[command(after_help = "Example:
  marline classify microsoft/resnet-50 cat.jpg 'IMG 0001.JPG'")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The images
    #[arg(value_name = "IMAGE", required = true)]
    images: Vec<PathBuf>,
    /// How many labels to give for each image
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZeroUsize,
    /// Print the predictions as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Serialize)]
struct Reply {
    predictions: Vec<Vec<Guess>>,
}

#[derive(Serialize)]
struct Guess {
    index: usize,
    label: String,
    score: f32,
}

pub fn run(args: Args) -> Outcome {
    on_backend!(args.compute, |backend| classify(&args, backend))
}

fn classify(args: &Args, backend: impl Backend) -> Outcome {
    let classifier = Classifier::load(backend, args.model.model())?;
    model::warn(classifier.warnings());
    let (bar, mut predictions) = (progress::bar("images", Some(args.images.len() as u64)), Vec::new());
    for path in &args.images {
        let all = classifier.classify(&Image::open(path)?)?;
        if all.iter().any(|one| one.score.is_nan()) {
            let name = path.display();
            bar.suspend(|| output::warning(format_args!("the scores of {name} are NaN; check the model's weights")));
        }
        let best = all.into_iter().take(args.top.get());
        if args.json {
            predictions.push(best.map(|one| Guess { index: one.index, label: one.label, score: one.score }).collect());
        } else {
            let lines: String = best.map(|one| format!("\n{:7.2}%  {}", 100.0 * one.score, one.label)).collect();
            bar.suspend(|| output::line(format_args!("{}{lines}", path.display())))?;
        }
        bar.inc(1);
    }
    drop(bar);
    if args.json { output::json(&Reply { predictions }) } else { Ok(()) }
}
