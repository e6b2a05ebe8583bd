//! `marline finetune`

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use marline::Backend;
use marline::lora::Lora;
use marline::pretrained::{Evaluation, Finetune, FinetuneStep, Finetuning};
use serde_json::json;

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::examples::FieldArgs;
use crate::cli::failure::Outcome;
use crate::cli::interrupt::{self, StopRequest};
use crate::cli::model::{self, ModelArgs};
use crate::cli::parse::{self, fraction, non_negative};
use crate::cli::{output, progress};

/// Train a LoRA adapter: a language model on conversations, or a text encoder into a classifier
#[derive(clap::Args)]
#[command(mut_arg("merge", |flag| flag.hide(true)), after_help = r#"Examples:
  marline finetune HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl -o tuned
  marline chat tuned
  marline finetune distilbert/distilbert-base-uncased --data reviews.jsonl -o reviews
  marline classify reviews 'The rope held.'

Each line of the data is one of:
  {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy."}]}
  {"prompt": "A rope has", "completion": " strands."}
  {"text": "A rope has strands."}
  {"text": "The rope held.", "label": "good"}

Ctrl-C saves the run after its current step, and --resume goes on from there."#)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The examples, as JSON Lines; - reads standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    #[command(flatten)]
    fields: FieldArgs,
    /// The folder for the adapter, and for the state of the run
    #[arg(short, long, value_name = "FOLDER", default_value = "adapter")]
    output: PathBuf,
    /// Go on from the run that is saved in that folder, if there is one
    #[arg(long)]
    resume: bool,
    /// Print each report as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    lora: LoraArgs,
    #[command(flatten)]
    training: TrainingArgs,
    #[command(flatten)]
    compute: ComputeArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "A new adapter")]
