//! A run in progress: its programs, and the params and optimizer state that stay on the backend between steps.

use super::data::Examples;
use super::objective::Objective;
use super::{Optimizer, initial};
use crate::diagram::Port;
use crate::error::{Result, ensure};
use crate::interpreter::{Backend, Program, Resident};
use crate::tensor::Tensor;
use crate::weights::Weights;

pub(super) struct Stepper<B: Backend> {
    step: Program<B>,
    /// Absent if there is no validation.
    score: Option<Program<B>>,
    params: Vec<Resident<B>>,
    state: Vec<Resident<B>>,
}

impl<B: Backend + Clone> Stepper<B> {
    /// `first` holds the values of the objective's params, and `weights` those of the rest.
    pub fn new(
        backend: B,
        objective: &Objective,
        optimizer: Optimizer,
        validates: bool,
        first: &[Tensor],
        weights: &Weights,
    ) -> Result<Self> {
        let (diagram, state_sizes) = objective.step(optimizer)?;
        let score = validates.then(|| objective.scores()?.prepare(backend.clone(), weights)).transpose()?;
        let step = diagram.prepare(backend, weights)?;
        let zeros = |like: &Tensor| step.upload(&Tensor::filled_by(like.dtype(), like.shape().to_vec(), |_| Ok(()))?);
        let state = first.iter().zip(state_sizes).flat_map(|(value, count)| std::iter::repeat_n(value, count));
        let state = state.map(zeros).collect::<Result<_>>()?;
        Ok(Stepper { params: upload(&step, first)?, state, score, step })
    }

    /// Updates the params from one batch, and gives its loss before the update.
    pub fn step(&mut self, batch: &[Tensor], rate: f64, step: u64) -> Result<f64> {
        let (mut inputs, count) = (upload(&self.step, batch)?, self.params.len());
        inputs.append(&mut self.params);
        inputs.extend(upload(&self.step, &[rate, step as f64].map(Tensor::scalar))?);
        inputs.append(&mut self.state);
        let mut outputs = self.step.step(inputs)?;
        self.state = outputs.split_off(1 + count);
        self.params = outputs.split_off(1);
        number(&self.step, outputs.remove(0))
    }

    /// The mean of each scalar output over these examples.
    pub fn score(&self, examples: &Examples, rows: &[usize], batch_size: usize) -> Result<Vec<(String, f64)>> {
        let Some(program) = &self.score else { return Ok(Vec::new()) };
        let mut means: Vec<_> = program.outputs().iter().map(|port| (port.name().to_owned(), 0.0)).collect();
        for batch in rows.chunks(batch_size) {
            let inputs = [upload(program, &examples.batch(batch)?)?, self.params.clone()].concat();
            for ((_, mean), output) in means.iter_mut().zip(program.step(inputs)?) {
                *mean += number(program, output)? * batch.len() as f64 / rows.len() as f64;
            }
        }
        Ok(means)
    }

    pub fn into_weights(self, params: &[Port], mut weights: Weights) -> Result<Weights> {
        for (param, value) in params.iter().zip(self.params) {
            let (name, value) = (param.name(), initial::converted(&self.step.download(value)?, param.ty().dtype())?);
            let is_finite = value.scalars().all(|element| element.to_f64().is_finite());
            ensure!(is_finite, Value, "the param `{name}` holds NaN or an infinity after the last step");
            weights.insert(name, value);
        }
        Ok(weights)
    }
}

fn upload<B: Backend>(program: &Program<B>, tensors: &[Tensor]) -> Result<Vec<Resident<B>>> {
    tensors.iter().map(|tensor| program.upload(tensor)).collect()
}

fn number<B: Backend>(program: &Program<B>, scalar: Resident<B>) -> Result<f64> {
    Ok(program.download(scalar)?.scalars().map(|value| value.to_f64()).sum())
}
