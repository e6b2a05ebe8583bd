//! The diagrams that a step is made of.

use std::collections::HashSet;

use super::Trainer;
use super::selection::setting_for;
use crate::diagram::{Builder, Diagram, Port, Wire};
use crate::error::{Result, bail, ensure, suggest};
use crate::ops::Op;
use crate::transform::training::NEXT;
use crate::types::{DType, Type};

/// Keeps clipping from dividing by zero, as in PyTorch.
const CLIP_EPSILON: f64 = 1e-6;

/// A loss, the params that are changed to lower it, and the running statistics that follow the data.
pub(super) struct Objective {
    /// The user's diagram in training, whose last input is a key.
    training: Diagram,
    pub trained: Vec<Port>,
    pub statistics: Vec<Port>,
}

impl Objective {
    pub fn new(trainer: &Trainer, unfrozen: Vec<Port>) -> Result<Objective> {
        let names: HashSet<&str> = unfrozen.iter().map(Port::name).collect();
        let training = trainer.diagram.in_training_where(&|name| names.contains(name))?;
        let added = training.outputs().split_off(trainer.diagram.outputs().len());
        let moving: HashSet<&str> = added.iter().filter_map(|port| port.name().strip_prefix(NEXT)).collect();
        let resting = moments(&training);
        let (statistics, mut trained): (Vec<Port>, _) =
            unfrozen.into_iter().partition(|port| moving.contains(port.name()));
        trained.retain(|param| !resting.contains(param.name()));
        ensure!(!trained.is_empty(), Graph, "there is nothing to train: no float param is left unfrozen");
        Ok(Objective { training, trained, statistics })
    }

    /// The trained params, then the statistics: the order in which their values go everywhere.
    pub fn params(&self) -> impl Iterator<Item = &Port> {
        self.trained.iter().chain(&self.statistics)
    }

    fn names(&self) -> Vec<&str> {
        self.params().map(Port::name).collect()
    }

    /// `(data.., key, values..) → (loss, any weight, gradients.., next statistics..)`
    pub fn gradients(&self, trainer: &Trainer) -> Result<Diagram> {
        let g = Builder::new().sharing();
        let names = self.names();
        let lifted = self.training.params_as_inputs(&names)?;
        let operands = widened_inputs(&g, &lifted, names.len());
        let swept = g.splice(&lifted.grad(&trainer.loss, &names[..self.trained.len()])?, &operands)?;
        let needs_more = trainer.weighted_by.is_some() || !self.statistics.is_empty();
        let forward = if needs_more { g.splice(&lifted, &operands)? } else { Vec::new() };
        let weight = weight_among(trainer, &lifted.outputs())?.map(|place| forward[place]);
        let ports = lifted.outputs();
        let next = self.statistics.iter().filter_map(|param| {
            ports
                .iter()
                .position(|port| port.name().strip_prefix(NEXT) == Some(param.name()))
                .map(|place| forward[place])
        });
        let wide = swept[1..].iter().copied().chain(next).map(|wire| wire.cast(wire.dtype().widened()));
        g.finish_unnamed(&Vec::from_iter([swept[0]].into_iter().chain(weight).chain(wide)))
    }

    /// `(data.., values..) → (any weight, scalar float outputs..)`, as at inference.
    pub fn scores(&self, trainer: &Trainer) -> Result<Diagram> {
        let g = Builder::new();
        let names = self.names();
        let lifted = trainer.diagram.params_as_inputs(&names)?;
        let ports = lifted.outputs();
        let results = g.splice(&lifted, &widened_inputs(&g, &lifted, names.len()))?;
        let weight = weight_among(trainer, &ports)?.map(|place| ("", results[place]));
        let is_score = |&(name, wire): &(&str, Wire)| {
            wire.rank() == 0 && wire.dtype().is_float() && trainer.weighted_by.as_deref() != Some(name)
        };
        g.finish(weight.into_iter().chain(ports.iter().map(Port::name).zip(results).filter(is_score)))
    }

