//! Diagrams as the lax open hypergraphs of the crate open-hypergraphs, and back.

use open_hypergraphs::lax::{NodeId, OpenHypergraph};
use serde_json::Value;

use super::{Diagram, Graph, Origin, PortLabel};
use crate::error::{Error, Location, Result, ensure, error};
use crate::ops::Op;
use crate::types::Type;

/// An op with its attributes: the label of a hyperedge when a [`Diagram`] is converted to an open hypergraph, whose
/// nodes are labelled with [`Type`]s. Names of wires and ports do not make the trip.
///
/// ```
/// use marline::{Builder, Diagram, OpLabel, Type};
/// use open_hypergraphs::lax::OpenHypergraph;
/// let g = Builder::new();
/// let diagram = g.finish([("y", g.input("x", "f32[n]").relu())])?;
/// let open = OpenHypergraph::<Type, OpLabel>::from(&diagram);
/// assert_eq!(open.hypergraph.edges[0].name(), "relu");
/// assert!(Diagram::try_from(open)?.equivalent(&diagram));
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpLabel {
    op: Op,
    origin: Origin,
}

impl OpLabel {
    /// An op by its name and attributes in graph files, as [`Builder::op`](crate::Builder::op) takes them.
    #[track_caller]
    pub fn new(name: &str, attributes: Value) -> Result<OpLabel> {
        let op = Op::from_json(name, &attributes)?;
        Ok(OpLabel { origin: Origin { op: op.name(), location: Location::caller() }, op })
    }

    /// The op's name in graph files, or `param`.
    pub fn name(&self) -> &'static str {
        self.op.name()
    }

    /// An attribute as a graph file would spell it, its default included.
    pub fn attribute(&self, key: &str) -> Option<Value> {
        self.op.attribute(key)
    }
}

impl PartialEq for OpLabel {
    fn eq(&self, other: &OpLabel) -> bool {
        self.op == other.op
    }
}

impl From<&Diagram> for OpenHypergraph<Type, OpLabel> {
    fn from(diagram: &Diagram) -> Self {
        diagram.graph().to_open().map_edges(|label| OpLabel { op: label.op, origin: label.origin })
    }
}

/// Checks every box. Each wire that is read must be one input or the result of one box, and there must be no cycle.
impl TryFrom<OpenHypergraph<Type, OpLabel>> for Diagram {
    type Error = Error;

    fn try_from(mut open: OpenHypergraph<Type, OpLabel>) -> Result<Diagram> {
        check_indices(&open)?;
        open.quotient().map_err(|_| error!(Shape, "the hypergraph unifies wires of different types"))?;
        let (types, edges) = (&open.hypergraph.nodes, &open.hypergraph.adjacency);
        let mut graph = Graph::new();
        let mut images: Vec<Option<NodeId>> = vec![None; types.len()];
        let image = |images: &[Option<NodeId>], wire: &NodeId| {
            images[wire.0].ok_or_else(|| error!(Graph, "nothing produces the node {}", wire.0))
        };
        for (index, wire) in open.sources.iter().enumerate() {
            images[wire.0] = Some(graph.add_input(PortLabel::named(&format!("x{index}")), types[wire.0].clone())?);
        }
        for position in running_order(&open)? {
            let OpLabel { op, origin } = open.hypergraph.edges[position].clone();
            let operands = edges[position].sources.iter().map(|wire| image(&images, wire));
            let results = graph.add(op, &operands.collect::<Result<Vec<_>>>()?, origin, None)?;
            let stated: Vec<Type> = edges[position].targets.iter().map(|wire| types[wire.0].clone()).collect();
            let found = graph.types(&results);
            ensure!(found == stated, Shape, "the edge {position} is stated to give {stated:?}, but gives {found:?}");
            edges[position].targets.iter().zip(results).for_each(|(wire, result)| images[wire.0] = Some(result));
        }
        for (index, wire) in open.targets.iter().enumerate() {
            graph.add_output(PortLabel::named(&format!("y{index}")), image(&images, wire)?);
        }
        Ok(Diagram::new(graph))
    }
}

/// The hypergraph's fields are public, so anything may be in them.
fn check_indices(open: &OpenHypergraph<Type, OpLabel>) -> Result<()> {
    let inner = &open.hypergraph;
    let (left, right) = &inner.quotient;
    let is_paired = inner.edges.len() == inner.adjacency.len() && left.len() == right.len();
    ensure!(is_paired, Graph, "the hypergraph's lists differ in length");
    let of_edges = inner.adjacency.iter().flat_map(|edge| edge.sources.iter().chain(&edge.targets));
    for wire in [&open.sources, &open.targets, left, right].into_iter().flatten().chain(of_edges) {
        ensure!(wire.0 < inner.nodes.len(), Graph, "the hypergraph has no node {}", wire.0);
    }
    Ok(())
}

/// The edges, each after those that feed it. The crate's own `layer` takes quadratic time.
fn running_order(open: &OpenHypergraph<Type, OpLabel>) -> Result<Vec<usize>> {
    let edges = &open.hypergraph.adjacency;
    let mut is_produced = vec![false; open.hypergraph.nodes.len()];
    for wire in open.sources.iter().chain(edges.iter().flat_map(|edge| &edge.targets)) {
        ensure!(!std::mem::replace(&mut is_produced[wire.0], true), Graph, "the node {} has two producers", wire.0);
    }
    open.sources.iter().for_each(|wire| is_produced[wire.0] = false);
    let mut readers = vec![Vec::new(); is_produced.len()];
    let mut awaited = vec![0usize; edges.len()];
    for (position, edge) in edges.iter().enumerate() {
        for wire in edge.sources.iter().filter(|wire| is_produced[wire.0]) {
            readers[wire.0].push(position);
            awaited[position] += 1;
        }
    }
    let mut order: Vec<usize> = (0..edges.len()).filter(|&position| awaited[position] == 0).collect();
    let mut done = 0;
    while let Some(&position) = order.get(done) {
        for &reader in edges[position].targets.iter().flat_map(|wire| &readers[wire.0]) {
            awaited[reader] -= 1;
            order.extend((awaited[reader] == 0).then_some(reader));
        }
        done += 1;
    }
    ensure!(order.len() == edges.len(), Graph, "the hypergraph has a cycle");
    Ok(order)
}
