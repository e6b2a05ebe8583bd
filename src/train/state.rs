//! All that a run needs to go on, and the file that holds it.
//!
//! The file is a set of tensors: `param.NAME`, `optimizer.SLOT.NAME`, and `run`, whose bytes are JSON.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Trainer;
use crate::error::{Result, bail, ensure, error};
use crate::formats::check_save_over;
use crate::tensor::Tensor;
use crate::weights::Weights;

const RUN: &str = "run";
const VERSION: u32 = 1;

/// How far a run has come.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Position {
    pub steps: u64,
    pub batches: u64,
    pub epoch: usize,
    /// The sum of this epoch's weighted losses, and of their weights.
    totals: [f64; 2],
    /// Where it has been set by hand.
    pub learning_rate: Option<f64>,
}

impl Position {
    /// A key for dropout that no other batch of the run has.
    pub fn next_key(&mut self, seed: u64) -> u64 {
        self.batches += 1;
        seed.rotate_left(32).wrapping_add(self.batches)
    }

    pub fn count_step(&mut self, loss: f64, weight: f64) {
        self.steps += 1;
        self.totals = [self.totals[0] + loss, self.totals[1] + weight];
    }

    pub fn enter_epoch(&mut self, epoch: usize) {
        if self.epoch != epoch {
            self.epoch = epoch;
            self.totals = [0.0; 2];
        }
    }

    pub fn mean_loss(&self) -> f64 {
        if self.totals[1] > 0.0 { self.totals[0] / self.totals[1] } else { 0.0 }
    }
}

#[derive(Deserialize, Serialize)]
struct Run {
    version: u32,
    position: Position,
    settings: Map<String, Value>,
}

pub(super) struct State {
    pub params: IndexMap<String, Tensor>,
    pub optimizer: IndexMap<String, Tensor>,
    pub position: Position,
}

impl State {
    /// `slots` has a name for each of the optimizer's tensors, and the position of the param that it is shaped like.
    pub fn fresh(params: IndexMap<String, Tensor>, slots: Vec<(String, usize)>) -> Result<State> {
        let zeros =
            |(name, place): (String, usize)| Ok((name, Tensor::zeros(params[place].dtype(), params[place].shape())?));
        let optimizer = slots.into_iter().map(zeros).collect::<Result<_>>()?;
        let position = Position { steps: 0, batches: 0, epoch: 1, totals: [0.0; 2], learning_rate: None };
        Ok(State { params, optimizer, position })
    }

    /// Makes sure that the trainer's file can be written, and becomes what it holds if the run resumes.
    pub fn open(&mut self, trainer: &Trainer) -> Result<()> {
        let Some(path) = &trainer.state_file else {
            ensure!(!trainer.resumes, Attribute, "a run can resume only from a state file, and none is named");
            return Ok(());
        };
        let is_safetensors = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("safetensors"));
        ensure!(is_safetensors, Format, "the state of a run goes in a .safetensors file, not {}", path.display());
        check_save_over(path, &Weights::new(), &[])?;
        if !path.exists() {
            return Ok(());
        }
        let saved = Weights::open(path)?;
        let run = Run::read(&saved).map_err(|cause| cause.in_file(path))?;
        ensure!(trainer.resumes, Io, "{} holds an earlier run; resume it, or name another file", path.display());
        self.restore(trainer, &saved, run).map_err(|cause| cause.in_file(path))
    }

    fn restore(&mut self, trainer: &Trainer, saved: &Weights, run: Run) -> Result<()> {
        let own = settings(trainer);
        if let Some(key) = own.keys().chain(run.settings.keys()).find(|&key| own.get(key) != run.settings.get(key)) {
            let [was, is] = [&run.settings, &own].map(|settings| settings.get(key).unwrap_or(&Value::Null));
            bail!(Input, "cannot resume: the saved run's `{key}` is {was}, and this one's is {is}");
        }
        for (kind, tensors) in [("param", &mut self.params), ("optimizer", &mut self.optimizer)] {
            for (name, tensor) in tensors {
                let name = format!("{kind}.{name}");
                ensure!(saved.contains(&name), Weights, "cannot resume: the saved run has no `{name}`");
                let stored = saved.type_of(&name)?;
                let wanted = tensor.ty();
                ensure!(stored == wanted, Weights, "cannot resume: the saved run's `{name}` is {stored}, not {wanted}");
                *tensor = saved.get(&name)?;
            }
        }
        let is_all_used = saved.names().len() == self.params.len() + self.optimizer.len() + 1;
        ensure!(is_all_used, Weights, "cannot resume: the saved run trained more params than this one does");
        self.position = run.position;
        Ok(())
    }

    pub fn save(self, trainer: &Trainer, path: &Path) -> Result<()> {
        let run = json!(Run { version: VERSION, position: self.position, settings: settings(trainer) });
        let params = self.params.into_iter().map(|(name, tensor)| (format!("param.{name}"), tensor));
        let optimizer = self.optimizer.into_iter().map(|(name, tensor)| (format!("optimizer.{name}"), tensor));
        let run = (RUN.to_owned(), Tensor::vector(run.to_string().into_bytes()));
        Weights::from_iter(params.chain(optimizer).chain([run])).save(path)
    }
}

impl Run {
    fn read(saved: &Weights) -> Result<Run> {
        ensure!(saved.contains(RUN), Format, "this holds other tensors, not the state of a run");
        let damaged = |cause: serde_json::Error| error!(Format, "the state of the run is damaged: {cause}");
        let run: Value = serde_json::from_slice(saved.get(RUN)?.as_bytes()).map_err(damaged)?;
        let version = &run["version"];
        ensure!(version == VERSION, Unsupported, "the state has version {version}, but this marline reads {VERSION}");
        serde_json::from_value(run).map_err(damaged)
    }
}

/// What decides the bits of a run, besides its diagram and its frozen weights.
fn settings(trainer: &Trainer) -> Map<String, Value> {
    let groups = trainer.groups.iter().map(|group| json!([group.pattern, group.rate_factor, group.weight_decay]));
    let own = [
        ("loss", json!(trainer.loss)),
        ("weighted by", json!(trainer.weighted_by)),
        ("optimizer", trainer.optimizer.description()),
        ("learning rate", json!(trainer.learning_rate)),
        ("warmup", json!(trainer.warmup)),
        ("decay", json!(trainer.decay.name())),
        ("clip norm", json!(trainer.clip_norm)),
        ("accumulate", json!(trainer.accumulate)),
        ("seed", json!(trainer.seed)),
        ("groups", groups.collect()),
    ];
    own.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(trainer.facts.clone()).collect()
}
