//! Finding the regions of elementwise steps that can run as one formula.

use std::collections::HashMap;

use indexmap::IndexSet;
use open_hypergraphs::lax::NodeId;

use super::wiring::Wiring;
use super::{Formula, Function, Term};
use crate::interpreter::Backend;
use crate::ops::primitive::{Primitive, ReduceOp};
use crate::types::{DType, Dim};

/// A region stops growing at this many operands, since on a CPU each takes a block of the first-level cache.
const MOST_LEAVES: usize = 24;
/// A constant up to this size is better cast once, by folding.
const SMALL_CONSTANT: i64 = 4096;

/// A step that a compiler has in its formulas.
#[derive(Clone, Copy)]
pub(super) struct Elementwise {
    pub compiler: usize,
    pub function: Function,
}

/// Steps of one shape and one compiler, all of whose results but the last are read only by one another.
pub(super) struct Cluster {
    pub compiler: usize,
    /// Positions, ascending.
    members: Vec<(usize, Function)>,
    /// The wires that it reads from outside, with broadcasts looked through.
    pub leaves: IndexSet<NodeId>,
    /// Of the last member.
    pub position: usize,
    pub result: NodeId,
}

/// A reduction of a cluster's rows.
pub(super) struct RowReduction {
    pub position: usize,
    pub op: ReduceOp,
    pub axes: usize,
}

fn unbroadcast<B: Backend>(wiring: &Wiring<B>, wire: NodeId) -> NodeId {
    let broadcast = wiring.producer(wire).filter(|step| step.primitive() == Some(&Primitive::Broadcast));
    broadcast.map_or(wire, |step| step.operands[0])
}

/// Goes backwards, so that a step joins the cluster that holds all its readers. `is_stored` is for each wire.
pub(super) fn find<B: Backend>(wiring: &Wiring<B>, steps: &[Option<Elementwise>], is_stored: &[bool]) -> Vec<Cluster> {
    let mut clusters: Vec<Cluster> = Vec::new();
    let mut cluster_of: Vec<Option<usize>> = vec![None; steps.len()];
    for (position, step) in wiring.steps.list.iter().enumerate().rev() {
        let Some(Elementwise { compiler, function }) = steps[position] else { continue };
        let result = step.results[0];
        let is_small = || wiring.ty(result).count().constant().is_some_and(|count| count <= SMALL_CONSTANT);
        if function == Function::Cast && is_stored[result.0] && is_small() {
            continue;
        }
        let mut homes = wiring.readers(result).iter().map(|reader| reader.and_then(|reader| cluster_of[reader]));
        let home = homes.next().flatten().filter(|&first| homes.all(|other| other == Some(first)));
        let has_room = |&home: &usize| {
            let cluster = &clusters[home];
            // What a loop computes once must not join what it computes in every turn; a stored half is widened in passing.
            let runs_as_often =
                wiring.is_invariant[result.0] == wiring.is_invariant[cluster.result.0] || is_stored[result.0];
            cluster.compiler == compiler && cluster.leaves.len() < MOST_LEAVES && runs_as_often
        };
        let ends_a_rounding = || {
            let source = wiring.producers[step.operands[0].0].and_then(|source| steps[source]);
            source.is_some_and(|source| source.compiler == compiler && matches!(source.function, Function::Narrow(_)))
                && wiring.readers(step.operands[0]).len() == 1
        };
        let index = match home.filter(has_room) {
            Some(home) => home,
            // A cast on its own is a primitive, and stays one.
            None if function == Function::Cast && !ends_a_rounding() => continue,
            None => {
                clusters.push(Cluster { compiler, members: Vec::new(), leaves: IndexSet::new(), position, result });
                clusters.len() - 1
            }
        };
        let cluster = &mut clusters[index];
        cluster.members.push((position, function));
        cluster.leaves.shift_remove(&result);
        cluster.leaves.extend(step.operands.iter().map(|&wire| unbroadcast(wiring, wire)));
        cluster_of[position] = Some(index);
    }
    clusters.iter_mut().for_each(|cluster| cluster.members.reverse());
    clusters
}

impl Cluster {
    /// The position of the last step that `takes_epilogue`, gives a leaf of the cluster's shape and has no other
    /// reader. That leaf then becomes the first.
    pub fn take_head<B: Backend>(
        &mut self,
        wiring: &Wiring<B>,
        takes_epilogue: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let is_member = |position: usize| self.members.binary_search_by_key(&position, |member| member.0).is_ok();
        let head = |&leaf: &NodeId| {
            let position = wiring.producers[leaf.0].filter(|&position| takes_epilogue(position))?;
            let is_private = wiring.readers(leaf).iter().all(|reader| reader.is_some_and(is_member));
            let (ty, result) = (wiring.ty(leaf), wiring.ty(self.result));
            let is_whole = wiring.step(position).results.len() == 1
                && ty.shape() == result.shape()
                && result.dtype() != DType::Bool;
            let runs_as_often = wiring.is_invariant[leaf.0] == wiring.is_invariant[self.result.0];
            (is_private && is_whole && runs_as_often).then_some((position, leaf))
        };
        let (position, leaf) = self.leaves.iter().filter_map(head).max_by_key(|&(position, _)| position)?;
        self.leaves.shift_insert(0, leaf);
        Some(position)
    }

    /// The reduction over the last axes that alone reads the cluster.
    pub fn reduction<B: Backend>(&self, wiring: &Wiring<B>) -> Option<RowReduction> {
        let &[Some(position)] = wiring.readers(self.result) else { return None };
        let Primitive::Reduce { op, axes } = wiring.step(position).primitive()? else { return None };
        let ty = wiring.ty(self.result);
        // A kernel learns the shape from its operands, so one of them must have it.
        let has_whole_leaf = self.leaves.iter().any(|&leaf| wiring.ty(leaf).shape() == ty.shape());
        let are_rows = axes[0] + axes.len() == ty.rank() && !ty.shape()[axes[0]..].contains(&Dim::ZERO);
        (has_whole_leaf && are_rows && ty.dtype() == DType::F32).then_some(RowReduction {
            position,
            op: *op,
            axes: axes.len(),
        })
    }

    pub fn formula<B: Backend>(&self, wiring: &Wiring<B>) -> Formula {
        let mut numbers: HashMap<NodeId, usize> = self.leaves.iter().copied().zip(0..).collect();
        let mut terms = Vec::new();
        for &(position, function) in &self.members {
            let step = wiring.step(position);
            let operands = step.operands.iter().map(|&wire| numbers[&unbroadcast(wiring, wire)]).collect();
            numbers.insert(step.results[0], self.leaves.len() + terms.len());
            terms.push(Term { function, operands });
        }
        let inputs = self.leaves.iter().map(|&leaf| wiring.ty(leaf).clone()).collect();
        Formula { inputs, terms, result: wiring.ty(self.result).clone() }
    }
}
