//! Typed string diagrams: building, checking and reading them.

mod builder;
pub(crate) mod check;
mod defaults;
mod definition;
mod equivalence;
mod graph;
mod listing;
mod literal;
#[cfg(feature = "open-hypergraphs-0_3")]
mod open_hypergraphs_0_3;
mod operation;
mod scope;
mod shared;
mod wire;
mod wiring;

use std::sync::Arc;

use indexmap::IndexSet;

pub use builder::Builder;
pub use definition::Definition;
pub(crate) use graph::{Graph, Images, Label, Origin, PortLabel, StatedRule, live_wires};
#[cfg(feature = "open-hypergraphs-0_3")]
pub use open_hypergraphs_0_3::OpLabel;
pub use operation::{Operation, Port};
pub use scope::Scope;
pub(crate) use scope::scoped_name;
pub(crate) use wire::IntoWire;
pub use wire::{Operand, Wire};

use self::shared::SharedGraph;
use crate::error::Result;
use crate::types::Condition;

/// A program: a typed morphism from its inputs to its outputs, stored as an open hypergraph of ops.
///
/// A diagram is always well typed. It is a value that is cheap to clone. Make one with a [`Builder`], load one from a
/// graph file, or compose others with [`then`](Self::then) and [`tensor`](Self::tensor).
#[derive(Clone)]
pub struct Diagram(Arc<SharedGraph>);

impl Diagram {
    pub(crate) fn new(graph: Graph) -> Diagram {
        Diagram(Arc::new(SharedGraph::settled(graph)))
    }

    /// Of a graph that has been [glued](Graph::glue), and is settled when its boxes are first read.
    pub(crate) fn lax(graph: Graph) -> Diagram {
        Diagram(Arc::new(SharedGraph::lax(graph)))
    }

    /// The graph, settled or not, to be glued further.
    pub(crate) fn into_lax(self) -> Graph {
        Arc::unwrap_or_clone(self.0).into_inner()
    }

    pub(crate) fn graph(&self) -> &Graph {
        self.0.get()
    }

    pub(crate) fn graph_mut(&mut self) -> &mut Graph {
        Arc::make_mut(&mut self.0).get_mut()
    }

    /// Without the boxes that no output depends on.
    pub(crate) fn pruned(&self) -> Result<Diagram> {
        let live = self.graph().live_wires();
        if live.iter().all(|&is_live| is_live) {
            Ok(self.clone())
        } else {
            self.graph().keeping(&live).map(Diagram::new)
        }
    }

    /// The input ports, in order.
    pub fn inputs(&self) -> Vec<Port> {
        self.0.with_ports(|graph| graph.inputs().map(|(port, wire)| Port::new(&port.name, graph.ty(wire))).collect())
    }

    /// The output ports, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.0.with_ports(|graph| graph.outputs().map(|(port, wire)| Port::new(&port.name, graph.ty(wire))).collect())
    }

    /// The number of each input's wire, as in [`Operation::operand_wires`].
    pub fn input_wires(&self) -> Vec<usize> {
        operation::numbers(self.graph().sources())
    }

    /// The number of each output's wire, as in [`Operation::result_wires`].
    pub fn output_wires(&self) -> Vec<usize> {
        operation::numbers(self.graph().targets())
    }

    /// Every param that the diagram or its definitions read, under its full name in the weights.
    pub fn params(&self) -> Vec<Port> {
        self.graph().params().iter().map(|(name, ty)| Port::new(name, ty)).collect()
    }

    /// What must hold of the symbols for the diagram to run. A branch's own are tested on entering it.
    pub fn conditions(&self) -> Vec<Condition> {
        self.graph()
            .boxes()
            .flat_map(|(label, _)| label.conditions.iter().cloned())
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// The names of the symbols that the inputs or the caller give sizes, in alphabetical order.
    pub fn symbols(&self) -> Vec<String> {
        self.graph().symbols().given.into_iter().map(str::to_owned).collect()
    }

    /// The names of the symbols whose sizes it computes from data, in the order in which it does.
    pub fn computed_symbols(&self) -> Vec<String> {
        self.graph().computed().into_keys().map(str::to_owned).collect()
    }

    /// The typed boxes, in an order in which they can run. Params are boxes too, named `param`.
    pub fn boxes(&self) -> impl Iterator<Item = Operation<'_>> {
        self.graph().operations()
    }
}
