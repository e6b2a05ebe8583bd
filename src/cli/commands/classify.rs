//! `marline classify`

use std::ffi::OsString;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::Path;

use marline::Backend;
use marline::pretrained::{Classifier, Image, Labels, Prediction, Task, TextClassifier};
use serde::Serialize;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::json_rows::JsonRows;
use crate::cli::model::{self, ModelArgs};
use crate::cli::windows::{self, FileArgs};
use crate::cli::{output, parse, progress};

const USUAL_TOP: usize = 5;

/// Label texts, or PNG and JPEG images
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline classify microsoft/resnet-50 cat.jpg 'IMG 0001.JPG'
  marline classify distilbert/distilbert-base-uncased-finetuned-sst-2-english 'The rope held.'
  marline classify facebook/bart-large-mnli 'The ferry leaves at nine.' --labels travel,cooking
  marline classify google/siglip-base-patch16-224 cat.jpg --labels 'a cat,a rope'")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Texts or image files, whichever the model reads
    #[arg(value_name = "TEXT|IMAGE", required_unless_present = "file", conflicts_with = "file")]
    inputs: Vec<OsString>,
    #[command(flatten)]
    file: FileArgs,
    /// Score these in place of the model's own: with an entailment model for texts, with CLIP or SigLIP for images
    #[arg(long, value_name = "LABEL,...", value_delimiter = ',')]
    labels: Vec<String>,
    /// The sentence for each label [default: 'This example is {}.' or 'This is a photo of {}.']
    #[arg(long, value_name = "TEXT", requires = "labels", allow_hyphen_values = true)]
    template: Option<String>,
    /// Score each of --labels alone, so that several may be likely, or none
    #[arg(long, requires = "labels")]
    multi_label: bool,
    /// How many labels to give for each text or image [default: 5, or all of --labels]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print the predictions as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Serialize)]
struct Guess<'a> {
    index: usize,
    label: &'a str,
    score: f32,
}

pub fn run(args: Args) -> Outcome {
    let labels = args.labels()?;
    match args.model.model().task()? {
        Task::EmbedTextAndImage if labels.is_none() => {
            Err(Failure::Usage("the model has no labels of its own; name some with --labels".into()))
        }
        Task::ClassifyImage | Task::EmbedImage | Task::EmbedTextAndImage => {
            on_backend!(args.compute, |backend| classify_images(&args, labels, backend))
        }
        _ => on_backend!(args.compute, |backend| classify_texts(&args, labels, backend)),
    }
}

fn classify_texts(args: &Args, labels: Option<Labels>, backend: impl Backend) -> Outcome {
    let texts = args.inputs.iter().map(|text| text.to_str().map(String::from)).collect::<Option<Vec<_>>>();
    let texts = texts.ok_or_else(|| Failure::Usage("a text is not UTF-8".into()))?;
    let file = args.file.open()?;
    let classifier = TextClassifier::load(backend, args.model.model())?;
    model::warn(classifier.warnings());
    let classify = |texts: &[String]| match &labels {
        Some(labels) => classifier.classify_among(labels, texts),
        None => classifier.classify(texts),
    };
    let mut json = JsonRows::new("predictions");
    let tally = windows::for_each(&texts, file, classify, |texts, all| {
        texts.iter().zip(all.rows()).try_for_each(|(text, predictions)| args.print(text, predictions, &mut json))?;
        Ok(all.truncated().len())
    })?;
    tally.warn_if_truncated(classifier.max_tokens());
    if args.json { json.finish(Some(tally.truncated)) } else { Ok(()) }
}

fn classify_images(args: &Args, labels: Option<Labels>, backend: impl Backend + Clone) -> Outcome {
    if args.file.file.is_some() {
        return Err(Failure::Usage("--file holds texts, but the model classifies images".into()));
    }
    let classifier = match &labels {
        Some(labels) => Classifier::with_labels(backend, args.model.model(), labels)?,
        None => Classifier::load(backend, args.model.model())?,
    };
    model::warn(classifier.warnings());
    let bar = progress::bar("images", Some(args.inputs.len() as u64));
    let mut json = JsonRows::new("predictions");
    let mut held = Vec::new();
    for path in args.inputs.iter().map(Path::new) {
        let mut predictions = classifier.classify(&Image::open(path)?)?;
        predictions.truncate(args.top());
        // A bad file among the later ones must not leave half of a JSON object behind.
        if args.json {
            held.push((path, predictions));
        } else {
            bar.suspend(|| args.print(path.display(), &predictions, &mut json))?;
        }
        bar.inc(1);
    }
    drop(bar);
    held.iter().try_for_each(|(path, predictions)| args.print(path.display(), predictions, &mut json))?;
    if args.json { json.finish(None) } else { Ok(()) }
}

impl Args {
    fn labels(&self) -> Outcome<Option<Labels>> {
        if self.labels.is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(parse::trimmed(&self.labels).into_iter().filter(|name| !name.is_empty()));
        if names.is_empty() {
            return Err(Failure::Usage("--labels names no label".into()));
        }
        let labels = Labels::new(names).multi_label(self.multi_label);
        match &self.template {
            Some(template) if template.contains("{}") => Ok(Some(labels.template(template))),
            Some(_) => Err(Failure::Usage("--template needs `{}` where the label goes".into())),
            None => Ok(Some(labels)),
        }
    }

    fn top(&self) -> usize {
        self.top.map_or(USUAL_TOP.max(self.labels.len()), NonZeroUsize::get)
    }

    fn print(&self, input: impl Display, predictions: &[Prediction], json: &mut JsonRows) -> Outcome {
        if predictions.iter().any(|one| one.score.is_nan()) {
            output::warning(format_args!("the scores of {input} are NaN; check the model's weights"));
        }
        let best = predictions.iter().take(self.top());
        if self.json {
            let guesses = best.map(|one| Guess { index: one.index, label: &one.label, score: one.score });
            return json.append([Vec::from_iter(guesses)]);
        }
        let lines: String = best.map(|one| format!("\n{:7.2}%  {}", 100.0 * one.score, one.label)).collect();
        output::line(format_args!("{input}{lines}"))
    }
}
