//! Chains of calls to one definition, such as a model's layers, which are drawn once.

use std::collections::{HashMap, HashSet};

use open_hypergraphs::lax::NodeId;

use crate::diagram::{Graph, Operation};
use crate::ops::Op;

/// Two calls read as easily one after the other.
const SHORTEST_CHAIN: usize = 3;

/// Calls that are all joined alike, and whose joining wires nothing else reads.
pub(super) struct Chain {
    /// Positions among the boxes.
    pub calls: Vec<usize>,
    joint: Option<Joint>,
}

/// How one call follows another.
#[derive(PartialEq)]
struct Joint {
    operands: Vec<Feed>,
    /// The results that go to an output of each call's own, and nowhere else.
    own_results: Vec<usize>,
}

#[derive(PartialEq)]
enum Feed {
    /// This result of the call before.
    Result(usize),
    /// A wire that both calls read.
    Shared,
    /// An input of each call's own, such as its part of a cache.
    Own,
}

impl Chain {
    /// For each port at which every call has an input or output of its own: the wire that stands for them, and all.
    pub fn bundles(&self, boxes: &[Operation]) -> Vec<(NodeId, Vec<NodeId>)> {
        let edges = || self.calls.iter().map(|&call| boxes[call].edge);
        let mut bundles = Vec::new();
        if let Some(Joint { operands, own_results }) = &self.joint {
            for port in (0..operands.len()).filter(|&port| operands[port] == Feed::Own) {
                let wires: Vec<NodeId> = edges().map(|edge| edge.sources[port]).collect();
                bundles.push((wires[0], wires));
            }
            for &port in own_results {
                let wires: Vec<NodeId> = edges().map(|edge| edge.targets[port]).collect();
                bundles.push((wires[wires.len() - 1], wires));
            }
        }
        bundles
    }
}

/// `uses` counts each wire's readers, outputs included. Within a frame, whose ports must match its call's one for
/// one, no chain `may_bundle` them.
pub(super) fn chains(graph: &Graph, boxes: &[Operation], uses: &[usize], may_bundle: bool) -> Vec<Chain> {
    let used_once =
        |wires: &[NodeId]| wires.iter().map(|wire| wire.0).filter(|&wire| may_bundle && uses[wire] == 1).collect();
    let wiring = Wiring { graph, uses, inputs: used_once(graph.sources()), outputs: used_once(graph.targets()) };
    let mut chains: Vec<Chain> = Vec::new();
    // The chain that each call's result might continue, and its length then.
    let mut open: HashMap<usize, (usize, usize)> = HashMap::new();
    for (position, call) in boxes.iter().enumerate().filter(|(_, call)| matches!(call.label.op, Op::Invoke(_))) {
        let feeder = call.edge.sources.iter().filter_map(|wire| open.get(&wire.0).copied()).max();
        let continued =
            feeder.filter(|&(index, length)| chains[index].calls.len() == length).and_then(|(index, length)| {
                let joint = wiring.joint(&boxes[chains[index].calls[length - 1]], call)?;
                chains[index].joint.as_ref().is_none_or(|known| *known == joint).then_some((index, Some(joint)))
            });
        let (index, joint) = continued.unwrap_or_else(|| {
            chains.push(Chain { calls: Vec::new(), joint: None });
            (chains.len() - 1, None)
        });
        chains[index].calls.push(position);
        chains[index].joint = joint;
        open.extend(call.edge.targets.iter().map(|wire| (wire.0, (index, chains[index].calls.len()))));
    }
    chains.retain(|chain| chain.calls.len() >= SHORTEST_CHAIN);
    chains
}

struct Wiring<'a> {
    graph: &'a Graph,
    uses: &'a [usize],
    /// The boundaries' wires that have one reader.
    inputs: HashSet<usize>,
    outputs: HashSet<usize>,
}

impl Wiring<'_> {
    fn joint(&self, earlier: &Operation, later: &Operation) -> Option<Joint> {
        let (before, after) = (earlier.edge, later.edge);
        let is_alike = earlier.definitions()[0].identity() == later.definitions()[0].identity()
            && self.graph.types(&before.sources) == self.graph.types(&after.sources);
        if !is_alike {
            return None;
        }
        let both_in = |side: &HashSet<usize>, old: NodeId, new: NodeId| side.contains(&old.0) && side.contains(&new.0);
        let ports: HashMap<usize, usize> = before.targets.iter().map(|wire| wire.0).zip(0..).collect();
        let feed = |(&old, &new): (&NodeId, &NodeId)| match ports.get(&new.0) {
            Some(&port) => Some(Feed::Result(port)),
            None if old == new => Some(Feed::Shared),
            None => both_in(&self.inputs, old, new).then_some(Feed::Own),
        };
        let operands: Vec<Feed> = before.sources.iter().zip(&after.sources).map(feed).collect::<Option<_>>()?;
        let is_own = |&port: &usize| both_in(&self.outputs, before.targets[port], after.targets[port]);
        let own_results: Vec<usize> = (0..before.targets.len()).filter(is_own).collect();
        let passed_on = operands.iter().filter(|feed| matches!(feed, Feed::Result(_))).count();
        let read: usize = before.targets.iter().map(|wire| self.uses[wire.0]).sum();
        (read == passed_on + own_results.len()).then_some(Joint { operands, own_results })
    }
}
