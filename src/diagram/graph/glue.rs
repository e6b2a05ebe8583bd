//! Gluing graphs as open hypergraphs are glued: `append` one to another, `unify` the wires that meet, and `quotient`.
//!
//! The first two steps take time in proportion to what is added, and the last to the whole. So a glued graph stays
//! *lax*, with only its ports to be read, until it is [settled](Graph::settle).

use open_hypergraphs::lax::{EdgeId, NodeId};

use super::Graph;
use crate::error::Result;
use crate::ops::Op;

impl Graph {
    /// Adds the boxes of `other`, with `joints` for its inputs, and gives its outputs. The joints have their types.
    pub fn glue(&mut self, other: &Graph, joints: &[NodeId]) -> Result<Vec<NodeId>> {
        self.admit(other.params.clone())?;
        self.bound.extend(&other.bound);
        self.binds_within |= other.binds_within;
        self.fresh.follow(other.fresh);
        let offset = self.wire_count();
        let mut added = other.open.clone();
        let mut meetings: Vec<(NodeId, NodeId)> = joints.iter().copied().zip(other.sources().to_vec()).collect();
        // A param that both read has to stay one box.
        let mut repeated = Vec::new();
        for (position, (label, edge)) in other.boxes().enumerate() {
            let Op::Param(param) = &label.op else { continue };
            let wire = edge.targets[0];
            if let Some(&known) = self.param_wires.get(&param.name) {
                meetings.push((known, wire));
                repeated.push(EdgeId(position));
            } else {
                self.param_wires.insert(param.name.clone(), NodeId(offset + wire.0));
            }
        }
        added.delete_edges(&repeated);
        self.grow(other.inlined_boxes - repeated.len(), other.call_depth)?;
        let (_, outputs) = self.open.append(added);
        for (ours, theirs) in meetings {
            self.open.unify(ours, NodeId(offset + theirs.0));
        }
        self.names.extend(other.names.iter().cloned());
        for input in other.sources() {
            self.names[offset + input.0] = None;
        }
        self.file.weights = self.file.weights.take().or_else(|| other.file.weights.clone());
        Ok(outputs)
    }

    /// Makes one wire of those that have been unified.
    pub fn settle(&mut self) {
        let merged = self.open.quotient().expect("only wires of one type are unified").table;
        let mut names = vec![None; self.wire_count()];
        for (wire, name) in self.names.drain(..).enumerate().filter(|(_, name)| name.is_some()) {
            names[merged[wire]] = name;
        }
        self.names = names;
        self.param_wires.values_mut().for_each(|wire| *wire = NodeId(merged[wire.0]));
        let mut producers = vec![None; self.wire_count()];
        for (position, (_, edge)) in self.boxes().enumerate() {
            edge.targets.iter().for_each(|wire| producers[wire.0] = Some(position));
        }
        self.producers = producers;
    }
}
