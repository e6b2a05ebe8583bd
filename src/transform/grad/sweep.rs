//! The reverse sweep: copy the boxes in order, then visit them backwards, summing the gradients that reach each wire.

use std::collections::HashMap;

use open_hypergraphs::lax::{Hyperedge, NodeId};

use super::{control, or_zeros};
use crate::diagram::{Builder, Graph, Label, Wire};
use crate::error::{Result, bail, ensure};
use crate::ops::elementwise::{Unary, UnaryFn};
use crate::ops::{Derivative, Level, Op, Reverse};
use crate::transform::replay::Copies;
use crate::types::{DType, Type};

/// A gradient for each of some wires; `None` is zero.
pub(super) type Gradients<'g> = Vec<Option<Wire<'g>>>;

/// A graph without calls, copied into a builder and ready to be swept.
pub(super) struct Tape<'a, 'g> {
    g: &'g Builder,
    graph: &'a Graph,
    copies: Copies<'g>,
    /// For each wire, whether it changes smoothly with an input whose gradient is wanted.
    varies: Vec<bool>,
    /// The carries at each step of each `scan` that varies, by the position of its box.
    histories: HashMap<usize, Vec<Wire<'g>>>,
}

/// A box that a gradient has reached.
pub(super) struct Reached<'g> {
    pub operands: Vec<Wire<'g>>,
    /// Which operands need their gradient.
    pub varies: Vec<bool>,
    pub seeds: Gradients<'g>,
}

impl<'a, 'g> Tape<'a, 'g> {
    /// Copies `graph` into `g`. `wanted` says which of its inputs need their gradient.
    pub fn record(g: &'g Builder, graph: &'a Graph, inputs: &[Wire<'g>], wanted: &[bool]) -> Result<Self> {
        let (varies, mut histories) = (varying_wires(graph, wanted), HashMap::new());
        let copies = g.replay(graph, inputs, |position, label, operands| match &label.op {
            Op::Scan(scan) if graph.open.hypergraph.adjacency[position].targets.iter().any(|wire| varies[wire.0]) => {
                let (results, history) = control::scan_with_history(g, scan, operands)?;
                histories.insert(position, history);
                Ok(results)
            }
            op => Ok(g.push_all(op.clone(), operands)),
        })?;
        Ok(Tape { g, graph, copies, varies, histories })
    }

    pub fn outputs(&self) -> Vec<Wire<'g>> {
        self.copies.of(&self.graph.open.targets)
    }

    /// The inputs' gradients, given the outputs'.
    pub fn pull_back(&self, seeds: &[Option<Wire<'g>>]) -> Result<Gradients<'g>> {
        let mut totals = vec![None; self.varies.len()];
        self.accumulate(&mut totals, &self.graph.open.targets, seeds);
        for (position, (label, edge)) in self.graph.boxes().enumerate().rev() {
            let seeds: Gradients = edge.targets.iter().map(|wire| totals[wire.0]).collect();
            if seeds.iter().any(Option::is_some) {
                let outer = self.g.set_origin(Some(label.origin.clone()));
                let gradients = self.through(position, label, edge, seeds);
                self.accumulate(&mut totals, &edge.sources, &gradients.map_err(|cause| label.origin.blame(cause))?);
                self.g.set_origin(outer);
                self.g.status().map_err(|cause| cause.note(format!("in the derivative of `{}`", label.op.name())))?;
            }
        }
        Ok(self.graph.open.sources.iter().map(|wire| totals[wire.0]).collect())
    }

    /// The adjoint of copying a wire is adding.
    fn accumulate(&self, totals: &mut Gradients<'g>, wires: &[NodeId], gradients: &[Option<Wire<'g>>]) {
        for (&wire, gradient) in wires.iter().zip(gradients).filter(|(wire, _)| self.varies[wire.0]) {
            if let Some(gradient) = gradient.map(|gradient| gradient.summed_to(self.graph.ty(wire))) {
                totals[wire.0] = Some(totals[wire.0].map_or(gradient, |total| total + gradient));
            }
        }
    }

    fn through(&self, position: usize, label: &Label, edge: &Hyperedge, seeds: Gradients<'g>) -> Result<Gradients<'g>> {
        let varies: Vec<bool> = edge.sources.iter().map(|wire| self.varies[wire.0]).collect();
        if let Some(&wire) = edge.sources.iter().find(|&&wire| self.varies[wire.0] && is_complex(self.graph.ty(wire))) {
            bail!(Unsupported, "cannot pass a gradient to `{}`: complex wires have none", self.graph.name(wire));
        }
        let at = Reached { operands: self.copies.of(&edge.sources), varies, seeds };
        match &label.op {
            Op::If(branch) => control::through_branch(self.g, branch, &at),
            Op::Scan(scan) => control::through_scan(self.g, scan, &at, &self.histories[&position]),
            op => self.through_op(op, label, &at, &self.copies.of(&edge.targets)),
        }
    }

    /// By the op's own rule, or else by sweeping its definition.
    fn through_op(&self, op: &Op, label: &Label, at: &Reached<'g>, results: &[Wire<'g>]) -> Result<Gradients<'g>> {
        let types = |wires: &[Wire]| wires.iter().map(|wire| wire.ty()).collect::<Vec<_>>();
        if op.pending_promotion(&types(&at.operands)).is_none() {
            let seeds = &or_zeros(at.seeds.clone(), results);
            match op.rule().derivative(Reverse { operands: &at.operands, results, seeds }) {
                Derivative::Gradients(gradients) => return Ok(gradients),
                Derivative::OfDefinition => ensure!(op.level() == Level::Derived, Unsupported, "has no derivative"),
            }
        }
        let mut expansion = op.expansion(&types(&at.operands), &types(results))?;
        expansion.graph_mut().open.hypergraph.edges.iter_mut().for_each(|inner| inner.origin = label.origin.clone());
        Tape::record(self.g, expansion.graph(), &at.operands, &at.varies)?.pull_back(&at.seeds)
    }
}

fn is_complex(ty: &Type) -> bool {
    ty.dtype() == DType::C64
}

fn varying_wires(graph: &Graph, wanted: &[bool]) -> Vec<bool> {
    let mut varies = vec![false; graph.names.len()];
    graph.open.sources.iter().zip(wanted).for_each(|(wire, &wanted)| varies[wire.0] = wanted);
    for (label, edge) in graph.boxes() {
        let stops = matches!(label.op, Op::Unary(Unary { kind: UnaryFn::StopGradient }));
        if !stops && edge.sources.iter().any(|wire| varies[wire.0]) {
            // Complex wires count, so that a path through one is refused rather than taken for a constant.
            let is_smooth = |ty: &Type| ty.dtype().is_float() || is_complex(ty);
            edge.targets.iter().for_each(|&wire| varies[wire.0] = is_smooth(graph.ty(wire)));
        }
    }
    varies
}
