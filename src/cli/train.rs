//! `marline train`

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use marline::train::{Optimizer, Progress, Trainer};
use marline::{Diagram, ErrorKind, Tensor, Weights, files};

use super::compute::{Compute, on_backend};
use super::graph::{Graph, GraphArg, WeightsArg};
use super::run::tensor_file;
use super::{Failure, Outcome, output, progress};

/// Fit a graph's params to data, by minibatch gradient descent
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline train model.json --loss loss --data train.npz -o weights.safetensors
  marline train model.json --loss loss --data train.csv --freeze encoder --validation 0.1 -o tuned.safetensors

Training starts from the graph's weights, if it has any. Params that they lack start at seeded values.")]
pub struct Args {
    #[command(flatten)]
    graph: GraphArg,
    /// The scalar output to minimise
    #[arg(long, value_name = "OUTPUT")]
    loss: String,
    /// The examples: a tensor for each input (.npz, .safetensors, .json), or a table (.csv)
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The weights to write (.safetensors, .npz, .json), only once training has succeeded
    #[arg(short, long, value_name = "WEIGHTS", value_parser = tensor_file)]
    output: PathBuf,
    #[command(flatten)]
    weights: WeightsArg,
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
    batch_size: std::num::NonZeroUsize,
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
    compute: Compute,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Method {
    /// Adam with decoupled weight decay
    #[default]
    Adamw,
    /// Stochastic gradient descent
    Sgd,
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value)).ok_or("expected a number, 0 or more")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..1.0).contains(value))
        .ok_or("expected a number from 0 up to, not including, 1")
}

pub fn run(args: Args) -> Outcome {
    let graph = args.graph.load()?;
    let (data, start) = (examples(&args.data, &graph.diagram)?, args.starting_weights(&graph)?);
    args.check_output()?;
    let (trainer, bar) = (args.trainer(&graph.diagram), progress::bar("steps", Some(0)));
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
    /// Finds out before the run, not after it, that the weights cannot be written.
    fn check_output(&self) -> Outcome {
        let target = self.output.canonicalize().ok();
        for (what, path) in [("graph", &self.graph.path), ("data", &self.data)] {
            if target.is_some() && path.canonicalize().ok() == target {
                return Err(Failure::Usage(format!("--output names the {what} file, which the weights would replace")));
            }
        }
        if self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            return Err(Failure::Usage("a .npy file cannot name params: write .safetensors, .npz or .json".to_owned()));
        }
        Ok(files::AtomicFile::create(&self.output).map(drop)?)
    }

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
        let is_given = self.weights.weights.is_some() || graph.embedded.is_some();
        let start = match graph.diagram.weights_location() {
            _ if self.from_scratch => return Ok(Weights::new()),
            None if !is_given => return Ok(Weights::new()),
            Some(file) if !is_given && !file.starts_with("hf:") && !graph.path.with_file_name(file).exists() => {
                output::note(format_args!(
                    "the graph's weights, {file}, do not exist yet: starting from seeded values"
                ));
                return Ok(Weights::new());
            }
            _ => self.weights.open(graph)?,
        };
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
    let found = files::read_inputs(path, &ports)?;
    for name in found.names().filter(|&name| ports.iter().all(|port| port.name() != name)) {
        output::warning(format_args!("`{name}` in {} is not an input of the graph", path.display()));
    }
    if let Some(port) = ports.iter().find(|port| !found.contains(port.name())) {
        return Err(Failure::fault(ErrorKind::Input, format!("{} has nothing for the input {port}", path.display())));
    }
    ports.iter().map(|port| Ok(found.get(port.name())?)).collect()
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
