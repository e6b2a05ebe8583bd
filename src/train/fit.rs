//! Whole runs: the loops over epochs and batches.

use std::ops::ControlFlow;

use super::data::Examples;
use super::{Trainer, Training, TrainingStep};
use crate::error::{Result, ensure};
use crate::interpreter::Backend;
use crate::tensor::Tensor;
use crate::weights::Weights;

/// How far training has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The epoch under way, from 1.
    pub epoch: usize,
    /// Steps taken in all the epochs so far.
    pub step: u64,
    /// Steps in the whole run, or zero if that is not known.
    pub steps: u64,
    /// The mean loss of this epoch's examples so far.
    pub loss: f64,
    /// The loss of this step alone.
    pub step_loss: f64,
    /// The rate of this step.
    pub learning_rate: f64,
    /// Whether this step was the last of its epoch, or of the run's stated length.
    pub ends_epoch: bool,
    /// At the end of an epoch, the mean of each scalar float output over the validation examples, if there are any.
    pub validation: Vec<(String, f64)>,
}

impl Trainer {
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
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let (mut rows, held_out) = examples.split(self.validation, &mut rng)?;
        let per_step = self.batch_size.saturating_mul(self.accumulate);
        let per_epoch = rows.len().div_ceil(per_step) as u64;
        let steps = self.steps.unwrap_or(per_epoch.saturating_mul(self.epochs as u64));
        let trainer = self.clone().steps(steps).with_fact("batch size", self.batch_size);
        let trainer = trainer.with_fact("validation", self.validation).with_fact("data checksum", examples.checksum());
        let mut run = Training::new(trainer, backend, start, &mut rng)?;

        let mut epoch = 0;
        while run.steps_taken() < steps {
            // A resumed run shuffles once for each epoch that it has behind it.
            while epoch <= run.steps_taken() / per_epoch {
                rng.shuffle(&mut rows);
                epoch += 1;
            }
            run.position.enter_epoch(epoch as usize);
            let own = rows.chunks(per_step).nth((run.steps_taken() % per_epoch) as usize).unwrap_or_default();
            let mut progress = run.reported_step(examples.batches(own, self.batch_size)?)?;
            progress.ends_epoch |= progress.step.is_multiple_of(per_epoch);
            if progress.ends_epoch && !held_out.is_empty() {
                progress.validation = run.evaluate(examples.batches(&held_out, self.batch_size)?)?;
            }
            if on_step(&progress).is_break() {
                break;
            }
        }
        run.finish()
    }

    /// As [`fit_with`](Self::fit_with), on batches from an iterator, until it ends or the [`steps`](Self::steps) do.
    /// A resumed run passes over the batches that it has had, so the iterator has to give the same ones again.
    pub fn fit_batches<B: Backend + Clone>(
        &self,
        backend: B,
        batches: impl IntoIterator<Item = Result<Vec<Tensor>>>,
        start: &Weights,
        mut on_step: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Weights> {
        ensure!(
            self.validation == 0.0,
            Attribute,
            "cannot set a fraction of an iterator aside: use `Training::evaluate`"
        );
        let mut run = self.start(backend, start)?;
        let mut batches = batches.into_iter().skip(run.position.batches as usize).fuse();
        while self.steps.is_none_or(|steps| run.steps_taken() < steps) {
            let own = match batches.by_ref().take(self.accumulate).collect::<Result<Vec<_>>>() {
                Ok(own) => own,
                // The steps so far are sound, and need not be lost with the data's source.
                Err(cause) => return run.save_if_kept().and(Err(cause)),
            };
            if own.is_empty() || on_step(&run.reported_step(own)?).is_break() {
                break;
            }
        }
        run.finish()
    }
}

impl<B: Backend + Clone> Training<B> {
    fn reported_step(&mut self, batches: Vec<Vec<Tensor>>) -> Result<Progress> {
        let TrainingStep { loss: step_loss, learning_rate } = self.step_over(batches)?;
        let step = self.steps_taken();
        let steps = self.trainer.steps.unwrap_or(0);
        Ok(Progress {
            epoch: self.position.epoch,
            step,
            steps,
            loss: self.position.mean_loss(),
            step_loss,
            learning_rate,
            ends_epoch: step == steps,
            validation: Vec::new(),
        })
    }

    fn finish(mut self) -> Result<Weights> {
        self.save_if_kept()?;
        self.weights()
    }
}
