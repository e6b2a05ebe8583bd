//! The settings of a run, and its loop over epochs and batches.

use std::collections::HashSet;
use std::f64::consts::PI;
use std::ops::ControlFlow;
use std::path::Path;

use super::data::Examples;
use super::objective::Objective;
use super::stepper::Stepper;
use super::{Optimizer, initial};
use crate::diagram::{Diagram, Port};
use crate::error::{Result, ensure, suggest};
use crate::formats::check_save_over;
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::weights::Weights;

/// How to train a diagram. The same settings, data and backend give the same weights.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer {
    diagram: Diagram,
    loss: String,
    optimizer: Optimizer,
    learning_rate: f64,
    cosine_decay: bool,
    epochs: usize,
    batch_size: usize,
    validation: f64,
    seed: u64,
    frozen: Vec<String>,
}

/// How far training has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The epoch under way, from 1.
    pub epoch: usize,
    /// Steps taken in all the epochs so far.
    pub step: u64,
    /// Steps in the whole run.
    pub steps: u64,
    /// The mean loss of this epoch's examples so far.
    pub loss: f64,
    /// Whether this step was the epoch's last.
    pub ends_epoch: bool,
    /// At the end of an epoch, the mean of each scalar float output over the validation examples, if there are any.
    pub validation: Vec<(String, f64)>,
}

