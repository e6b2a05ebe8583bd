//! A fine-tuning in progress.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::objective::{Objective, Published};
use super::rows::{self, Row};
use crate::error::Error;
use crate::formats::write;
use crate::lora::Adapter;
use crate::pretrained::adapting::LABELS_FILE;
use crate::train::{Trainer, Training, TrainingStep};
use crate::{Backend, Port, Result, Tensor};

/// The trainer's state, beside the adapter.
pub(super) const STATE_FILE: &str = "training_state.safetensors";

/// What a run reads, and when. The batches of a step follow from its number alone, so a resumed run has the same.
pub(super) struct Plan {
    pub rows: Vec<Row>,
    pub held_out: Vec<Row>,
    pub batch_size: usize,
    pub accumulate: usize,
    pub per_epoch: u64,
    pub steps: u64,
    pub seed: u64,
    pub save_every: Duration,
}

/// A run that takes one step at a time, from [`Finetune::start`](super::Finetune::start).
pub struct Finetuning<B: Backend> {
    training: Training<B>,
    plan: Plan,
    ports: Vec<Port>,
    adapter: Adapter,
    published: Published,
    labels: Vec<String>,
    /// The latest epoch, and the rows in each of its batches.
    order: Option<(u64, Vec<Vec<usize>>)>,
    folder: PathBuf,
    last_saved: Instant,
    warnings: Vec<String>,
}

/// What one step did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FinetuneStep {
    /// Its epoch, from 1.
    pub epoch: usize,
    /// Whether it was the last of its epoch, or of the run.
    pub ends_epoch: bool,
    /// The mean cross-entropy of its answers, before it.
    pub loss: f64,
    /// Its rate, after the schedule.
    pub learning_rate: f64,
    /// The tokens or labels that were learnt.
    pub answers: usize,
    /// The tokens that were read, padding aside.
    pub tokens: usize,
    /// How long it took, without any saving.
    pub time: Duration,
}

/// How well a model does on the examples that were held out.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean cross-entropy of the tokens or labels that would be learnt.
    pub loss: f64,
    /// The share of those that it finds likeliest.
    pub accuracy: f64,
}

impl<B: Backend + Clone> Finetuning<B> {
    pub(super) fn new(
        backend: B,
        trainer: &Trainer,
        objective: Objective,
        mut plan: Plan,
        folder: &Path,
        warnings: Vec<String>,
    ) -> Result<Self> {
        let Objective { diagram, weights, adapter, published, labels, .. } = objective;
        std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
        plan.held_out.sort_by_key(|row| row.ids.len());
        Ok(Finetuning {
            training: trainer.start(backend, &weights)?,
            ports: diagram.inputs(),
            order: None,
            folder: folder.to_owned(),
            last_saved: Instant::now(),
            plan,
            adapter,
            published,
            labels,
            warnings,
        })
    }

    /// What may make the model differ from the published one, and how many examples were cut.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A classifier's labels, in the order of its logits. A language model has none.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The steps in the whole run.
    pub fn steps(&self) -> u64 {
        self.plan.steps
    }

    /// The steps so far, those before it was resumed included.
    pub fn steps_taken(&self) -> u64 {
        self.training.steps_taken()
    }

    /// Takes the next step, unless the run is over, and [saves](Self::save) if it is time to.
    pub fn step(&mut self) -> Result<Option<FinetuneStep>> {
        let Plan { batch_size, accumulate, per_epoch, steps, seed, save_every, .. } = self.plan;
        let taken = self.steps_taken();
        let began = Instant::now();
        if taken >= steps {
            return Ok(None);
        }
        let epoch = taken / per_epoch + 1;
        self.order.take_if(|(own, _)| *own != epoch);
        let (_, order) = self.order.get_or_insert_with(|| {
            let mut rng = fastrand::Rng::with_seed(seed.rotate_left(32).wrapping_add(epoch));
            (epoch, rows::shuffled(&self.plan.rows, batch_size, &mut rng))
        });
        let batches = order.chunks(accumulate).nth((taken % per_epoch) as usize).unwrap_or_default();
        let batches: Vec<Vec<&Row>> =
            batches.iter().map(|batch| batch.iter().map(|&index| &self.plan.rows[index]).collect()).collect();
        let tensors = batches.iter().map(|rows| rows::batch(&self.ports, rows)).collect::<Result<Vec<_>>>()?;
        let TrainingStep { loss, learning_rate } = self.training.step_over(tensors)?;
        let step = FinetuneStep {
            epoch: epoch as usize,
            ends_epoch: (taken + 1).is_multiple_of(per_epoch) || taken + 1 == steps,
            loss,
            learning_rate,
            answers: batches.iter().flatten().map(|row| row.answers.len()).sum(),
            tokens: batches.iter().flatten().map(|row| row.ids.len()).sum(),
            time: began.elapsed(),
        };
        if self.last_saved.elapsed() >= save_every {
            self.save()?;
        }
        Ok(Some(step))
    }

    /// On the examples that were held out, if there are any.
    pub fn evaluate(&mut self) -> Result<Option<Evaluation>> {
        if self.plan.held_out.is_empty() {
            return Ok(None);
        }
        let batch = |rows: &[Row]| rows::batch(&self.ports, &Vec::from_iter(rows));
        let batches: Vec<Vec<Tensor>> =
            self.plan.held_out.chunks(self.plan.batch_size).map(batch).collect::<Result<_>>()?;
        let means = self.training.evaluate(batches)?;
        let mean = |wanted: &str| means.iter().find(|(name, _)| name == wanted).map_or(f64::NAN, |&(_, mean)| mean);
        Ok(Some(Evaluation { loss: mean("loss"), accuracy: mean("accuracy") }))
    }

    /// The adapter as it stands, under the names that PEFT has for its tensors.
    pub fn adapter(&self) -> Result<Adapter> {
        Ok(self.adapter.with_weights(&self.training.weights()?)?.renamed(|name| Some(self.published.name(name))))
    }

    /// Writes the adapter, and all that the run needs to be resumed. Call it when the run ends or is stopped.
    pub fn save(&mut self) -> Result<()> {
        // The state goes first, since the rest can be made from it again.
        self.training.save()?;
        if !self.labels.is_empty() {
            write(self.folder.join(LABELS_FILE), format!("{:#}\n", serde_json::json!(self.labels)))?;
        }
        self.adapter()?.save(&self.folder)?;
        self.last_saved = Instant::now();
        Ok(())
    }
}

impl<B: Backend> fmt::Debug for Finetuning<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Finetuning").field("training", &self.training).finish_non_exhaustive()
    }
}
