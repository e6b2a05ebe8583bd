//! `marline train`

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use marline::train::{Optimizer, Progress, Trainer};
use marline::{Diagram, ErrorKind, Tensor, Weights};

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::graph::{Graph, GraphArgs, WeightsArgs};
use crate::cli::parse::{file_with, fraction, non_negative};
use crate::cli::{inputs, output, overwrite, progress};

/// Fit a graph's params to data, by minibatch gradient descent
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline train model.json --loss loss --data train.npz -o weights.safetensors
  marline train model.json --loss loss --data train.csv --freeze encoder --validation 0.1 -o tuned.safetensors

Training starts from the graph's weights, if it has any. Params that they lack start at seeded values.")]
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
    #[arg(long, conflicts_with_all = ["weights", "freeze"])]
    from_scratch: bool,
    /// Params, or whole scopes, to leave as they are
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    freeze: Vec<String>,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 10)]
    epochs: usize,
    /// Examples in a step
    #[arg(long, value_name = "N", default_value = "32")]
    batch_size: NonZeroUsize,
    /// The update rule
    #[arg(long, value_enum, default_value_t)]
    optimizer: Method,
    /// The size of a step
    #[arg(long, visible_alias = "lr", value_name = "RATE", default_value_t = 1e-3, value_parser = non_negative)]
    learning_rate: f64,
    /// Lower the learning rate towards zero over the run, along half a cosine
    #[arg(long)]
    cosine_decay: bool,
    /// SGD's momentum [default: 0], or AdamW's first beta [default: 0.9]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    momentum: Option<f64>,
    /// The pull of every param towards zero [default: 0.01 for AdamW, 0 for SGD]
    #[arg(long, value_name = "RATE", value_parser = non_negative)]
    weight_decay: Option<f64>,
    /// The share of the examples to score after each epoch, and never train on
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    validation: f64,
    /// Seeds the first weights, the validation split and the order of the examples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print each epoch as a line of JSON
    #[arg(long)]
    json: bool,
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

/// Not `.npy`, which cannot name params.
fn weights_file(text: &str) -> Result<PathBuf, String> {
    file_with(text, &["safetensors", "npz", "json"])
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    let (data, start) = (examples(&args.data, &graph.diagram)?, args.starting_weights(&graph)?);
    let trainer = args.trainer(&graph.diagram);
    overwrite::spare_file(&args.output, &args.graph.path, "the graph file")?;
    overwrite::spare_file(&args.output, &args.data, "the data")?;
    trainer.check_save(&start, &args.output)?;
    let bar = progress::bar("steps", Some(0));
    let report = |progress: &Progress| {
        bar.set_length(progress.steps);
        bar.set_position(progress.step);
        bar.set_message(format!("epoch {}, loss {:.4}", progress.epoch, progress.loss));
        if progress.ends_epoch {
            // The weights are the result: a reader who leaves early must not cost the run.
            let _ = bar.suspend(|| print_epoch(progress, args.json));
        }
        ControlFlow::Continue(())
    };
    let weights = on_backend!(args.compute, |backend| trainer.fit_with(backend, &data, &start, report))?;
    Ok(weights.save(&args.output)?)
}

impl Args {
    fn trainer(&self, diagram: &Diagram) -> Trainer {
        let optimizer = match self.optimizer {
            Method::Adamw => self.momentum.map_or(Optimizer::adamw(), |beta| Optimizer::adamw_with_betas(beta, 0.999)),
            Method::Sgd => Optimizer::sgd(self.momentum.unwrap_or(0.0)),
        };
        let trainer = Trainer::new(diagram, &self.loss)
            .optimizer(self.weight_decay.map_or(optimizer, |decay| optimizer.weight_decay(decay)))
            .learning_rate(self.learning_rate)
            .cosine_decay(self.cosine_decay)
            .epochs(self.epochs)
            .batch_size(self.batch_size.get())
            .validation(self.validation)
            .seed(self.seed);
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

fn print_epoch(progress: &Progress, as_json: bool) -> Outcome {
    let Progress { epoch, loss, validation, .. } = progress;
    if as_json {
        let scores: serde_json::Map<_, _> =
            validation.iter().map(|(name, mean)| (name.clone(), (*mean).into())).collect();
        return output::json(&serde_json::json!({"epoch": epoch, "loss": loss, "validation": scores}));
    }
    let scores: String = validation.iter().map(|(name, mean)| format!("  validation {name} {mean:.4}")).collect();
    output::line(format_args!("epoch {epoch:>3}  loss {loss:.4}{scores}"))
}
