//! Wires that hold one known number.

use open_hypergraphs::lax::NodeId;

use super::Graph;
use crate::ops::Op;
use crate::types::Scalar;

/// No one wraps a literal in more views and casts than this; the bound keeps a long chain of views linear.
const MOST_WRAPPINGS: usize = 4;

impl Graph {
    /// The value of every element of a wire, as its dtype holds it, if the diagram states that.
    pub fn literal(&self, wire: NodeId) -> Option<Scalar> {
        self.literal_within(wire, MOST_WRAPPINGS)
    }

    fn literal_within(&self, wire: NodeId, wrappings: usize) -> Option<Scalar> {
        let (label, edge) = self.producer(wire)?;
        let value = match &label.op {
            Op::Full(full) => full.value,
            Op::Const(constant) if constant.0.len() == 1 => constant.0.scalars().next()?,
            Op::DimValue(size) => size.value.constant()?.into(),
            Op::Cast(_) | Op::Reshape(_) | Op::Squeeze(_) | Op::Broadcast(_) => {
                self.literal_within(edge.sources[0], wrappings.checked_sub(1)?)?
            }
            _ => return None,
        };
        let dtype = self.ty(wire).dtype();
        value.fits(dtype).then(|| value.rounded_to(dtype))
    }
}
