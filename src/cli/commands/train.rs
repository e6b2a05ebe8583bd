//! `marline train`

use std::collections::HashMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Instant;

use marline::train::{Decay, Group, Optimizer, Progress, Trainer};
use marline::{Diagram, ErrorKind, Tensor, Weights};
use serde_json::json;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::graph::{Graph, GraphArgs, WeightsArgs};
use crate::cli::parse::{assignment, file_with, fraction, non_negative};
use crate::cli::resuming::ResumingArgs;
use crate::cli::{inputs, output, overwrite, progress};

/// Fit a graph's params to data, by minibatch gradient descent
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline train model.json --loss loss --data train.npz -o weights.safetensors
  marline train model.json --loss loss --data train.csv --freeze encoder --validation 0.1 -o tuned.safetensors

Training starts from the graph's weights, if it has any. Params that they lack start at seeded values.
Ctrl-C saves the run after its step, and --resume goes on from there.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArgs,
    /// The scalar output to minimise
    #[arg(long, value_name = "OUTPUT")]
    loss: String,
    /// The examples: a tensor for each input (.npz, .safetensors, .json), or a table (.csv)
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The weights to write (.safetensors, .npz, .json), only once training has succeeded
    #[arg(short, long, value_name = "WEIGHTS", value_parser = weights_file)]
    output: PathBuf,
    #[command(flatten)]
    weights: WeightsArgs,
    /// Start from seeded values, not from the graph's weights
    #[arg(long, conflicts_with_all = ["weights", "freeze", "only"])]
    from_scratch: bool,
    /// Train only these params or scopes, in whose names `*` stands for any text
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Params, or whole scopes, to leave as they are
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    freeze: Vec<String>,
    /// Some params' own rate or weight decay: '*.bias:weight-decay=0', 'encoder:lr-scale=0.1'
    #[arg(long, value_name = "PATTERN:lr-scale=X,weight-decay=Y", value_parser = group)]
    group: Vec<Group>,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 10)]
    epochs: usize,
    /// The length of the run in steps, in the place of epochs
    #[arg(long, value_name = "N", conflicts_with = "epochs")]
    steps: Option<u64>,
    /// Batches whose mean gradient makes a step
    #[arg(long, value_name = "N", default_value = "1")]
    accumulate: NonZeroUsize,
    /// A scalar output that says how much a batch counts, such as its number of tokens [default: its examples]
    #[arg(long, value_name = "OUTPUT")]
    weighted_by: Option<String>,
    /// Examples in a batch
    #[arg(long, value_name = "N", default_value = "32")]
    batch_size: NonZeroUsize,
    /// The update rule
    #[arg(long, value_enum, default_value_t)]
    optimizer: Method,
    /// The size of a step
    #[arg(long, visible_alias = "lr", value_name = "RATE", default_value_t = 1e-3, value_parser = non_negative)]
    learning_rate: f64,
    /// Steps over which the learning rate rises to its full size
    #[arg(long, value_name = "STEPS", default_value_t = 0)]
    warmup: u64,
    /// How the learning rate then falls
    #[arg(long, value_enum, value_name = "CURVE")]
    schedule: Option<Curve>,
    /// The same as --schedule cosine
    #[arg(long, conflicts_with = "schedule")]
    cosine_decay: bool,
    /// Scale down a step's gradients where their norm is above this
    #[arg(long, value_name = "NORM", value_parser = non_negative)]
    clip_norm: Option<f64>,
    /// SGD's momentum [default: 0], or AdamW's first beta [default: 0.9]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    momentum: Option<f64>,
    /// The pull of every param towards zero [default: 0.01 for AdamW, 0 for SGD]
    #[arg(long, value_name = "RATE", value_parser = non_negative)]
    weight_decay: Option<f64>,
    /// The share of the examples to score after each epoch, and never train on
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    validation: f64,
    /// Seeds the first weights, the validation split, the order of the examples and dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also print a line after every so many steps
    #[arg(long, value_name = "STEPS")]
    report_every: Option<NonZeroU64>,
    /// Print each line as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resuming: ResumingArgs,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Method {
    /// Adam with decoupled weight decay
    #[default]
    Adamw,
    /// Stochastic gradient descent
    Sgd,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Curve {
    /// Along a line, to zero
    Linear,
    /// Along half a cosine, to zero
    Cosine,
    /// As one over the root of the steps taken
    InverseSqrt,
}

fn group(text: &str) -> Result<Group, String> {
    let (pattern, settings) =
        text.rsplit_once(':').ok_or("expected a pattern, `:` and settings, as in '*.bias:weight-decay=0'")?;
    settings.split(',').try_fold(Group::new(pattern.trim()), |group, setting| {
        let (key, value) = assignment::<String>(setting)?;
        match key.as_str() {
            "lr-scale" => Ok(group.rate_factor(non_negative(&value)?)),
            "weight-decay" => Ok(group.weight_decay(non_negative(&value)?)),
            _ => Err(format!("a group has `lr-scale` and `weight-decay`, but no `{key}`")),
        }
    })
}

