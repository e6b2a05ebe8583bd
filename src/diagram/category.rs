//! Diagrams as a symmetric monoidal category with copying and discarding.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;

use super::{Diagram, Graph, PortLabel};
use crate::error::{Result, bail, ensure, listed};
use crate::ops::Op;
use crate::types::Type;

impl Diagram {
    /// A diagram with no boxes, whose output `i` is input `outputs[i]`: any mix of swapping, copying and discarding.
    pub fn wiring(inputs: &[Type], outputs: &[usize]) -> Result<Diagram> {
        let mut graph = Graph::new();
        for (index, ty) in inputs.iter().enumerate() {
            graph.add_input(PortLabel { name: format!("x{index}").into(), meta: None }, ty.clone())?;
        }
        for (index, &input) in outputs.iter().enumerate() {
            let Some(&wire) = graph.open.sources.get(input) else {
                bail!(Arity, "cannot wire input {input} to an output: there are {} inputs", inputs.len())
            };
            graph.add_output(PortLabel { name: format!("y{index}").into(), meta: None }, wire);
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
    pub fn then(mut self, next: &Diagram) -> Result<Diagram> {
        let (graph, next) = (self.graph_mut(), next.graph());
        let (gives, takes) = (graph.types(&graph.open.targets), next.types(&next.open.sources));
        let (left, right) = (listed(&gives), listed(&takes));
        ensure!(gives.len() == takes.len(), Arity, "cannot feed the outputs ({left}) to the inputs ({right})");
        ensure!(gives == takes, Shape, "cannot feed the outputs ({left}) to the inputs ({right})");
        let joints = std::mem::take(&mut graph.open.targets);
        graph.open.targets = graph.append(next, &joints)?;
        graph.outputs = next.outputs.clone();
        Ok(self)
    }

    /// Parallel composition: both diagrams side by side, this one's ports first. Symbols and params of one name are
    /// shared; a port whose name is taken gets a numbered suffix.
    pub fn tensor(mut self, other: &Diagram) -> Result<Diagram> {
        let (graph, other) = (self.graph_mut(), other.graph());
        let inputs = apart(&graph.inputs, &other.inputs).into_iter().zip(other.types(&other.open.sources));
        let inputs = inputs.map(|(port, ty)| graph.add_input(port, ty)).collect::<Result<Vec<_>>>()?;
        let outputs = graph.append(other, &inputs)?;
        apart(&graph.outputs, &other.outputs)
            .into_iter()
            .zip(outputs)
            .for_each(|(port, wire)| graph.add_output(port, wire));
        Ok(self)
    }

    /// Whether the two are one morphism by the laws of the category: the same types in, and the same ops behind each
    /// output. Names of wires, the order of boxes, repeated boxes and unused ones make no difference.
    pub fn equivalent(&self, other: &Diagram) -> bool {
        let (a, b, mut terms) = (self.graph(), other.graph(), HashMap::new());
        a.types(&a.open.sources) == b.types(&b.open.sources) && a.terms(&mut terms) == b.terms(&mut terms)
    }
}

/// The `added` ports, renamed where `present` has the name already.
fn apart(present: &[PortLabel], added: &[PortLabel]) -> Vec<PortLabel> {
    let mut taken: HashSet<Arc<str>> = present.iter().map(|port| port.name.clone()).collect();
    let rename = |(index, port): (usize, &PortLabel)| {
        let mut name = port.name.clone();
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", present.len() + index).into();
        }
        PortLabel { name, meta: port.meta.clone() }
    };
    added.iter().enumerate().map(rename).collect()
}

/// The number of a box, or 0 for the inputs, and a position among its results.
type Term = (usize, usize);

impl Graph {
    /// Copies the boxes of `other` here, reading `inputs` for its inputs, and gives its outputs.
    fn append(&mut self, other: &Graph, inputs: &[NodeId]) -> Result<Vec<NodeId>> {
        let mut image = vec![NodeId(0); other.names.len()];
        other.open.sources.iter().zip(inputs).for_each(|(theirs, &ours)| image[theirs.0] = ours);
        self.admit(other.params.clone())?;
        for (label, edge) in other.boxes() {
            let operands: Vec<NodeId> = edge.sources.iter().map(|wire| image[wire.0]).collect();
            let results = self.add_typed(label.clone(), &operands, other.types(&edge.targets))?;
            for (theirs, ours) in edge.targets.iter().zip(results) {
                image[theirs.0] = ours;
                self.names[ours.0] = other.names[theirs.0].clone();
            }
        }
        self.file.weights = self.file.weights.take().or_else(|| other.file.weights.clone());
        Ok(other.open.targets.iter().map(|wire| image[wire.0]).collect())
    }

    /// A canonical number for each output: wires get one number exactly when the same ops compute them.
    fn terms<'a>(&'a self, known: &mut HashMap<(&'a Op, Vec<Term>), usize>) -> Vec<Term> {
        let mut numbers = vec![(0, 0); self.names.len()];
        self.open.sources.iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (0, position));
        for (label, edge) in self.boxes() {
            let fresh = known.len() + 1;
            let term =
                *known.entry((&label.op, edge.sources.iter().map(|wire| numbers[wire.0]).collect())).or_insert(fresh);
            edge.targets.iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (term, position));
        }
        self.open.targets.iter().map(|wire| numbers[wire.0]).collect()
    }
}
