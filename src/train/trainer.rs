//! The settings of a run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};

use super::selection::{check_pattern, covers};
use super::{Decay, Group, Optimizer};
use crate::diagram::{Diagram, Port};
use crate::error::{Result, ensure};
use crate::formats::check_save_over;
use crate::lora::Adapter;
use crate::weights::Weights;

/// How to train a diagram. The same settings, data and backend give the same weights.
///
/// [`fit`](Self::fit) trains on tensors in memory, [`fit_batches`](Self::fit_batches) on an iterator, and
/// [`start`](Self::start) gives a run to step through.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer {
    pub(super) diagram: Diagram,
    pub(super) loss: String,
    pub(super) weighted_by: Option<String>,
    pub(super) optimizer: Optimizer,
    pub(super) learning_rate: f64,
    pub(super) warmup: u64,
    pub(super) decay: Decay,
    pub(super) clip_norm: Option<f64>,
    pub(super) epochs: usize,
    pub(super) steps: Option<u64>,
    pub(super) batch_size: usize,
    pub(super) accumulate: usize,
    pub(super) validation: f64,
    pub(super) seed: u64,
    pub(super) frozen: Vec<String>,
    pub(super) only: Vec<String>,
    pub(super) groups: Vec<Group>,
    pub(super) state_file: Option<PathBuf>,
    pub(super) save_every: Duration,
    pub(super) resumes: bool,
    /// What else a resumed run has to share with the saved one.
    pub(super) facts: Map<String, Value>,
}

impl Trainer {
    /// Minimises the scalar output `loss`: by AdamW at a rate of 0.001, for 10 epochs, 32 examples at a time.
    pub fn new(diagram: &Diagram, loss: &str) -> Trainer {
        Trainer {
            diagram: diagram.clone(),
            loss: loss.to_owned(),
            weighted_by: None,
            optimizer: Optimizer::adamw(),
            learning_rate: 1e-3,
            warmup: 0,
            decay: Decay::None,
            clip_norm: None,
            epochs: 10,
            steps: None,
            batch_size: 32,
            accumulate: 1,
            validation: 0.0,
            seed: 0,
            frozen: Vec::new(),
            only: Vec::new(),
            groups: Vec::new(),
            state_file: None,
            save_every: Duration::from_secs(300),
            resumes: false,
            facts: Map::new(),
        }
    }

    /// The rule that turns gradients into changes.
    pub fn optimizer(self, optimizer: Optimizer) -> Trainer {
        Trainer { optimizer, ..self }
    }

    /// The size of a step.
    pub fn learning_rate(self, learning_rate: f64) -> Trainer {
        Trainer { learning_rate, ..self }
    }

    /// Raises the learning rate evenly to its full size over this many first steps.
    pub fn warmup(self, steps: u64) -> Trainer {
        Trainer { warmup: steps, ..self }
    }

    /// How the learning rate falls after any warm-up.
    pub fn decay(self, decay: Decay) -> Trainer {
        Trainer { decay, ..self }
    }

    /// [`Decay::Cosine`], or none.
    pub fn cosine_decay(self, cosine_decay: bool) -> Trainer {
        self.decay(if cosine_decay { Decay::Cosine } else { Decay::None })
    }

    /// Scales a step's gradients down, all alike, where the norm of them all together is above this.
    pub fn clip_norm(self, norm: f64) -> Trainer {
        Trainer { clip_norm: Some(norm), ..self }
    }

    /// Passes over the data, each in a new order.
    pub fn epochs(self, epochs: usize) -> Trainer {
        Trainer { epochs, ..self }
    }

    /// The length of the run in steps, whatever [`epochs`](Self::epochs) says.
    pub fn steps(self, steps: u64) -> Trainer {
        Trainer { steps: Some(steps), ..self }
    }

    /// Examples in a batch. An epoch's last batch takes those that are left.
    pub fn batch_size(self, batch_size: usize) -> Trainer {
        Trainer { batch_size, ..self }
    }

    /// Makes each step of the mean gradient of this many batches, in the memory of one.
    pub fn accumulate(self, batches: usize) -> Trainer {
        Trainer { accumulate: batches, ..self }
    }

    /// Weighs each batch by this scalar output in means over batches, and not by its number of examples. For a loss
    /// that is a mean over tokens, it is their count.
    pub fn weighted_by(self, output: &str) -> Trainer {
        Trainer { weighted_by: Some(output.to_owned()), ..self }
    }

    /// Sets this fraction of the examples aside, at random, to be scored after each epoch and never trained on.
    pub fn validation(self, fraction: f64) -> Trainer {
        Trainer { validation: fraction, ..self }
    }

    /// Seeds the first weights, the validation split, the order of the examples and dropout.
    pub fn seed(self, seed: u64) -> Trainer {
        Trainer { seed, ..self }
    }

    /// Trains only the params that this pattern covers, or another that is given so. A pattern is the name of a param
    /// or of a scope, such as `encoder.layer.0`, in which `*` stands for any text: `*.bias`.
    pub fn only(mut self, pattern: &str) -> Trainer {
        self.only.push(pattern.to_owned());
        self
    }