impl Trainer {
    /// Minimises the scalar output `loss`: by AdamW at a rate of 0.001, for 10 epochs, 32 examples at a time.
    pub fn new(diagram: &Diagram, loss: &str) -> Trainer {
        Trainer {
            diagram: diagram.clone(),
            loss: loss.to_owned(),
            optimizer: Optimizer::adamw(),
            learning_rate: 1e-3,
            cosine_decay: false,
            epochs: 10,
            batch_size: 32,
            validation: 0.0,
            seed: 0,
            frozen: Vec::new(),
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

    /// Lowers the learning rate towards zero over the run, along half a cosine.
    pub fn cosine_decay(self, cosine_decay: bool) -> Trainer {
        Trainer { cosine_decay, ..self }
    }

    /// Passes over the data, each in a new order.
    pub fn epochs(self, epochs: usize) -> Trainer {
        Trainer { epochs, ..self }
    }

    /// Examples in a step. An epoch's last step takes those that are left.
    pub fn batch_size(self, batch_size: usize) -> Trainer {
        Trainer { batch_size, ..self }
    }

    /// Sets this fraction of the examples aside, at random, to be scored after each epoch and never trained on.
    pub fn validation(self, fraction: f64) -> Trainer {
        Trainer { validation: fraction, ..self }
    }

    /// Seeds the first weights, the validation split and the order of the examples.
    pub fn seed(self, seed: u64) -> Trainer {
        Trainer { seed, ..self }
    }

    /// Leaves a param as it is in the starting weights, or all the params within a scope such as `encoder.layer.0`.
    pub fn freeze(mut self, name: &str) -> Trainer {
        self.frozen.push(name.to_owned());
        self
    }

    /// Finds out before the run whether the weights that [`fit`](Self::fit) makes of `start` could be
    /// [saved](Weights::save) at `path`. Nothing is written.
    pub fn check_save(&self, start: &Weights, path: impl AsRef<Path>) -> Result<()> {
        check_save_over(path.as_ref(), start, &self.trainable(start)?)?;
        // A tensor that is no param would first be read, and found to be damaged, when it is saved.
        let params = self.diagram.params();
        let used: HashSet<&str> = params.iter().map(Port::name).collect();
        start.names().filter(|name| !used.contains(name)).try_for_each(|name| start.get(name).map(drop))
    }

    /// Trains on a tensor for each input, and gives `start` with the trained params added or replaced.
    ///
    /// Params that `start` lacks begin at seeded values, or at their defaults if it has others. A `start` that holds
    /// tensors and none of the params is taken for a mistake. A loss or a weight that stops being finite is an error too.
    pub fn fit<B: Backend + Clone>(&self, backend: B, data: &[Tensor], start: &Weights) -> Result<Weights> {
        self.fit_with(backend, data, start, |_| ControlFlow::Continue(()))
    }

    /// As [`fit`](Self::fit), calling `on_step` after every step. If that breaks, training stops there and gives the
    /// weights as they stand.
    pub fn fit_with<B: Backend + Clone>(
        &self,
        backend: B,
        data: &[Tensor],
        start: &Weights,
        mut on_step: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Weights> {
        self.check_settings()?;
        let examples = Examples::new(&self.diagram.inputs(), data)?;
        let resumes = self.diagram.params().iter().any(|param| start.contains(param.name()));
        let start = &if resumes { self.diagram.with_defaults(start) } else { start.clone() };
        let params = self.trainable(start)?;
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let (mut training, held_out) = examples.split(self.validation, &mut rng)?;
        let first: Vec<Tensor> =
            params.iter().map(|param| initial::value(param, start, &mut rng.fork())).collect::<Result<_>>()?;
        let objective = Objective::new(&self.diagram, &self.loss, &params)?;
        let mut stepper = Stepper::new(backend, &objective, self.optimizer, !held_out.is_empty(), &first, start)?;

        let steps = (training.len().div_ceil(self.batch_size) as u64).saturating_mul(self.epochs as u64);
        let mut step = 0;
        'run: for epoch in 1..=self.epochs {
            rng.shuffle(&mut training);
            let (mut total, mut seen) = (0.0, 0);
            for rows in training.chunks(self.batch_size) {
                let rate = self.rate_after(step as f64 / steps as f64);
                step += 1;
                let loss = stepper.step(&examples.batch(rows)?, rate, step)?;
                check_loss(loss, step, epoch)?;
                total += loss * rows.len() as f64;
                seen += rows.len();
                let ends_epoch = seen == training.len();
                let validation =
                    if ends_epoch { stepper.score(&examples, &held_out, self.batch_size)? } else { Vec::new() };
                let progress = Progress { epoch, step, steps, loss: total / seen as f64, ends_epoch, validation };
                if on_step(&progress).is_break() {
                    break 'run;
                }
            }
        }
        stepper.into_weights(&params, start.clone())
    }

    fn check_settings(&self) -> Result<()> {
        let Trainer { learning_rate, validation, .. } = *self;
        ensure!((0.0..f64::INFINITY).contains(&learning_rate), Attribute, "cannot learn at the rate {learning_rate}");
        ensure!(
            (0.0..1.0).contains(&validation),
            Attribute,
            "cannot validate on a fraction of {validation}: use 0 up to 1"
        );
        ensure!(self.batch_size > 0, Attribute, "cannot train on batches of 0");
        self.diagram.scalar_output(&self.loss).map(drop)
    }

    fn rate_after(&self, fraction: f64) -> f64 {
        self.learning_rate * if self.cosine_decay { 0.5 * (1.0 + libm::cos(PI * fraction)) } else { 1.0 }
    }

    /// The float params that are not frozen.
    fn trainable(&self, start: &Weights) -> Result<Vec<Port>> {
        let params = self.diagram.params();
        let covers = |scope: &str, param: &Port| {
            param.name().strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if let (Some(stored), Some(param)) = (start.names().next(), params.first()) {
            let (any_fits, param) = (params.iter().any(|param| start.contains(param.name())), param.name());
            ensure!(
                any_fits,
                Weights,
                "the starting weights have none of the params: `{stored}`, say, but not `{param}`"
            );
        }
        for name in &self.frozen {
            let hint = || suggest(name, params.iter().map(Port::name));
            let exists = params.iter().any(|param| covers(name, param));
            ensure!(exists, Graph, "cannot freeze `{name}`: no param or scope has that name{}", hint());
        }
        let (trainable, fixed): (Vec<Port>, Vec<Port>) = params
            .into_iter()
            .partition(|param| param.ty().dtype().is_float() && !self.frozen.iter().any(|name| covers(name, param)));
        for param in fixed {
            ensure!(start.contains(param.name()), Weights, "the starting weights lack {param}, which is not trained");
        }
        ensure!(!trainable.is_empty(), Graph, "there is nothing to train: no float param is left unfrozen");
        Ok(trainable)
    }
}

fn check_loss(loss: f64, step: u64, epoch: usize) -> Result<()> {
    let advice = if step == 1 { "check the data and the starting weights" } else { "try a lower learning rate" };
    ensure!(loss.is_finite(), Value, "the loss is {loss} at step {step}, in epoch {epoch}; {advice}");
    Ok(())
}
