//! Steps made ready to run: where each value is last used, and which shapes a run has to work out.

use std::fmt;

use indexmap::IndexSet;
use open_hypergraphs::lax::NodeId;
use smallvec::SmallVec;

use super::backend::Backend;
use super::segments::{self, Segment};
use super::sizes::Contract;
use super::steps::{Action, Steps};
use crate::diagram::Diagram;
use crate::error::{Result, listed};
use crate::ops::Op;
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
    /// The distinct types, each with a step that has it, and each wire's place among them.
    pub(super) types: Vec<(Type, Option<usize>)>,
    pub(super) type_of: Vec<usize>,
}

impl<B: Backend> Schedule<B> {
    pub(super) fn new(mut steps: Steps<B>, diagram: &Diagram) -> Result<Self> {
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
        let (mut distinct, mut types, mut type_of) = (IndexSet::new(), Vec::new(), Vec::new());
        for (ty, producer) in steps.types.iter().zip(producers) {
            let (index, is_new) = distinct.insert_full(ty);
            types.extend(is_new.then(|| (ty.clone(), producer)));
            type_of.push(index);
        }
        Ok(Schedule {
            contract: Contract::of(diagram),
            first_segment: segments::split(&steps, &types, diagram, &mut tasks),
            steps,
            tasks,
            invariant_tasks,
            output_reads,
            is_read,
            types,
            type_of,
        })
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        let name =
            |&wire: &NodeId| self.steps.names[wire.0].as_deref().map_or_else(|| format!("%{}", wire.0), str::to_owned);
        let typed = |wire: &NodeId| format!("{}: {}", name(wire), self.steps.types[wire.0]);
        writeln!(f, "({}) {{", listed(self.steps.inputs.iter().map(typed)))?;
        for step in self.tasks.iter().map(|task| &self.steps.list[task.position]) {
            let settings = if let Action::Op(op) = &step.action { op.settings() } else { Vec::new() };
            let settings = settings.into_iter().filter(|setting| !setting.starts_with("op="));
            let operands = listed(step.operands.iter().map(name).chain(settings));
            writeln!(f, "{indent}  {} = {}({operands})", listed(step.results.iter().map(typed)), step.action.name())?;
            for nested in step.action.schedules() {
                write!(f, "{indent}    ")?;
                nested.write(f, &format!("{indent}    "))?;
            }
        }
        writeln!(f, "{indent}  return {}\n{indent}}}", listed(self.steps.outputs.iter().map(name)))
    }
}

impl<B: Backend> fmt::Display for Schedule<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("main")?;
        self.write(f, "")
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

impl<B: Backend> Action<B> {
    pub(super) fn name(&self) -> String {
        match self {
            Action::Op(Op::Lowered(lowered)) => lowered.primitive.name(),
            Action::Op(op) => op.name().to_owned(),
            Action::Stored(_) | Action::Value(_) => "constant".to_owned(),
            Action::Fused(fused) => fused.kernel.name(),
            Action::Branch(_) => "if".to_owned(),
            Action::Loop(_) => "scan".to_owned(),
            Action::While(_) => "while".to_owned(),
            Action::Bind => "bind".to_owned(),
        }
    }

    fn schedules(&self) -> &[Schedule<B>] {
        match self {
            Action::Branch(branches) => &branches[..],
            Action::Loop(body) | Action::While(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }
}
