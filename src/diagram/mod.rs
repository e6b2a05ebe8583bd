//! Typed string diagrams: building, composing and reading them.

mod builder;
mod category;
pub(crate) mod check;
mod defaults;
mod definition;
mod graph;
mod listing;
mod operation;
mod scope;
mod wire;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexSet;

pub use builder::Builder;
pub use definition::Definition;
pub(crate) use graph::{Graph, Label, Origin, PortLabel};
pub use operation::{Operation, Port};
pub use scope::Scope;
pub(crate) use scope::scoped_name;
pub(crate) use wire::IntoWire;
pub use wire::{Operand, Wire};

use crate::types::Condition;

/// A program: a typed morphism from its inputs to its outputs, stored as an open hypergraph of ops.
///
/// A diagram is always well typed. It is a value that is cheap to clone. Make one with a [`Builder`], load one from a
/// graph file, or compose others with [`then`](Self::then) and [`tensor`](Self::tensor).
#[derive(Clone)]
pub struct Diagram(Arc<Graph>);

impl Diagram {
    pub(crate) fn new(graph: Graph) -> Diagram {
        Diagram(Arc::new(graph))
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.0
    }

    pub(crate) fn graph_mut(&mut self) -> &mut Graph {
        Arc::make_mut(&mut self.0)
    }

    /// The input ports, in order.
    pub fn inputs(&self) -> Vec<Port> {
        self.0
            .inputs
            .iter()
            .zip(&self.0.open.sources)
            .map(|(port, &wire)| Port::new(&port.name, self.0.ty(wire)))
            .collect()
    }

    /// The output ports, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.0
            .outputs
            .iter()
            .zip(&self.0.open.targets)
            .map(|(port, &wire)| Port::new(&port.name, self.0.ty(wire)))
            .collect()
    }

    /// The number of each input's wire, as in [`Operation::operand_wires`].
    pub fn input_wires(&self) -> Vec<usize> {
        operation::numbers(&self.0.open.sources)
    }

    /// The number of each output's wire, as in [`Operation::result_wires`].
    pub fn output_wires(&self) -> Vec<usize> {
        operation::numbers(&self.0.open.targets)
    }

    /// Every param that the diagram or its definitions read, under its full name in the weights.
    pub fn params(&self) -> Vec<Port> {
        self.0.params.iter().map(|(name, ty)| Port::new(name, ty)).collect()
    }

    /// What must hold of the symbols for the diagram to run. A branch's own are tested on entering it.
    pub fn conditions(&self) -> Vec<Condition> {
        self.0
            .boxes()
            .flat_map(|(label, _)| label.conditions.iter().cloned())
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// The names of the symbols, in alphabetical order.
    pub fn symbols(&self) -> Vec<String> {
        let found = RefCell::new(BTreeSet::new());
        let note = |symbol: &str| {
            found.borrow_mut().insert(symbol.to_owned());
            None
        };
        // Every other wire's dims come from these.
        self.0.open.sources.iter().for_each(|&wire| drop(self.0.ty(wire).substitute(&note)));
        self.0.boxes().for_each(|(label, _)| drop(label.op.substitute(&note)));
        found.into_inner().into_iter().collect()
    }

    /// The typed boxes, in an order in which they can run. Params are boxes too, named `param`.
    pub fn boxes(&self) -> impl Iterator<Item = Operation<'_>> {
        self.0.boxes().map(|(label, edge)| Operation::new(&self.0, label, edge))
    }
}
