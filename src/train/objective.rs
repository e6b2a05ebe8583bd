//! The diagrams that training runs, made from the user's.

use super::Optimizer;
use crate::diagram::{Builder, Diagram, Port, Wire};
use crate::error::Result;
use crate::types::{DType, Type};

/// A loss, and the params that are changed to lower it.
pub(super) struct Objective<'a> {
    /// The user's diagram, with those params as its last inputs.
    lifted: Diagram,
    loss: &'a str,
    params: Vec<&'a str>,
}

impl<'a> Objective<'a> {
    pub fn new(diagram: &Diagram, loss: &'a str, params: &'a [Port]) -> Result<Self> {
        let params: Vec<&str> = params.iter().map(Port::name).collect();
        Ok(Objective { lifted: diagram.params_as_inputs(&params)?, loss, params })
    }

    /// `(data.., params.., rate, step, optimizer state..) → (loss, params.., optimizer state..)`, and how many tensors
    /// of state each param has.
    pub fn step(&self, optimizer: Optimizer) -> Result<(Diagram, Vec<usize>)> {
        let g = Builder::new();
        let (values, results) = self.run_on_inputs(&g, &self.lifted.grad(self.loss, &self.params)?)?;
        let (loss, gradients) = (results[0], &results[1..]);
        let [rate, step] = [(); 2].map(|()| g.port(Type::new(DType::F64, ())));
        let (mut next_params, mut next_state, mut state_sizes) = (Vec::new(), Vec::new(), Vec::new());
        for (&value, gradient) in values.iter().zip(gradients) {
            let update = optimizer.update(&value.ty())?;
            let mut operands = vec![rate, step, gradient.cast(value.dtype()), value];
            operands.resize_with(update.inputs().len(), || g.port(value.ty()));
            let next = g.splice(&update, &operands)?;
            next_params.push(next[0]);
            next_state.extend(&next[1..]);
            state_sizes.push(next.len() - 1);
        }
        let outputs = [loss].into_iter().chain(next_params).chain(next_state);
        Ok((g.finish(outputs.map(|wire| ("", wire)))?, state_sizes))
    }

    /// `(data.., params..) → scalar float outputs..`
    pub fn scores(&self) -> Result<Diagram> {
        let g = Builder::new();
        let (_, results) = self.run_on_inputs(&g, &self.lifted)?;
        let ports = self.lifted.outputs();
        let outputs = ports.iter().map(Port::name).zip(results);
        g.finish(outputs.filter(|(_, wire)| wire.rank() == 0 && wire.dtype().is_float()))
    }

    /// Runs a diagram whose last inputs are the params on new inputs, in which those params are widened if they are
    /// halves. Gives the params' wires and the diagram's outputs.
    fn run_on_inputs<'g>(&self, g: &'g Builder, diagram: &Diagram) -> Result<(Vec<Wire<'g>>, Vec<Wire<'g>>)> {
        let inputs = diagram.inputs();
        let (data, params) = inputs.split_at(inputs.len() - self.params.len());
        let mut operands: Vec<Wire> = data.iter().map(|port| g.input(port.name(), port.ty().clone())).collect();
        let wide = |param: &Port| g.input(param.name(), param.ty().with_dtype(param.ty().dtype().widened()));
        let values: Vec<Wire> = params.iter().map(wide).collect();
        operands.extend(values.iter().zip(params).map(|(value, param)| value.cast(param.ty().dtype())));
        Ok((values, g.splice(diagram, &operands)?))
    }
}
