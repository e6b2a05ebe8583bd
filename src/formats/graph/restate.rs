//! Keeps a file open whose sizes matched in the normal form of the release that wrote it.
//!
//! No normal form is unique for every mix of clamps and divisions, so two spellings of a size may now stay apart. Where
//! a file needs them to be one, an `assume` joins them. That is a condition, so a wrong guess gives no wrong result.

use open_hypergraphs::lax::NodeId;
use serde_json::Value;

use crate::diagram::{Graph, Origin};
use crate::ops::Op;
use crate::ops::view::Assume;
use crate::types::{Dim, Type};

/// How many sizes of the symbols two dims are compared at.
const TRIALS: usize = 256;
/// No op needs more different sizes to match, and comparing is quadratic.
const MOST_SPELLINGS: usize = 64;

/// The operands with each size in its first spelling among the op's attributes and the operands; `None` if they are so.
pub(super) fn operands(graph: &mut Graph, op: &Op, operands: &[NodeId], origin: &Origin) -> Option<Vec<NodeId>> {
    let mut spellings: Vec<Dim> = op.attributes().iter().flat_map(|(_, value, _)| dims_in(value)).collect();
    spellings.extend(operands.iter().flat_map(|&operand| graph.ty(operand).shape()));
    let spellings: Vec<Dim> =
        indexmap::IndexSet::<Dim>::from_iter(spellings).into_iter().take(MOST_SPELLINGS).collect();
    let first_spelling = |&dim: &Dim| spellings.iter().copied().find(|&other| look_alike(dim, other)).unwrap_or(dim);
    let restate = |&operand: &NodeId| {
        let own = graph.ty(operand);
        let wanted = own.with_shape(own.shape().iter().map(first_spelling).collect::<Vec<_>>());
        wire(graph, operand, &wanted, origin)
    };
    operands.iter().map(restate).collect::<Option<Vec<_>>>().filter(|restated| restated != operands)
}

/// The wire with the `wanted` type, if that is another spelling of its own.
pub(super) fn wire(graph: &mut Graph, wire: NodeId, wanted: &Type, origin: &Origin) -> Option<NodeId> {
    let own = graph.ty(wire);
    if own == wanted {
        return Some(wire);
    }
    if !own.shape().iter().zip(wanted.shape()).all(|(&a, &b)| look_alike(a, b)) {
        return None;
    }
    graph.add(Assume { ty: wanted.clone() }.into(), &[wire], origin.clone(), None).ok()?.pop()
}

fn dims_in(attribute: &Value) -> Vec<Dim> {
    match attribute {
        Value::Array(items) => items.iter().flat_map(dims_in).collect(),
        Value::String(text) => text.parse().into_iter().collect(),
        _ => attribute.as_i64().map(Dim::from).into_iter().collect(),
    }
}

/// Whether two dims have the same values for a spread of sizes, small and large.
fn look_alike(a: Dim, b: Dim) -> bool {
    if a == b || a.is_polynomial() && b.is_polynomial() {
        return a == b;
    }
    let symbols = [a.symbols(), b.symbols()].concat();
    let mut rng = fastrand::Rng::with_seed(0);
    let mut compared = 0;
    for trial in 0..TRIALS {
        let most_bits = [2, 4, 10, 40][trial % 4];
        let sizes: Vec<i64> = symbols.iter().map(|_| rng.i64(0..1 << most_bits) >> rng.u32(..most_bits)).collect();
        let size_of = |symbol: &str| Some(sizes[symbols.iter().position(|own| *own == symbol)?]);
        match (a.evaluate(&size_of), b.evaluate(&size_of)) {
            (Some(a), Some(b)) if a != b => return false,
            (Some(_), Some(_)) => compared += 1,
            _ => {}
        }
    }
    compared > TRIALS / 4
}
