//! A run in progress: its programs, and the values that stay on the backend between steps.

use std::fmt;
use std::time::Instant;

use super::objective::Objective;
use super::state::{Position, State};
use super::{Trainer, data, initial};
use crate::diagram::Port;
use crate::error::{Result, bail, ensure};
use crate::interpreter::{Backend, Program, Resident};
use crate::tensor::Tensor;
use crate::weights::Weights;

type Values<B> = Vec<Resident<B>>;

/// A run that takes one step at a time, from [`Trainer::start`].
pub struct Training<B: Backend> {
    pub(super) trainer: Trainer,
    pub(super) position: Position,
    objective: Objective,
    backend: B,
    start: Weights,
    gradients: Program<B>,
    accumulation: Program<B>,
    update: Program<B>,
    /// Prepared when it is first needed, since it holds frozen weights of its own.
    scores: Option<Program<B>>,
    /// Of the objective's params.
    values: Values<B>,
    optimizer_state: Values<B>,
    optimizer_names: Vec<String>,
    last_saved: Instant,
}

/// What one step did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrainingStep {
    /// The mean loss of its batches, before it.
    pub loss: f64,
    /// Its rate, after the schedule.
    pub learning_rate: f64,
}

impl Trainer {
    /// A run to step through, from these weights as in [`fit`](Self::fit), or [from its saved state](Self::resume).
    /// A decay to zero needs the number of [`steps`](Self::steps).
    ///
    /// The caller makes the batches and ends the run, so [`epochs`](Self::epochs), [`batch_size`](Self::batch_size),
    /// [`accumulate`](Self::accumulate) and [`validation`](Self::validation) have no effect.
    pub fn start<B: Backend + Clone>(&self, backend: B, start: &Weights) -> Result<Training<B>> {
        self.check_settings()?;
        Training::new(self.clone(), backend, start, &mut fastrand::Rng::with_seed(self.seed))
    }
}

impl<B: Backend + Clone> Training<B> {
    pub(super) fn new(trainer: Trainer, backend: B, start: &Weights, rng: &mut fastrand::Rng) -> Result<Self> {
        let has_end = trainer.steps.is_some() || !trainer.decay.needs_an_end();
        ensure!(has_end, Attribute, "a learning rate that decays to zero needs the number of steps in the run");
        let start = trainer.completed(start);
        let objective = Objective::new(&trainer, trainer.unfrozen(&start)?)?;
        let (update, slots) = objective.update(&trainer)?;
        let mut state = State::fresh(initial::values(&trainer.diagram, objective.params(), &start, rng)?, slots)?;
        state.open(&trainer)?;
        let gradients = objective.gradients(&trainer)?.prepare(backend.clone(), &start)?;
        Ok(Training {
            accumulation: objective.accumulation()?.prepare(backend.clone(), &start)?,
            update: update.prepare(backend.clone(), &start)?,
            values: upload(&gradients, state.params.values())?,
            optimizer_state: upload(&gradients, state.optimizer.values())?,
            optimizer_names: state.optimizer.into_keys().collect(),
            position: state.position,
            scores: None,
            last_saved: Instant::now(),
            gradients,
            trainer,
            objective,
            backend,
            start,
        })
    }

    /// The steps so far, those before it was resumed included.
    pub fn steps_taken(&self) -> u64 {
        self.position.steps
    }

    /// The rate of the next step, after its schedule.
    pub fn learning_rate(&self) -> f64 {
        let Trainer { learning_rate, decay, warmup, steps, .. } = self.trainer;
        let rate = self.position.learning_rate.unwrap_or(learning_rate);
        rate * decay.share(warmup, self.position.steps, steps.unwrap_or(u64::MAX))
    }