/// Not `.npy`, which cannot name params.
fn weights_file(text: &str) -> Result<PathBuf, String> {
    file_with(text, &["safetensors", "npz", "json"])
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    let data = examples(&args.data, &graph.diagram)?;
    let start = args.starting_weights(&graph)?;
    let (trainer, run) = args.resuming.apply(args.trainer(&graph.diagram), &args.output);
    if std::path::absolute(&run.path).ok() == std::path::absolute(&args.output).ok() {
        return Err(Failure::Usage("--state and --output name one file".into()));
    }
    overwrite::spare_file(&args.output, &args.graph.path, "the graph file")?;
    overwrite::spare_file(&args.output, &args.data, "the data")?;
    trainer.check_save(&start, &args.output)?;
    args.resuming.set_earlier_run_aside(&run.path)?;
    let bar = progress::bar("steps", Some(0));
    let mut stretch = Stretch::new();
    let mut report = |progress: &Progress| {
        bar.set_length(progress.steps);
        bar.set_position(progress.step);
        bar.set_message(format!("epoch {}, loss {:.4}", progress.epoch, progress.loss));
        stretch.add(progress);
        if progress.ends_epoch || args.report_every.is_some_and(|every| progress.step % every == 0) {
            // The weights are the result: a reader who leaves early must not cost the run.
            let _ = bar.suspend(|| stretch.print(progress, &args));
            stretch = Stretch::new();
        }
        run.flow()
    };
    let weights = on_backend!(args.compute, |backend| trainer.fit_with(backend, &data, &start, &mut report))?;
    bar.finish_and_clear();
    run.stop_if_asked();
    weights.save(&args.output)?;
    run.finish();
    Ok(())
}

impl Args {
    fn trainer(&self, diagram: &Diagram) -> Trainer {
        let optimizer = match self.optimizer {
            Method::Adamw => self.momentum.map_or(Optimizer::adamw(), |beta| Optimizer::adamw_with_betas(beta, 0.999)),
            Method::Sgd => Optimizer::sgd(self.momentum.unwrap_or(0.0)),
        };
        let decay = match self.schedule.or(self.cosine_decay.then_some(Curve::Cosine)) {
            None => Decay::None,
            Some(Curve::Linear) => Decay::Linear,
            Some(Curve::Cosine) => Decay::Cosine,
            Some(Curve::InverseSqrt) => Decay::InverseSqrt,
        };
        let mut trainer = Trainer::new(diagram, &self.loss)
            .optimizer(self.weight_decay.map_or(optimizer, |decay| optimizer.weight_decay(decay)))
            .learning_rate(self.learning_rate)
            .warmup(self.warmup)
            .decay(decay)
            .accumulate(self.accumulate.get())
            .epochs(self.epochs)
            .batch_size(self.batch_size.get())
            .validation(self.validation)
            .seed(self.seed);
        if let Some(steps) = self.steps {
            trainer = trainer.steps(steps);
        }
        if let Some(norm) = self.clip_norm {
            trainer = trainer.clip_norm(norm);
        }
        if let Some(output) = &self.weighted_by {
            trainer = trainer.weighted_by(output);
        }
        trainer = self.group.iter().cloned().fold(trainer, Trainer::group);
        trainer = self.only.iter().fold(trainer, |trainer, pattern| trainer.only(pattern.trim()));
        self.freeze.iter().fold(trainer, |trainer, name| trainer.freeze(name.trim()))
    }

    fn starting_weights(&self, graph: &Graph) -> Outcome<Weights> {
        if self.from_scratch {
            return Ok(Weights::new());
        }
        if self.weights.weights.is_none() && graph.embedded.is_none() {
            let Some(location) = graph.diagram.weights_location() else { return Ok(Weights::new()) };
            if graph.weights_path().is_some_and(|path| !path.exists()) {
                output::note(format_args!(
                    "the graph's weights, {location}, do not exist: starting from seeded values"
                ));
                return Ok(Weights::new());
            }
        }
        let start = self.weights.open(graph)?;
        let params = graph.diagram.params();
        let lacking: Vec<&str> = params.iter().map(|param| param.name()).filter(|name| !start.contains(name)).collect();
        if !lacking.is_empty() {
            output::note(format_args!("the starting weights lack {}", lacking.join(", ")));
        }
        Ok(start)
    }
}

/// The file's tensor for each of the diagram's inputs.
fn examples(path: &Path, diagram: &Diagram) -> Outcome<Vec<Tensor>> {
    let ports = diagram.inputs();
    let mut found: HashMap<String, Tensor> = inputs::read_file(path, &ports)?.into_iter().collect();
    let lacks = |port| Failure::fault(ErrorKind::Input, format!("{} has nothing for the input {port}", path.display()));
    ports.iter().map(|port| found.remove(port.name()).ok_or_else(|| lacks(port))).collect()
}

/// The steps since the last line.
struct Stretch {
    began: Instant,
    steps: u64,
    total_loss: f64,
}

impl Stretch {
    fn new() -> Stretch {
        Stretch { began: Instant::now(), steps: 0, total_loss: 0.0 }
    }

    fn add(&mut self, progress: &Progress) {
        self.steps += 1;
        self.total_loss += progress.step_loss;
    }

    fn print(&self, progress: &Progress, args: &Args) -> Outcome {
        let Progress { epoch, step, steps, learning_rate, validation, .. } = progress;
        let is_whole_epoch = args.report_every.is_none();
        let loss = if is_whole_epoch { progress.loss } else { self.total_loss / self.steps as f64 };
        let seconds = self.began.elapsed().as_secs_f64();
        if args.json {
            let means = serde_json::Map::from_iter(validation.iter().map(|(name, mean)| (name.clone(), json!(mean))));
            return output::json(&json!({
                "epoch": epoch, "step": step, "steps": steps, "loss": loss, "learning_rate": learning_rate,
                "seconds": seconds, "validation": means,
            }));
        }
        let means: String = validation.iter().map(|(name, mean)| format!("  validation {name} {mean:.4}")).collect();
        if is_whole_epoch {
            return output::line(format_args!("epoch {epoch:>3}  loss {loss:.4}{means}"));
        }
        output::line(format_args!(
            "epoch {epoch:>3}  step {step}/{steps}  loss {loss:.4}  rate {learning_rate:.2e}  {seconds:.1} s{means}"
        ))
    }
}
