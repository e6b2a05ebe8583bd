//! Reading a diagram: its ports and boxes.

use std::fmt;

use open_hypergraphs::lax::{Hyperedge, NodeId};
use serde_json::{Map, Value};

use super::{Definition, Graph, Label};
use crate::error::Location;
use crate::types::Type;

/// A name and a type: an input, an output, a param, or a wire at a box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    name: String,
    ty: Type,
}

impl Port {
    pub(crate) fn new(name: &str, ty: &Type) -> Port {
        Port { name: name.to_owned(), ty: ty.clone() }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }
}

/// One box of a diagram: an op with its attributes, operands and results.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) label: &'a Label,
    pub(crate) edge: &'a Hyperedge,
}

impl<'a> Operation<'a> {
    pub(super) fn new(graph: &'a Graph, label: &'a Label, edge: &'a Hyperedge) -> Self {
        Operation { graph, label, edge }
    }

    /// The op's name in graph files, or `param`.
    pub fn name(&self) -> &'static str {
        self.label.op.name()
    }

    /// An attribute as a graph file would spell it, its default included.
    pub fn attribute(&self, key: &str) -> Option<Value> {
        self.label.op.attribute(key)
    }

    /// Every attribute, as [`attribute`](Self::attribute) gives it.
    pub fn attributes(&self) -> Map<String, Value> {
        self.label.op.attribute_map()
    }

    /// The box that gives the operand at this position; `None` for an input of the diagram.
    pub fn producer(&self, operand: usize) -> Option<Operation<'a>> {
        let (label, edge) = self.graph.producer(*self.edge.sources.get(operand)?)?;
        Some(Operation::new(self.graph, label, edge))
    }

    /// The wires that go in. One without a name of its own is called `%` and its number.
    pub fn operands(&self) -> Vec<Port> {
        self.ports(&self.edge.sources)
    }

    /// The wires that come out.
    pub fn results(&self) -> Vec<Port> {
        self.ports(&self.edge.targets)
    }

    /// A number for each operand that identifies its wire within the diagram, which a name need not.
    pub fn operand_wires(&self) -> Vec<usize> {
        numbers(&self.edge.sources)
    }

    /// As [`operand_wires`](Self::operand_wires), for the results.
    pub fn result_wires(&self) -> Vec<usize> {
        numbers(&self.edge.targets)
    }

    /// The definitions that a `call`, `if`, `scan` or `while` runs.
    pub fn definitions(&self) -> Vec<&'a Definition> {
        self.label.op.definitions().into_iter().map(|(_, definition)| definition).collect()
    }

    /// Where the op was written.
    pub fn location(&self) -> &'a Location {
        &self.label.origin.location
    }

    pub(crate) fn operand_types(&self) -> Vec<Type> {
        self.graph.types(&self.edge.sources)
    }

    pub(crate) fn result_types(&self) -> Vec<Type> {
        self.graph.types(&self.edge.targets)
    }

    /// Whether any of its results is marked.
    pub(crate) fn gives_any(&self, marked: &[bool]) -> bool {
        self.edge.targets.iter().any(|wire| marked[wire.0])
    }

    fn ports(&self, wires: &[NodeId]) -> Vec<Port> {
        wires.iter().map(|&wire| Port::new(&self.graph.name(wire), self.graph.ty(wire))).collect()
    }
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name()).field("operands", &self.operands()).field("results", &self.results()).finish()
    }
}

pub(super) fn numbers(wires: &[NodeId]) -> Vec<usize> {
    wires.iter().map(|wire| wire.0).collect()
}