struct LoraArgs {
    /// The width of its factors [default: 8]
    #[arg(long, value_name = "N")]
    rank: Option<NonZeroUsize>,
    /// What it adds is scaled by this over the rank [default: twice the rank]
    #[arg(long, value_name = "NUMBER", value_parser = non_negative)]
    alpha: Option<f64>,
    /// Scale by alpha over the root of the rank
    #[arg(long)]
    rslora: bool,
    /// The share of its inputs that are dropped in training [default: 0]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    dropout: Option<f64>,
    /// How the names end of the layers to adapt, such as q_proj,v_proj [default: every linear layer but the head]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    targets: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
struct TrainingArgs {
    /// Passes over the examples
    #[arg(long, value_name = "N", default_value_t = 3)]
    epochs: usize,
    /// The length of the run in steps, in place of --epochs
    #[arg(long, value_name = "N", conflicts_with = "epochs")]
    steps: Option<u64>,
    /// Examples in a batch
    #[arg(long, value_name = "N", default_value = "4")]
    batch_size: NonZeroUsize,
    /// Batches in a step, in the memory of one
    #[arg(long, value_name = "N", default_value = "1")]
    accumulate: NonZeroUsize,
    /// The size of a step, at its height [default: 0.0002, or 0.0005 for a classifier]
    #[arg(long, visible_alias = "lr", value_name = "RATE", value_parser = non_negative)]
    learning_rate: Option<f64>,
    /// The steps over which it rises [default: a tenth of an epoch, and at most 100]
    #[arg(long, value_name = "STEPS")]
    warmup: Option<u64>,
    /// The most tokens of an example that are read
    #[arg(long, value_name = "N", default_value = "1024")]
    max_tokens: NonZeroUsize,
    /// The share of the examples to score, and never train on
    #[arg(long, value_name = "FRACTION", default_value_t = 0.1, value_parser = fraction)]
    validation: f64,
    /// Examples to score, in place of such a share
    #[arg(long, value_name = "FILE", conflicts_with = "validation")]
    validation_data: Option<PathBuf>,
    /// Score and report after every so many steps, as well as after each epoch
    #[arg(long, value_name = "STEPS")]
    report_every: Option<NonZeroU64>,
    /// The time between saves
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    save_every: u64,
    /// Seeds the adapter, the examples that are held out, and the order of the rest
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// The sums over the steps since the last report.
#[derive(Default)]
struct Stretch {
    epoch: usize,
    /// That of the last step.
    learning_rate: Option<f64>,
    weighted_loss: f64,
    answers: usize,
    tokens: usize,
    time: Duration,
}

pub fn run(args: Args) -> Outcome {
    let examples = args.fields.read(&args.data)?;
    let finetune = args.finetune()?;
    on_backend!(args.compute, |backend| train(&args, finetune.start(backend, &examples, &args.output)?))
}

fn train<B: Backend + Clone>(args: &Args, mut run: Finetuning<B>) -> Outcome {
    model::warn(run.warnings());
    if !run.labels().is_empty() {
        output::note(format_args!("labels: {}", run.labels().join(", ")));
    }
    let bar = progress::bar("steps", Some(run.steps())).with_position(run.steps_taken());
    // The adapter is the result: a reader who leaves early must not cost the run.
    let report = |run: &Finetuning<B>, stretch: Stretch, score| {
        let _ = bar.suspend(|| stretch.print([run.steps_taken(), run.steps()], score, args.json));
    };
    if run.steps_taken() > 0 {
        bar.suspend(|| output::note(format_args!("resuming after step {} of {}", run.steps_taken(), run.steps())));
    } else if let Some(score) = run.evaluate()? {
        report(&run, Stretch::default(), Some(score));
    }

    let stop = StopRequest::listen();
    let is_interrupted = || stop.signal().is_some();
    bar.reset_eta();
    let mut stretch = Stretch::default();
    while !is_interrupted()
        && let Some(step) = run.step()?
    {
        stretch.add(&step);
        bar.set_position(run.steps_taken());
        bar.set_message(format!("epoch {}, loss {:.4}", step.epoch, stretch.loss()));
        let is_due = args.training.report_every.is_some_and(|every| run.steps_taken().is_multiple_of(every.get()));
        if (step.ends_epoch || is_due) && !is_interrupted() {
            let score = run.evaluate()?;
            report(&run, std::mem::take(&mut stretch), score);
        }
    }
    drop(bar);
    run.save()?;
    output::wrote(&args.output);
    if let Some(signal) = stop.signal() {
        output::note(format_args!("stopped after step {} of {}; --resume goes on", run.steps_taken(), run.steps()));
        interrupt::stop(signal);
    }
    Ok(())
}

impl Args {
    fn finetune(&self) -> Outcome<Finetune> {
        let own = &self.training;
        let mut finetune = Finetune::new(self.model.model())
            .epochs(own.epochs)
            .batch_size(own.batch_size.get())
            .accumulate(own.accumulate.get())
            .max_tokens(own.max_tokens.get())
            .validation(own.validation)
            .save_every(Duration::from_secs(own.save_every))
            .seed(own.seed)
            .resume(self.resume);
        if self.lora != LoraArgs::default() {
            finetune = finetune.lora(self.lora.lora());
        }
        if let Some(steps) = own.steps {
            finetune = finetune.steps(steps);
        }
        if let Some(rate) = own.learning_rate {
            finetune = finetune.learning_rate(rate);
        }
        if let Some(steps) = own.warmup {
            finetune = finetune.warmup(steps);
        }
        if let Some(path) = &own.validation_data {
            finetune = finetune.validation_examples(self.fields.read(path)?);
        }
        Ok(finetune)
    }
}

impl LoraArgs {
    fn lora(&self) -> Lora {
        let mut lora = Lora::new(self.rank.map_or(8, NonZeroUsize::get))
            .rank_stabilized(self.rslora)
            .dropout(self.dropout.unwrap_or(0.0));
        if !self.targets.is_empty() {
            lora = lora.targets(parse::trimmed(&self.targets));
        }
        if let Some(alpha) = self.alpha { lora.alpha(alpha) } else { lora }
    }
}

impl Stretch {
    fn add(&mut self, step: &FinetuneStep) {
        self.epoch = step.epoch;
        self.learning_rate = Some(step.learning_rate);
        self.weighted_loss += step.loss * step.answers as f64;
        self.answers += step.answers;
        self.tokens += step.tokens;
        self.time += step.time;
    }

    /// NaN before the first step, which JSON has as `null`.
    fn loss(&self) -> f64 {
        self.weighted_loss / self.answers as f64
    }

    fn print(&self, [step, steps]: [u64; 2], score: Option<Evaluation>, as_json: bool) -> Outcome {
        let epoch = self.epoch;
        let loss = self.loss();
        let tokens = self.tokens;
        let seconds = self.time.as_secs_f64();
        if as_json {
            let validation = score.map_or(json!({}), |score| json!({"loss": score.loss, "accuracy": score.accuracy}));
            return output::json(&json!({
                "epoch": epoch, "step": step, "steps": steps, "loss": loss, "learning_rate": self.learning_rate,
                "tokens": tokens, "seconds": seconds, "validation": validation,
            }));
        }
        let held_out = score.map_or_else(String::new, |score| {
            format!("  held-out loss {:.4}, accuracy {:.1}%", score.loss, 100.0 * score.accuracy)
        });
        if step == 0 {
            return output::line(format_args!("at the start{held_out}"));
        }
        let speed = tokens as f64 / seconds;
        output::line(format_args!("epoch {epoch}  step {step}/{steps}  loss {loss:.4}  {speed:.0} tokens/s{held_out}"))
    }
}