    /// Takes the place of the trainer's rate from now on. Its warm-up and decay still scale this, so for a schedule
    /// of your own, set neither.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        ensure!((0.0..f64::INFINITY).contains(&rate), Attribute, "cannot learn at the rate {rate}");
        self.position.learning_rate = Some(rate);
        Ok(())
    }

    /// Updates the params from a batch, which is a tensor for each input. A batch that does not fit, or whose
    /// loss is not finite, is an error that leaves the run as it was.
    pub fn step(&mut self, batch: &[Tensor]) -> Result<TrainingStep> {
        self.step_over([batch])
    }

    /// One [`step`](Self::step) from the mean gradient of several batches.
    pub fn step_over(&mut self, batches: impl IntoIterator<Item = impl AsRef<[Tensor]>>) -> Result<TrainingStep> {
        // Each batch's gradients join a running weighted mean, and its statistics feed the next batch. The run itself
        // changes only in `apply`, so an error before that leaves it as it was.
        let trained = self.objective.trained.len();
        let mut position = self.position.clone();
        let mut statistics = self.values[trained..].to_vec();
        let mut means = Vec::new();
        let mut total_loss = 0.0;
        let mut total_weight = 0.0;
        for batch in batches {
            let batch = batch.as_ref();
            let key = position.next_key(self.trainer.seed);
            let mut inputs = self.upload_batch(batch)?;
            inputs.push(self.gradients.upload(&Tensor::scalar(key))?);
            inputs.extend(self.values[..trained].iter().cloned().chain(statistics));
            let mut outputs = self.gradients.step(inputs)?;
            let loss = number(&self.gradients, outputs.remove(0))?;
            check_loss(loss, &position)?;
            let weight = self.take_weight(batch, &mut outputs)?;
            statistics = outputs.split_off(trained);
            total_loss += loss * weight;
            total_weight += weight;
            if means.is_empty() {
                means = outputs;
            } else if weight > 0.0 {
                let share = self.accumulation.upload(&Tensor::scalar(weight / total_weight))?;
                means = self.accumulation.step([share].into_iter().chain(means).chain(outputs).collect())?;
            }
        }
        ensure!(!means.is_empty(), Input, "a step needs at least one batch");
        position.count_step(total_loss, total_weight);
        let learning_rate = self.learning_rate();
        self.apply(means, statistics, position)?;
        if self.last_saved.elapsed() >= self.trainer.save_every {
            self.save_if_kept()?;
        }
        let loss = if total_weight > 0.0 { total_loss / total_weight } else { 0.0 };
        Ok(TrainingStep { loss, learning_rate })
    }

    /// The values are handed over, so that they are updated where they lie.
    fn apply(&mut self, gradients: Values<B>, statistics: Values<B>, position: Position) -> Result<()> {
        let numbers = [self.learning_rate(), position.steps as f64].map(Tensor::scalar);
        let mut inputs = upload(&self.update, &numbers)?;
        let trained = gradients.len();
        inputs.extend(gradients.into_iter().chain(self.values.drain(..).take(trained)));
        inputs.append(&mut self.optimizer_state);
        self.values = self.update.step(inputs)?;
        self.optimizer_state = self.values.split_off(trained);
        self.values.extend(statistics);
        self.position = position;
        Ok(())
    }

    /// The mean of each scalar float output over these batches, as at inference: without dropout, and with the running
    /// statistics.
    pub fn evaluate(&mut self, batches: impl IntoIterator<Item = impl AsRef<[Tensor]>>) -> Result<Vec<(String, f64)>> {
        let program = match self.scores.take() {
            Some(program) => program,
            None => self.objective.scores(&self.trainer)?.prepare(self.backend.clone(), &self.start)?,
        };
        let names = program.outputs().iter().skip(self.trainer.weighted_by.iter().len()).map(Port::name);
        let mut totals = Vec::from_iter(names.map(|name| (name.to_owned(), 0.0)));
        let mut total_weight = 0.0;
        for batch in batches {
            let mut outputs = program.step([self.upload_batch(batch.as_ref())?, self.values.clone()].concat())?;
            let weight = self.take_weight(batch.as_ref(), &mut outputs)?;
            total_weight += weight;
            for ((_, total), output) in totals.iter_mut().zip(outputs) {
                *total += number(&program, output)? * weight;
            }
        }
        self.scores = Some(program);
        ensure!(total_weight > 0.0, Input, "there are no examples to score");
        Ok(totals.into_iter().map(|(name, total)| (name, total / total_weight)).collect())
    }

    /// The starting weights, with the params that have been trained added or replaced.
    pub fn weights(&self) -> Result<Weights> {
        let mut weights = self.start.clone();
        for (param, value) in self.objective.params().zip(self.download(&self.values)?) {
            weights.insert(param.name(), finite(param, initial::converted(&value, param.ty().dtype())?)?);
        }
        Ok(weights)
    }

    /// Writes the trainer's [state file](Trainer::state_file) now, as steps do when the time comes. It is an error to
    /// have none.
    pub fn save(&mut self) -> Result<()> {
        let Some(path) = &self.trainer.state_file else {
            bail!(Attribute, "cannot save the run: its trainer has no `state_file`")
        };
        let named = |(param, value): (&Port, _)| Ok((param.name().to_owned(), finite(param, value)?));
        let state = State {
            params: self.objective.params().zip(self.download(&self.values)?).map(named).collect::<Result<_>>()?,
            optimizer: self.optimizer_names.iter().cloned().zip(self.download(&self.optimizer_state)?).collect(),
            position: self.position.clone(),
        };
        state.save(&self.trainer, path)?;
        self.last_saved = Instant::now();
        Ok(())
    }

    pub(super) fn save_if_kept(&mut self) -> Result<()> {
        if self.trainer.state_file.is_some() { self.save() } else { Ok(()) }
    }

    fn upload_batch(&self, batch: &[Tensor]) -> Result<Values<B>> {
        self.check_whole()?;
        data::check_types(&self.trainer.diagram.inputs(), batch)?;
        upload(&self.gradients, batch)
    }

    fn download(&self, values: &[Resident<B>]) -> Result<Vec<Tensor>> {
        self.check_whole()?;
        values.iter().map(|value| self.gradients.download(value.clone())).collect()
    }

    fn check_whole(&self) -> Result<()> {
        ensure!(
            !self.values.is_empty(),
            Backend,
            "an update failed and took the params with it: resume from the state"
        );
        Ok(())
    }

    /// How much a batch counts: by the first of the outputs if one says so, and else by its examples.
    fn take_weight(&self, batch: &[Tensor], outputs: &mut Values<B>) -> Result<f64> {
        let Some(name) = &self.trainer.weighted_by else {
            return Ok(
                data::counting_input(&self.trainer.diagram.inputs()).map_or(1, |first| batch[first].shape()[0]) as f64
            );
        };
        let weight = number(&self.gradients, outputs.remove(0))?;
        ensure!((0.0..f64::INFINITY).contains(&weight), Value, "cannot weigh a batch by `{name}`, which is {weight}");
        Ok(weight)
    }
}

impl<B: Backend> fmt::Debug for Training<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Training").field("steps_taken", &self.position.steps).finish_non_exhaustive()
    }
}

fn upload<'a, B: Backend>(program: &Program<B>, tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<Values<B>> {
    tensors.into_iter().map(|tensor| program.upload(tensor)).collect()
}

fn number<B: Backend>(program: &Program<B>, scalar: Resident<B>) -> Result<f64> {
    Ok(program.download(scalar)?.scalars().map(|value| value.to_f64()).sum())
}

fn finite(param: &Port, value: Tensor) -> Result<Tensor> {
    let is_finite = value.scalars().all(|element| element.to_f64().is_finite());
    ensure!(is_finite, Value, "the param `{}` holds NaN or an infinity after the last step", param.name());
    Ok(value)
}

fn check_loss(loss: f64, position: &Position) -> Result<()> {
    let step = position.steps + 1;
    let epoch = position.epoch;
    let advice = if step == 1 { "check the data and the starting weights" } else { "try a lower learning rate" };
    ensure!(loss.is_finite(), Value, "the loss is {loss} at step {step}, in epoch {epoch}; {advice}");
    Ok(())
}
