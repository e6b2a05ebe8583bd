//! Diagrams as a symmetric monoidal category with copying and discarding.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;

use super::{Diagram, Graph, PortLabel, SharedGraph};
use crate::error::{Result, bail, ensure, listed};
use crate::ops::Op;
use crate::types::Type;

impl Diagram {
    /// A diagram with no boxes, whose output `i` is input `outputs[i]`: any mix of swapping, copying and discarding.
    pub fn wiring(inputs: &[Type], outputs: &[usize]) -> Result<Diagram> {
        let mut graph = Graph::new();
        for (index, ty) in inputs.iter().enumerate() {
            graph.add_input(PortLabel::named(&format!("x{index}")), ty.clone())?;
        }
        for (index, &input) in outputs.iter().enumerate() {
            let Some(&wire) = graph.sources().get(input) else {
                bail!(Arity, "cannot wire input {input} to an output: there are {} inputs", inputs.len())
            };
            graph.add_output(PortLabel::named(&format!("y{index}")), wire);
        }
        Ok(Diagram::new(graph))
    }

    /// `A → A`: passes each wire through.
    pub fn identity(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter(0..types.len()))
    }

    /// `A ⊗ B → B ⊗ A`.
    pub fn swap(a: &[Type], b: &[Type]) -> Result<Diagram> {
        Diagram::wiring(&[a, b].concat(), &Vec::from_iter((a.len()..a.len() + b.len()).chain(0..a.len())))
    }

    /// `A → A ⊗ A`.
    pub fn copy(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter((0..types.len()).chain(0..types.len())))
    }

    /// `A → I`: takes the wires and gives nothing.
    pub fn discard(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &[])
    }

    /// Sequential composition: feeds this diagram's outputs to the inputs of `next`, whose types must equal them.
    /// Symbols and params of one name are shared. Takes time in proportion to `next`.
    pub fn then(self, next: &Diagram) -> Result<Diagram> {
        let mut graph = Arc::unwrap_or_clone(self.0).into_inner();
        let next = next.graph();
        let (gives, takes) = (graph.types(graph.targets()), next.types(next.sources()));
        let (left, right) = (listed(&gives), listed(&takes));
        ensure!(gives.len() == takes.len(), Arity, "cannot feed the outputs ({left}) to the inputs ({right})");
        ensure!(gives == takes, Shape, "cannot feed the outputs ({left}) to the inputs ({right})");
        let joints = graph.targets().to_vec();
        let outputs = graph.glue(next, &joints)?;
        graph.set_outputs(next.outputs().map(|(port, _)| port.clone()).zip(outputs));
        Ok(Diagram(Arc::new(SharedGraph::lax(graph))))
    }

    /// Parallel composition: both diagrams side by side, this one's ports first. Symbols and params of one name are
    /// shared; a port whose name is taken gets a numbered suffix.
    pub fn tensor(self, other: &Diagram) -> Result<Diagram> {
        let mut graph = Arc::unwrap_or_clone(self.0).into_inner();
        let other = other.graph();
        let mut joints = Vec::new();
        for (port, ty) in apart(graph.inputs(), other.inputs()).into_iter().zip(other.types(other.sources())) {
            joints.push(graph.add_input(port, ty)?);
        }
        let outputs = graph.glue(other, &joints)?;
        for (port, wire) in apart(graph.outputs(), other.outputs()).into_iter().zip(outputs) {
            graph.add_output(port, wire);
        }
        Ok(Diagram(Arc::new(SharedGraph::lax(graph))))
    }

    /// Whether the two are one morphism by the laws of the category: the same types in, and the same ops behind each
    /// output. Names of wires, the order of boxes, repeated boxes and unused ones make no difference.
    pub fn equivalent(&self, other: &Diagram) -> bool {
        let (a, b, mut terms) = (self.graph(), other.graph(), HashMap::new());
        a.types(a.sources()) == b.types(b.sources()) && a.terms(&mut terms) == b.terms(&mut terms)
    }
}

/// The `added` ports, renamed where `present` has the name already.
fn apart<'a>(
    present: impl ExactSizeIterator<Item = (&'a PortLabel, NodeId)>,
    added: impl Iterator<Item = (&'a PortLabel, NodeId)>,
) -> Vec<PortLabel> {
    let first = present.len();
    let mut taken: HashSet<Arc<str>> = present.map(|(port, _)| port.name.clone()).collect();
    let rename = |(index, (port, _)): (usize, (&PortLabel, NodeId))| {
        let mut name = port.name.clone();
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", first + index).into();
        }
        PortLabel { name, meta: port.meta.clone() }
    };
    added.enumerate().map(rename).collect()
}

/// The number of a box, or 0 for the inputs, and a position among its results.
type Term = (usize, usize);

impl Graph {
    /// A canonical number for each output: wires get one number exactly when the same ops compute them.
    #[allow(clippy::mutable_key_type, reason = "what an op caches is no part of its hash")]
    fn terms<'a>(&'a self, known: &mut HashMap<(&'a Op, Vec<Term>), usize>) -> Vec<Term> {
        let mut numbers = vec![(0, 0); self.wire_count()];
        self.sources().iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (0, position));
        for (label, edge) in self.boxes() {
            let fresh = known.len() + 1;
            let term =
                *known.entry((&label.op, edge.sources.iter().map(|wire| numbers[wire.0]).collect())).or_insert(fresh);
            edge.targets.iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (term, position));
        }
        self.targets().iter().map(|wire| numbers[wire.0]).collect()
    }
}
