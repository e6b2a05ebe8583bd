//! The reverse sweep: copy the boxes in order, then visit them backwards, summing the gradients that reach each wire.
//!
//! The gradient of an `f16` or `bf16` wire is an `f32` until the end, since a sum in a half type stops growing once
//! it is a few hundred times its terms.

use std::collections::HashMap;

use open_hypergraphs::lax::NodeId;

use super::{control, or_zeros};
use crate::diagram::{Builder, Definition, Diagram, Graph, Images, Operation, Wire};
use crate::error::{Result, bail, ensure};
use crate::ops::control::Invoke;
use crate::ops::elementwise::{Unary, UnaryFn};
use crate::ops::{Derivative, Level, Op, Reverse};
use crate::types::{DType, Dim, Type};

/// A gradient for each of some wires; `None` is zero.
pub(super) type Gradients<'g> = Vec<Option<Wire<'g>>>;

/// A graph without plain calls, copied into a builder and ready to be swept.
pub(super) struct Tape<'a, 'g> {
    g: &'g Builder,
    graph: &'a Graph,
    copies: Images<Wire<'g>>,
    /// For each wire, whether it changes smoothly with one whose gradient is wanted.
    varies: Vec<bool>,
    /// The carries at each step of each `scan` that varies, by its first result.
    histories: HashMap<NodeId, Vec<Wire<'g>>>,
}

/// A box that a gradient has reached.
pub(super) struct Reached<'g> {
    pub operands: Vec<Wire<'g>>,
    /// Which operands need their gradient.
    pub varies: Vec<bool>,
    pub seeds: Gradients<'g>,
}

/// The type of the gradient of a wire, within a sweep.
pub(super) fn gradient_type(ty: &Type) -> Type {
    ty.with_dtype(ty.dtype().widened())
}

impl<'a, 'g> Tape<'a, 'g> {
    /// Copies `graph` into `g`. `wanted` says which of its inputs need their gradient.
    pub fn record(g: &'g Builder, graph: &'a Graph, inputs: &[Wire<'g>], wanted: &[bool]) -> Result<Self> {
        let variables = graph.sources().iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(&wire, _)| wire);
        Tape::record_for(g, graph, inputs, &variables.collect::<Vec<_>>())
    }

    /// As [`record`](Self::record), for the gradients of any wires.
    pub fn record_for(g: &'g Builder, graph: &'a Graph, inputs: &[Wire<'g>], variables: &[NodeId]) -> Result<Self> {
        let varies = varying_wires(graph, variables);
        let mut histories = HashMap::new();
        let copies = g.replay(graph, inputs, |operation, operands| match &operation.label.op {
            Op::Scan(scan) if operation.gives_any(&varies) => {
                let (results, history) = control::scan_with_history(g, scan, operands)?;
                histories.insert(operation.edge.targets[0], history);
                Ok(results)
            }
            op => Ok(g.push_all(op.clone(), operands)),
        })?;
        Ok(Tape { g, graph, copies, varies, histories })
    }

    pub fn copies(&self, wires: &[NodeId]) -> Vec<Wire<'g>> {
        self.copies.of(wires)
    }

