//! A run in progress: its programs, and the params and optimizer state that stay on the backend between steps.

use super::data::Examples;
use super::{Trainer, initial};
use crate::backend::Backend;
use crate::diagram::{Builder, Diagram, Port, Wire};
use crate::error::{Result, ensure};
use crate::interpreter::{Program, Resident};
use crate::tensor::Tensor;
use crate::types::{DType, Type};
use crate::weights::Weights;

pub(super) struct Session<B: Backend> {
    /// `(data.., params.., rate, step, optimizer state..) → (loss, params.., optimizer state..)`
    step: Program<B>,
    /// `(data.., params..) → scalars..`, if there is validation.
    score: Option<Program<B>>,
    params: Vec<Resident<B>>,
    state: Vec<Resident<B>>,
}

impl<B: Backend + Clone> Session<B> {
    /// `first` holds the values of `params`, and `weights` those of the rest.
    pub fn new(trainer: &Trainer, backend: B, params: &[Port], first: &[Tensor], weights: &Weights) -> Result<Self> {
        let names: Vec<&str> = params.iter().map(Port::name).collect();
        let lifted = trainer.diagram.params_as_inputs(&names)?;
        let score =
            (trainer.validation > 0.0).then(|| scoring(&lifted, names.len())?.prepare(backend.clone(), weights));
        let (diagram, state_sizes) = stepping(trainer, &lifted, &names)?;
        let step = diagram.prepare(backend, weights)?;
        let zeros = |like: &Tensor| step.upload(&Tensor::filled_by(like.dtype(), like.shape().to_vec(), |_| Ok(()))?);
        let state = first.iter().zip(state_sizes).flat_map(|(value, count)| std::iter::repeat_n(value, count));
        let state = state.map(zeros).collect::<Result<_>>()?;
        Ok(Session { params: upload(&step, first)?, state, score: score.transpose()?, step })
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

/// Runs a diagram whose last `count` inputs are params on new inputs, in which those params are widened if they are
/// halves. Gives the params' wires and the diagram's outputs.
fn run_on_inputs<'g>(g: &'g Builder, lifted: &Diagram, count: usize) -> Result<(Vec<Wire<'g>>, Vec<Wire<'g>>)> {
    let inputs = lifted.inputs();
    let (data, params) = inputs.split_at(inputs.len() - count);
    let mut operands: Vec<Wire> = data.iter().map(|port| g.input(port.name(), port.ty().clone())).collect();
    let wide = |param: &Port| g.input(param.name(), param.ty().with_dtype(param.ty().dtype().widened()));
    let values: Vec<Wire> = params.iter().map(wide).collect();
    operands.extend(values.iter().zip(params).map(|(value, param)| value.cast(param.ty().dtype())));
    Ok((values, g.splice(lifted, &operands)?))
}

/// The gradient, then an update for each param. Also gives how many tensors of state each param has.
fn stepping(trainer: &Trainer, lifted: &Diagram, params: &[&str]) -> Result<(Diagram, Vec<usize>)> {
    let g = Builder::new();
    let (values, results) = run_on_inputs(&g, &lifted.grad(&trainer.loss, params)?, params.len())?;
    let [rate, step] = [(); 2].map(|()| g.port(Type::new(DType::F64, ())));
    let (mut next_params, mut next_state, mut state_sizes) = (Vec::new(), Vec::new(), Vec::new());
    for (&value, gradient) in values.iter().zip(&results[1..]) {
        let update = trainer.optimizer.update(&value.ty())?;
        let mut operands = vec![rate, step, gradient.cast(value.dtype()), value];
        operands.resize_with(update.inputs().len(), || g.port(value.ty()));
        let next = g.splice(&update, &operands)?;
        next_params.push(next[0]);
        next_state.extend(&next[1..]);
        state_sizes.push(next.len() - 1);
    }
    let outputs = [results[0]].into_iter().chain(next_params).chain(next_state);
    Ok((g.finish(outputs.map(|wire| ("", wire)))?, state_sizes))
}

fn scoring(lifted: &Diagram, params: usize) -> Result<Diagram> {
    let (g, ports) = (Builder::new(), lifted.outputs());
    let outputs = ports.iter().map(Port::name).zip(run_on_inputs(&g, lifted, params)?.1);
    g.finish(outputs.filter(|(_, wire)| wire.rank() == 0 && wire.dtype().is_float()))
}
