//! Gathering ops that read one operand, such as the three projections before an attention.

use std::collections::HashMap;

use open_hypergraphs::lax::NodeId;

use super::WholeOp;
use crate::types::{Dim, Type};

/// The results of a group are all alive at once, so a long row of siblings is cut into groups of this many.
const MOST_SIBLINGS: usize = 4;

/// What siblings have in common.
#[derive(PartialEq, Eq, Hash)]
struct Family {
    compiler: usize,
    name: &'static str,
    first_operand: NodeId,
    /// The other operands' types, without the axis that is as long as the result's last.
    other_operands: Vec<Type>,
}

impl Family {
    /// Only ops that need nothing but their first operand and constants can all run where the first of them does.
    fn of(compiler: usize, op: &WholeOp, is_stored: &[bool]) -> Option<Family> {
        let (first, others) = op.operands.split_first()?;
        if !others.iter().flatten().chain(&op.epilogue_operands).all(|wire| is_stored[wire.0]) {
            return None;
        }
        let width = *op.signature.results.first()?.shape().last()?;
        let without_width = |ty: &Type| {
            let mut shape: Vec<Dim> = ty.shape().to_vec();
            if let Some(axis) = shape.iter().position(|&size| size == width) {
                shape.remove(axis);
            }
            ty.with_shape(shape)
        };
        let other_operands = op.signature.operands[1..].iter().map(without_width).collect();
        Some(Family { compiler, name: op.signature.name(), first_operand: (*first)?, other_operands })
    }
}

/// Sorts ops, each with its compiler, into groups. `is_stored` is for each wire.
pub(super) fn gather(mut ops: Vec<(usize, WholeOp)>, is_stored: &[bool]) -> Vec<(usize, Vec<WholeOp>)> {
    ops.sort_by_key(|(_, op)| op.position);
    let mut groups: Vec<(usize, Vec<WholeOp>)> = Vec::new();
    let mut latest: HashMap<Family, usize> = HashMap::new();
    for (compiler, op) in ops {
        let family = Family::of(compiler, &op, is_stored);
        let open = family.as_ref().and_then(|family| latest.get(family)).copied();
        match open.filter(|&index| groups[index].1.len() < MOST_SIBLINGS) {
            Some(index) => groups[index].1.push(op),
            None => {
                latest.extend(family.map(|family| (family, groups.len())));
                groups.push((compiler, vec![op]));
            }
        }
    }
    groups
}
