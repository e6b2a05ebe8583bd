//! The boxes that round to whole numbers or to halves, where an error in the last bit can become one of a whole step.

use open_hypergraphs::lax::NodeId;

use crate::diagram::{Diagram, Operation, PortLabel};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::elementwise::UnaryFn;

/// Whether a box gives one of the outputs, where its rounding goes no further.
fn is_result(operation: Operation) -> bool {
    operation.edge.targets.iter().any(|wire| operation.graph.targets().contains(wire))
}

/// The wire that a box rounds, if it does.
fn rounded_by(operation: Operation) -> Option<NodeId> {
    let rounds = match &operation.label.op {
        Op::QuantizedMatmul(_) | Op::BlockMatmul(_) => true,
        Op::Unary(unary) => matches!(unary.kind, UnaryFn::Round | UnaryFn::Floor | UnaryFn::Ceil),
        Op::Cast(cast) => cast.dtype.is_integer() || cast.dtype.is_half() && !is_result(operation),
        _ => false,
    };
    operation.edge.sources.first().copied().filter(|&wire| rounds && operation.graph.ty(wire).dtype().is_float())
}

/// The wires that these boxes compute and also round, in order. Inputs and params are equal on any backend already.
pub(super) fn rounded_wires(diagram: &Diagram, boxes: &[Operation]) -> Vec<NodeId> {
    let graph = diagram.graph();
    let mut is_rounded = vec![false; graph.wire_count()];
    let live = graph.live_wires();
    for wire in graph.operations().filter(|each| each.gives_any(&live)).filter_map(rounded_by) {
        is_rounded[wire.0] = true;
    }
    boxes.iter().flat_map(|each| each.edge.targets.iter().copied()).filter(|wire| is_rounded[wire.0]).collect()
}

/// The diagram with one more input for each of `wires`, which the boxes that round that wire read in its place.
pub(super) fn fed_from_outside(diagram: &Diagram, wires: &[NodeId]) -> Result<Diagram> {
    let source = diagram.graph();
    let mut fed = source.with_inputs_only()?;
    let inputs = fed.sources().to_vec();
    let mut stand_ins = vec![None; source.wire_count()];
    for &wire in wires {
        stand_ins[wire.0] = Some(fed.add_input(PortLabel::named(""), source.ty(wire).clone())?);
    }
    let images = source.walk(inputs, |operation, mut operands| {
        if let Some(stand_in) = rounded_by(operation).and_then(|wire| stand_ins[wire.0]) {
            operands[0] = stand_in;
        }
        fed.add_copy(operation.label.clone(), &operands, operation.result_types())
    })?;
    fed.set_outputs(source.outputs().map(|(port, _)| port.clone()).zip(images.of(source.targets())));
    Ok(Diagram::new(fed))
}
