//! Steps made ready to run: where each value is last used, and which shapes a run has to work out.

use indexmap::IndexSet;
use open_hypergraphs::lax::NodeId;
use smallvec::SmallVec;

use super::backend::Backend;
use super::segments::{self, Segment};
use super::sizes::Contract;
use super::steps::{Action, Steps};
use crate::diagram::Diagram;
use crate::types::Type;

/// Where an operand comes from.
#[derive(Clone, Copy)]
pub(super) enum Read {
    /// The `Value` step at this position, which never runs.
    Constant(usize),
    Clone(NodeId),
    /// The wire's last use.
    Take(NodeId),
}

/// A step that does work.
pub(super) struct Task {
    pub position: usize,
    pub reads: SmallVec<[Read; 4]>,
    /// What becomes known with this step, if it binds a size.
    pub opens: Option<Box<Segment>>,
}

/// A type that some wires share, so that a run works out its shape once.
pub(super) struct DistinctType {
    pub ty: Type,
    /// The step to blame if that fails: the one that gives the first of those wires, unless that is an input.
    pub producer: Option<usize>,
}

pub(super) struct Schedule<B: Backend> {
    pub(super) steps: Steps<B>,
    pub(super) contract: Contract,
    /// What is known once the inputs are.
    pub(super) first_segment: Segment,
    pub(super) tasks: Vec<Task>,
    /// How many of the first tasks a loop runs in its first turn only.
    pub(super) invariant_tasks: usize,
    pub(super) output_reads: SmallVec<[Read; 4]>,
    /// Whether anything reads each wire.
    pub(super) is_read: Vec<bool>,
    pub(super) types: Vec<DistinctType>,
    /// Each wire's place among the `types`.
    pub(super) type_of: Vec<usize>,
}

impl<B: Backend> Schedule<B> {
    /// Orders the steps, with a loop's invariant ones first, then finds each wire's last use and the distinct types.
    pub(super) fn new(mut steps: Steps<B>, diagram: &Diagram) -> Self {
        steps.drop_unused_wires();
        steps.order_by_memory();
        let is_invariant = steps.invariant_wires();
        steps.list.sort_by_key(|step| !step.gives_any(&is_invariant));
        let producers = steps.producers();

        // What a later turn of a loop reads again has no last use.
        let mut is_read = vec![false; steps.types.len()];
        let varying = steps.list.iter().filter(|step| !step.gives_any(&is_invariant));
        for wire in varying.flat_map(|step| &step.operands).chain(&steps.outputs) {
            is_read[wire.0] = is_invariant[wire.0];
        }
        // Going backwards, the first read met is the last one made.
        let mut reads = |wires: &[NodeId]| {
            let read = |&wire: &NodeId| match producers[wire.0] {
                Some(position) if matches!(steps.list[position].action, Action::Value(_)) => Read::Constant(position),
                _ if std::mem::replace(&mut is_read[wire.0], true) => Read::Clone(wire),
                _ => Read::Take(wire),
            };
            let mut reads: SmallVec<_> = wires.iter().rev().map(read).collect();
            reads.reverse();
            reads
        };
        let output_reads = reads(&steps.outputs);
        let working = steps.list.iter().enumerate().rev().filter(|(_, step)| !matches!(step.action, Action::Value(_)));
        let mut tasks: Vec<Task> =
            working.map(|(position, step)| Task { position, reads: reads(&step.operands), opens: None }).collect();
        tasks.reverse();
        let invariant_tasks = tasks.partition_point(|task| steps.list[task.position].gives_any(&is_invariant));

        let mut distinct = IndexSet::new();
        let mut types = Vec::new();
        let mut type_of = Vec::new();
        for (ty, producer) in steps.types.iter().zip(producers) {
            let (index, is_new) = distinct.insert_full(ty);
            types.extend(is_new.then(|| DistinctType { ty: ty.clone(), producer }));
            type_of.push(index);
        }
        Schedule {
            contract: Contract::of(diagram),
            first_segment: segments::split(&steps, &types, diagram, &mut tasks),
            steps,
            tasks,
            invariant_tasks,
            output_reads,
            is_read,
            types,
            type_of,
        }
    }
}

impl<B: Backend> Steps<B> {
    /// Numbers the wires afresh, so that a run pays nothing for those that rewriting removed.
    fn drop_unused_wires(&mut self) {
        let mut kept = IndexSet::new();
        let boxes = self.list.iter_mut().flat_map(|step| step.operands.iter_mut().chain(&mut step.results));
        for wire in self.inputs.iter_mut().chain(boxes).chain(&mut self.outputs) {
            wire.0 = kept.insert_full(wire.0).0;
        }
        self.computed.retain(|_, wire| kept.get_index_of(&wire.0).map(|index| wire.0 = index).is_some());
        self.types = kept.iter().map(|&wire| self.types[wire].clone()).collect();
        self.names = kept.iter().map(|&wire| self.names[wire].take()).collect();
    }
}
