//! The boxes that round to whole numbers, where an error in the last bit can become one of a whole step.

use open_hypergraphs::lax::NodeId;

use crate::diagram::{Diagram, Operation, PortLabel};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::elementwise::UnaryFn;
use crate::types::Type;

/// The wire that a box rounds, if it does.
fn rounded_by(op: &Op, operands: &[NodeId], types: &[Type]) -> Option<NodeId> {
    let rounds = match op {
        Op::QuantizedMatmul(_) => true,
        Op::Unary(unary) => matches!(unary.kind, UnaryFn::Round | UnaryFn::Floor | UnaryFn::Ceil),
        Op::Cast(cast) => cast.dtype.is_integer(),
        _ => false,
    };
    operands.first().copied().filter(|wire| rounds && types[wire.0].dtype().is_float())
}

/// The wires that these boxes compute and also round, in order. Inputs and params are equal on any backend already.
pub(super) fn rounded_wires(diagram: &Diagram, boxes: &[Operation]) -> Vec<NodeId> {
    let graph = diagram.graph();
    let types = &graph.open.hypergraph.nodes;
    let mut is_rounded = vec![false; types.len()];
    let live = graph.live_wires();
    for (label, edge) in graph.boxes().filter(|(_, edge)| edge.targets.iter().any(|wire| live[wire.0])) {
        if let Some(wire) = rounded_by(&label.op, &edge.sources, types) {
            is_rounded[wire.0] = true;
        }
    }
    boxes.iter().flat_map(|each| each.edge.targets.iter().copied()).filter(|wire| is_rounded[wire.0]).collect()
}

/// The diagram with one more input for each of `wires`, which the boxes that round that wire read in its place.
pub(super) fn fed_from_outside(diagram: &Diagram, wires: &[NodeId]) -> Result<Diagram> {
    let mut fed = diagram.clone();
    let graph = fed.graph_mut();
    let mut stand_ins = vec![None; graph.names.len()];
    for wire in wires {
        let ty = graph.open.hypergraph.nodes[wire.0].clone();
        stand_ins[wire.0] = Some(graph.add_input(PortLabel { name: "".into(), meta: None }, ty)?);
    }
    let hypergraph = &mut graph.open.hypergraph;
    for (label, edge) in hypergraph.edges.iter().zip(&mut hypergraph.adjacency) {
        if let Some(stand_in) =
            rounded_by(&label.op, &edge.sources, &hypergraph.nodes).and_then(|wire| stand_ins[wire.0])
        {
            edge.sources[0] = stand_in;
        }
    }
    Ok(fed)
}
