//! Chains of calls to one definition, such as a model's layers, which are drawn once.

use std::collections::HashMap;

use crate::diagram::{Graph, Operation};
use crate::ops::Op;

/// Two calls read as easily side by side.
const SHORTEST_CHAIN: usize = 3;

/// For each operand of a call: which result of the call before it is, or `None` if both calls read the same wire.
type Joint = Vec<Option<usize>>;

/// Each chain as its boxes' positions. Nothing else reads the wires inside a chain, and all its joints are alike.
pub(super) fn chains(graph: &Graph, boxes: &[Operation], uses: &[usize]) -> Vec<Vec<usize>> {
    let mut chains: Vec<(Vec<usize>, Option<Joint>)> = Vec::new();
    // The chains that may yet grow, by the first result of their last call.
    let mut open: HashMap<usize, usize> = HashMap::new();
    for (position, call) in boxes.iter().enumerate().filter(|(_, call)| matches!(call.label.op, Op::Call(_))) {
        let continued = call.edge.sources.iter().find_map(|wire| {
            let chain = open.remove(&wire.0)?;
            let (members, pattern) = &chains[chain];
            let joint = joint(graph, &boxes[*members.last()?], call, uses)?;
            pattern.as_ref().is_none_or(|pattern| *pattern == joint).then_some((chain, Some(joint)))
        });
        let (chain, pattern) = continued.unwrap_or_else(|| {
            chains.push((Vec::new(), None));
            (chains.len() - 1, None)
        });
        chains[chain].0.push(position);
        chains[chain].1 = pattern;
        open.extend(call.edge.targets.first().map(|wire| (wire.0, chain)));
    }
    chains.into_iter().map(|(members, _)| members).filter(|members| members.len() >= SHORTEST_CHAIN).collect()
}

fn joint(graph: &Graph, earlier: &Operation, later: &Operation, uses: &[usize]) -> Option<Joint> {
    let (before, after) = (earlier.edge, later.edge);
    let is_alike = earlier.definitions()[0].identity() == later.definitions()[0].identity()
        && graph.types(&before.sources) == graph.types(&after.sources);
    let results: HashMap<usize, usize> = before.targets.iter().enumerate().map(|(port, wire)| (wire.0, port)).collect();
    let source = |(old, new): (_, &open_hypergraphs::lax::NodeId)| match old == new {
        true => Some(None),
        false => results.get(&new.0).copied().map(Some),
    };
    let joint: Joint = before.sources.iter().zip(&after.sources).map(source).collect::<Option<_>>()?;
    let is_private = joint.iter().flatten().count() == before.targets.iter().map(|wire| uses[wire.0]).sum::<usize>();
    (is_alike && is_private).then_some(joint)
}