    fn per_param<'g>(&self, g: &'g Builder) -> Vec<Wire<'g>> {
        self.trained.iter().map(|param| g.port(widened(param))).collect()
    }

    /// `(share, means.., gradients..) → means..`, where the gradients have that share of the new means.
    pub fn accumulation(&self) -> Result<Diagram> {
        let g = Builder::new();
        let share = g.port(Type::new(DType::F64, ()));
        let means = self.per_param(&g);
        let gradients = self.per_param(&g);
        let next = means.iter().zip(gradients).map(|(&mean, own)| mean + share.cast(own.dtype()) * (own - mean));
        g.finish_unnamed(&next.collect::<Vec<_>>())
    }

    /// `(rate, step, gradients.., params.., optimizer state..) → (params.., optimizer state..)`, and for each tensor of
    /// that state, its name and its param's position.
    pub fn update(&self, trainer: &Trainer) -> Result<(Diagram, Vec<(String, usize)>)> {
        let g = Builder::new().sharing();
        let [rate, step] = [(); 2].map(|()| g.port(Type::new(DType::F64, ())));
        let gradients = clipped(self.per_param(&g), trainer.clip_norm);
        let values = self.per_param(&g);
        let mut next_params = Vec::new();
        let mut next_state = Vec::new();
        let mut slots = Vec::new();
        for (place, param) in self.trained.iter().enumerate() {
            let decay = setting_for(&trainer.groups, param, |group| group.weight_decay);
            let optimizer = decay.map_or(trainer.optimizer, |decay| trainer.optimizer.weight_decay(decay));
            let update = optimizer.update(&widened(param))?;
            let rate = setting_for(&trainer.groups, param, |group| group.rate_factor).map_or(rate, |by| rate * by);
            let mut operands = vec![rate, step, gradients[place], values[place]];
            for state in &update.inputs()[operands.len()..] {
                slots.push((format!("{}.{}", state.name(), param.name()), place));
                operands.push(g.port(widened(param)));
            }
            let next = g.splice(&update, &operands)?;
            next_params.push(next[0]);
            next_state.extend(&next[1..]);
        }
        Ok((g.finish_unnamed(&[next_params, next_state].concat())?, slots))
    }
}

/// The params that batch norms still read as their moments, and which no gradient should move.
fn moments(training: &Diagram) -> HashSet<&str> {
    let norms = training.boxes().filter(|operation| matches!(operation.label.op, Op::BatchNorm(_)));
    let producers = norms.flat_map(|norm| [norm.producer(3), norm.producer(4)]).flatten();
    producers
        .filter_map(|source| if let Op::Param(param) = &source.label.op { Some(&*param.name) } else { None })
        .collect()
}

/// Halves are trained in `f32`, so that small steps are not rounded away.
pub(super) fn widened(param: &Port) -> Type {
    param.ty().with_dtype(param.ty().dtype().widened())
}

/// Operands for a diagram whose last `count` inputs are params, from new inputs in which those are [`widened`].
fn widened_inputs<'g>(g: &'g Builder, diagram: &Diagram, count: usize) -> Vec<Wire<'g>> {
    let inputs = diagram.inputs();
    let (data, params) = inputs.split_at(inputs.len() - count);
    let data = data.iter().map(|port| g.input(port.name(), port.ty().clone()));
    data.chain(params.iter().map(|param| g.input(param.name(), widened(param)).cast(param.ty().dtype()))).collect()
}

fn weight_among(trainer: &Trainer, outputs: &[Port]) -> Result<Option<usize>> {
    let Some(name) = &trainer.weighted_by else { return Ok(None) };
    let Some(place) = outputs.iter().position(|port| port.name() == name) else {
        bail!(Graph, "there is no output `{name}`{}", suggest(name, outputs.iter().map(Port::name)))
    };
    ensure!(outputs[place].ty().rank() == 0, Shape, "cannot weigh a batch by {}, which is no scalar", outputs[place]);
    Ok(Some(place))
}

fn clipped(gradients: Vec<Wire>, limit: Option<f64>) -> Vec<Wire> {
    let Some(limit) = limit else { return gradients };
    let squares = gradients.iter().map(|&gradient| (gradient * gradient).sum(..).cast(DType::F64));
    let Some(total) = squares.reduce(|total, square| total + square) else { return gradients };
    let factor = (limit / (total.sqrt() + CLIP_EPSILON)).minimum(1.0);
    gradients.iter().map(|&gradient| gradient * factor.cast(gradient.dtype())).collect()
}