    /// Trains [only](Self::only) this adapter's tensors, in a diagram that is [adapted](Diagram::adapted) with it.
    pub fn adapter(mut self, adapter: &Adapter) -> Trainer {
        self.only.extend(adapter.trained_in(&self.diagram));
        self
    }

    /// Leaves the params that a [pattern](Self::only) covers as they are in the starting weights.
    pub fn freeze(mut self, name: &str) -> Trainer {
        self.frozen.push(name.to_owned());
        self
    }

    /// Gives some params settings of their own. Where groups overlap, the later one holds.
    pub fn group(mut self, group: Group) -> Trainer {
        self.groups.push(group);
        self
    }

    /// Keeps all that the run needs to go on in this `.safetensors` file: as it goes, and when a fit ends or is stopped.
    /// A file that holds an earlier run is refused, unless that is [resumed](Self::resume).
    pub fn state_file(self, path: impl AsRef<Path>) -> Trainer {
        Trainer { state_file: Some(path.as_ref().to_owned()), ..self }
    }

    /// The time between saves of the state: five minutes, unless this says otherwise.
    pub fn save_every(self, interval: Duration) -> Trainer {
        Trainer { save_every: interval, ..self }
    }

    /// Goes on from the state file if there is one, to the same bits as if the run had never stopped. Settings or data
    /// that differ from the saved run's are refused, except for the length of the run.
    pub fn resume(self, resumes: bool) -> Trainer {
        Trainer { resumes, ..self }
    }

    /// Adds to what a resumed run has to share with the saved one, such as a checksum of its data.
    pub(crate) fn with_fact(mut self, what: &str, value: impl Into<Value>) -> Trainer {
        self.facts.insert(what.to_owned(), value.into());
        self
    }

    /// Finds out before the run whether the weights that [`fit`](Self::fit) makes of `start` could be
    /// [saved](Weights::save) at `path`. Nothing is written.
    pub fn check_save(&self, start: &Weights, path: impl AsRef<Path>) -> Result<()> {
        check_save_over(path.as_ref(), start, &self.unfrozen(&self.completed(start))?)?;
        // A tensor that is no param would first be read, and found to be damaged, when it is saved.
        let params = self.diagram.params();
        let used: HashSet<&str> = params.iter().map(Port::name).collect();
        start.names().filter(|name| !used.contains(name)).try_for_each(|name| start.get(name).map(drop))
    }

    pub(super) fn check_settings(&self) -> Result<()> {
        let Trainer { learning_rate, validation, .. } = *self;
        let is_size = |value: f64| (0.0..f64::INFINITY).contains(&value);
        ensure!(is_size(learning_rate), Attribute, "cannot learn at the rate {learning_rate}");
        ensure!(
            (0.0..1.0).contains(&validation),
            Attribute,
            "cannot validate on a fraction of {validation}: use 0 up to 1"
        );
        ensure!(self.batch_size > 0, Attribute, "cannot train on batches of 0");
        ensure!(self.accumulate > 0, Attribute, "cannot make a step of 0 batches");
        if let Some(norm) = self.clip_norm {
            ensure!(norm > 0.0, Attribute, "cannot clip gradients to a norm of {norm}");
        }
        for factor in self.groups.iter().filter_map(|group| group.rate_factor) {
            ensure!(is_size(factor), Attribute, "cannot multiply the learning rate by {factor}");
        }
        self.diagram.scalar_output(&self.loss).map(drop)
    }

    /// Weights that hold any param are a model to go on from, whose other params have their defaults.
    pub(super) fn completed(&self, start: &Weights) -> Weights {
        let goes_on = self.diagram.params().iter().any(|param| start.contains(param.name()));
        if goes_on { self.diagram.with_defaults(start) } else { start.clone() }
    }

    /// The float params that training may change.
    pub(super) fn unfrozen(&self, start: &Weights) -> Result<Vec<Port>> {
        let params = self.diagram.params();
        if let (Some(stored), Some(param)) = (start.names().next(), params.first()) {
            let any_fits = params.iter().any(|param| start.contains(param.name()));
            let param = param.name();
            ensure!(
                any_fits,
                Weights,
                "the starting weights have none of the params: `{stored}`, say, but not `{param}`"
            );
        }
        self.frozen.iter().try_for_each(|pattern| check_pattern("freeze", pattern, &params))?;
        self.only.iter().try_for_each(|pattern| check_pattern("train only", pattern, &params))?;
        self.groups.iter().try_for_each(|group| check_pattern("make a group of", &group.pattern, &params))?;
        let is_in = |patterns: &[String], param: &Port| patterns.iter().any(|pattern| covers(pattern, param.name()));
        let is_chosen =
            |param: &Port| (self.only.is_empty() || is_in(&self.only, param)) && !is_in(&self.frozen, param);
        let (unfrozen, fixed): (Vec<Port>, Vec<Port>) =
            params.into_iter().partition(|param| param.ty().dtype().is_float() && is_chosen(param));
        for param in fixed {
            ensure!(start.contains(param.name()), Weights, "the starting weights lack {param}, which is not trained");
        }
        Ok(unfrozen)
    }
}