    /// The inputs' gradients, given the outputs'.
    pub fn pull_back(&self, seeds: &[Option<Wire<'g>>]) -> Result<Gradients<'g>> {
        self.pull_back_to(self.graph.sources(), seeds)
    }

    /// The gradients of these wires, given the outputs'.
    pub fn pull_back_to(&self, wires: &[NodeId], seeds: &[Option<Wire<'g>>]) -> Result<Gradients<'g>> {
        let mut totals = vec![None; self.varies.len()];
        self.accumulate(&mut totals, self.graph.targets(), seeds);
        for operation in self.graph.operations().rev() {
            let Operation { label, edge, .. } = operation;
            let seeds: Gradients = edge.targets.iter().map(|wire| totals[wire.0]).collect();
            if seeds.iter().any(Option::is_some) && edge.sources.iter().any(|wire| self.varies[wire.0]) {
                let outer = self.g.set_origin(Some(label.origin.clone()));
                let gradients = self.through(operation, seeds);
                self.accumulate(&mut totals, &edge.sources, &gradients.map_err(|cause| label.origin.blame(cause))?);
                self.g.set_origin(outer);
                self.g.status().map_err(|cause| cause.note(format!("in the derivative of `{}`", label.op.name())))?;
            }
        }
        Ok(wires.iter().map(|wire| totals[wire.0]).collect())
    }

    /// The adjoint of copying a wire is adding.
    fn accumulate(&self, totals: &mut Gradients<'g>, wires: &[NodeId], gradients: &[Option<Wire<'g>>]) {
        for (&wire, gradient) in wires.iter().zip(gradients).filter(|(wire, _)| self.varies[wire.0]) {
            if let Some(gradient) = gradient {
                let gradient = gradient.cast(gradient.dtype().widened()).summed_to(&gradient_type(self.graph.ty(wire)));
                totals[wire.0] = Some(totals[wire.0].map_or(gradient, |total| total + gradient));
            }
        }
    }

    fn through(&self, operation: Operation, seeds: Gradients<'g>) -> Result<Gradients<'g>> {
        let edge = operation.edge;
        let varies: Vec<bool> = edge.sources.iter().map(|wire| self.varies[wire.0]).collect();
        if let Some(&wire) = edge.sources.iter().find(|&&wire| self.varies[wire.0] && is_complex(self.graph.ty(wire))) {
            bail!(Unsupported, "cannot pass a gradient to `{}`: complex wires have none", self.graph.name(wire));
        }
        let at = Reached { operands: self.copies(&edge.sources), varies, seeds };
        match &operation.label.op {
            Op::If(branch) => control::through_branch(self.g, branch, &at),
            Op::Scan(scan) => control::through_scan(self.g, scan, &at, &self.histories[&edge.targets[0]]),
            Op::While(_) => {
                bail!(Unsupported, "has no derivative: count its turns, `bind` the count, and `scan` that many steps")
            }
            Op::Invoke(call) => self.through_call(call, operation, at),
            _ => self.through_op(operation, &at),
        }
    }

    /// A derivative computes again what it needs of the call. That work is merged with the call's own unless the call
    /// is a checkpoint, whose operands wait for the gradients. A param does not, so that it can still be packed.
    fn through_call(&self, call: &Invoke, operation: Operation, mut at: Reached<'g>) -> Result<Gradients<'g>> {
        if call.checkpoint {
            let seeds = Vec::from_iter(at.seeds.iter().flatten().copied());
            for operand in at.operands.iter_mut().filter(|operand| !is_param(**operand)) {
                *operand = operand.after(&seeds);
            }
        }
        if let Some(derivative) = call.definition.derivative() {
            return self.through_given(derivative, operation, &at);
        }
        let body = call.definition.instance_within(&call.scope, &operation.operand_types(), &call.binds)?;
        self.through_body(&body, &call.binds, &at)
    }

    /// By the op's own rule, or else by sweeping its definition.
    fn through_op(&self, operation: Operation, at: &Reached<'g>) -> Result<Gradients<'g>> {
        let (op, operand_types) = (&operation.label.op, operation.operand_types());
        if op.pending_promotion(&operand_types).is_none() {
            let results = &self.copies(&operation.edge.targets);
            let seeds = &or_zeros(at.seeds.clone(), results);
            match op.rule().derivative(Reverse { operands: &at.operands, results, seeds }) {
                Derivative::Gradients(gradients) => return Ok(gradients),
                Derivative::OfDefinition => ensure!(op.level() == Level::Derived, Unsupported, "has no derivative"),
            }
        }
        let mut expansion = op.expansion(&operand_types, &operation.result_types())?;
        expansion.graph_mut().set_origins(&operation.label.origin);
        self.through_body(&expansion, op.binds(), at)
    }

    /// The body computes again the sizes that its op `binds`, and finds them the same.
    fn through_body(&self, body: &Diagram, binds: &[Dim], at: &Reached<'g>) -> Result<Gradients<'g>> {
        let body = self.g.with_graph(|graph| body.apart(binds, &mut graph.fresh))?;
        Tape::record(self.g, body.graph(), &at.operands, &at.varies)?.pull_back(&at.seeds)
    }

    /// By the derivative that a custom op was given, which speaks of floats only.
    fn through_given(&self, derivative: &Definition, call: Operation, at: &Reached<'g>) -> Result<Gradients<'g>> {
        let results = self.copies(&call.edge.targets);
        let seeds = or_zeros(at.seeds.clone(), &results).into_iter().zip(&results);
        let seeds = seeds.filter(|(_, result)| result.dtype().is_float()).map(|(seed, of)| seed.cast(of.dtype()));
        let inputs: Vec<Wire> = at.operands.iter().copied().chain(seeds).collect();
        let instance = derivative.instance(&Vec::from_iter(inputs.iter().map(|wire| wire.ty())))?;
        let mut gradients = self.g.splice(&instance, &inputs)?.into_iter();
        Ok(at.operands.iter().map(|operand| if operand.dtype().is_float() { gradients.next() } else { None }).collect())
    }
}

fn is_complex(ty: &Type) -> bool {
    ty.dtype() == DType::C64
}

fn is_param(wire: Wire) -> bool {
    let is_given_by_param = |graph: &mut Graph| Some(matches!(graph.producer(wire.node()?)?.0.op, Op::Param(_)));
    wire.builder().with_graph(is_given_by_param).unwrap_or(false)
}

/// For each wire, whether it changes smoothly with one of the `variables`.
pub(super) fn varying_wires(graph: &Graph, variables: &[NodeId]) -> Vec<bool> {
    let mut varies = vec![false; graph.wire_count()];
    variables.iter().for_each(|wire| varies[wire.0] = true);
    for (label, edge) in graph.boxes() {
        let sources = match label.op {
            Op::Unary(Unary { kind: UnaryFn::StopGradient }) => &[],
            Op::After(_) => &edge.sources[..1],
            _ => &edge.sources[..],
        };
        if sources.iter().any(|wire| varies[wire.0]) {
            // Complex wires count, so that a path through one is refused rather than taken for a constant.
            let is_smooth = |ty: &Type| ty.dtype().is_float() || is_complex(ty);
            edge.targets.iter().for_each(|&wire| varies[wire.0] |= is_smooth(graph.ty(wire)));
        }
    }
    varies
}
