//! The settings of a fine-tuning.

use std::time::Duration;

use super::example::Example;
use crate::lora::Lora;
use crate::pretrained::Model;

/// How to fine-tune a published model with LoRA: a language model on conversations or texts, or a text encoder into a
/// classifier. The result is a folder in PEFT's format, which then stands for the tuned [`Model`].
///
/// ```no_run
/// use marline::Native;
/// use marline::pretrained::{Example, Finetune, TextClassifier};
///
/// let examples = [Example::labelled("The rope held.", "good"), Example::labelled("It broke.", "bad")];
/// Finetune::new("distilbert/distilbert-base-uncased").epochs(20).fit(Native::new(), &examples, "tuned")?;
/// let classifier = TextClassifier::load(Native::new(), "tuned")?;
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Finetune {
    pub(super) model: Model,
    pub(super) lora: Option<Lora>,
    pub(super) learning_rate: Option<f64>,
    pub(super) warmup: Option<u64>,
    pub(super) epochs: usize,
    pub(super) steps: Option<u64>,
    pub(super) batch_size: usize,
    pub(super) accumulate: usize,
    pub(super) max_tokens: usize,
    pub(super) validation: f64,
    pub(super) held_out: Option<Vec<Example>>,
    pub(super) seed: u64,
    pub(super) save_every: Duration,
    pub(super) resumes: bool,
}

impl Finetune {
    /// At rank 8, for 3 epochs, 4 examples at a time. A model that is quantized stays so, beneath an adapter in `f32`.
    /// One that has an adapter goes on training that.
    pub fn new(model: impl Into<Model>) -> Finetune {
        Finetune {
            model: model.into(),
            lora: None,
            learning_rate: None,
            warmup: None,
            epochs: 3,
            steps: None,
            batch_size: 4,
            accumulate: 1,
            max_tokens: 1024,
            validation: 0.1,
            held_out: None,
            seed: 0,
            save_every: Duration::from_secs(60),
            resumes: false,
        }
    }

    /// The shape of the new adapter. Unless it names its targets, it is for every linear layer but the head.
    pub fn lora(self, lora: Lora) -> Finetune {
        Finetune { lora: Some(lora), ..self }
    }

    /// AdamW's rate at its height, from which it falls along half a cosine. By default it is 0.0002 for a language
    /// model, and 0.0005 for a classifier.
    pub fn learning_rate(self, rate: f64) -> Finetune {
        Finetune { learning_rate: Some(rate), ..self }
    }

    /// The steps over which the rate rises: by default a tenth of an epoch, and at most 100.
    pub fn warmup(self, steps: u64) -> Finetune {
        Finetune { warmup: Some(steps), ..self }
    }

    /// Passes over the examples, each in a new order.
    pub fn epochs(self, epochs: usize) -> Finetune {
        Finetune { epochs, ..self }
    }

    /// The length of the run in steps, whatever [`epochs`](Self::epochs) says.
    pub fn steps(self, steps: u64) -> Finetune {
        Finetune { steps: Some(steps), ..self }
    }

    /// Examples in a batch.
    pub fn batch_size(self, batch_size: usize) -> Finetune {
        Finetune { batch_size, ..self }
    }

    /// Makes each step of this many batches, in the memory of one.
    pub fn accumulate(self, batches: usize) -> Finetune {
        Finetune { accumulate: batches, ..self }
    }

    /// The most tokens of an example that are read: 1024, unless this or the model says otherwise.
    pub fn max_tokens(self, tokens: usize) -> Finetune {
        Finetune { max_tokens: tokens, ..self }
    }

    /// The share of the examples to [evaluate on](super::Finetuning::evaluate) and never train on, rounded down.
    /// By default a tenth.
    pub fn validation(self, fraction: f64) -> Finetune {
        Finetune { validation: fraction, ..self }
    }

    /// Examples to evaluate on, in place of such a share.
    pub fn validation_examples(self, examples: impl Into<Vec<Example>>) -> Finetune {
        Finetune { held_out: Some(examples.into()), ..self }
    }

    /// Seeds the adapter, the examples that are held out, the order of the rest, and dropout.
    pub fn seed(self, seed: u64) -> Finetune {
        Finetune { seed, ..self }
    }

    /// The time between [saves](super::Finetuning::save): a minute, unless this says otherwise.
    pub fn save_every(self, interval: Duration) -> Finetune {
        Finetune { save_every: interval, ..self }
    }

    /// Goes on from the run that is saved in the folder, if there is one, to the same bits as if it had never stopped.
    /// Other examples or settings are refused, except for the length of the run.
    pub fn resume(self, resumes: bool) -> Finetune {
        Finetune { resumes, ..self }
    }
}
