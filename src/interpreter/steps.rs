//! A lowered diagram as a list of steps, in which constants can be folded and kernels put.

use std::collections::HashMap;
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;

use super::backend::Backend;
use super::fusion::{Kernel, Ticket};
use super::schedule::Schedule;
use crate::diagram::{Origin, live_wires};
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::types::{Dim, Type};

pub(super) enum Action<B: Backend> {
    /// A primitive, or an op that a compiler has claimed and has yet to replace.
    Op(Op),
    /// A tensor of the weights, not read yet.
    Stored(String),
    Value(B::Value),
    Fused(Fused<B::Value>),
    /// The schedules for a true and for a false condition.
    Branch(Box<[Schedule<B>; 2]>),
    Loop(Box<Schedule<B>>),
    While(Box<Schedule<B>>),
    /// Gives a size the value of its operand.
    Bind,
}

/// A compiler's kernel.
pub(super) struct Fused<V> {
    pub kernel: Box<dyn Kernel<V>>,
    pub ticket: Ticket,
    /// Of the ops that it stands for.
    pub flops: Dim,
}

pub(super) struct Step<B: Backend> {
    pub action: Action<B>,
    pub operands: Vec<NodeId>,
    pub results: Vec<NodeId>,
    pub origin: Origin,
}

impl<B: Backend> Step<B> {
    pub fn primitive(&self) -> Option<&Primitive> {
        if let Action::Op(Op::Lowered(lowered)) = &self.action { Some(&lowered.primitive) } else { None }
    }

    pub fn gives_any(&self, marked: &[bool]) -> bool {
        self.results.iter().any(|wire| marked[wire.0])
    }
}

/// Steps in an order in which they can run, and the wires between them.
pub(super) struct Steps<B: Backend> {
    pub list: Vec<Step<B>>,
    pub types: Vec<Type>,
    pub names: Vec<Option<Arc<str>>>,
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
    /// For the body of a loop: how many of the first outputs are the first inputs of its next turn.
    pub carries: Option<usize>,
    /// The symbols that are computed from data, each with a result of the step that binds it.
    pub computed: HashMap<&'static str, NodeId>,
}

impl<B: Backend> Steps<B> {
    pub fn add_wire(&mut self, ty: Type) -> NodeId {
        self.types.push(ty);
        self.names.push(None);
        NodeId(self.types.len() - 1)
    }

    /// For each wire, the position of the step that gives it.
    pub fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.types.len()];
        for (position, step) in self.list.iter().enumerate() {
            step.results.iter().for_each(|wire| producers[wire.0] = Some(position));
        }
        producers
    }

    /// A result of each other step that has to bind a size before this one can run.
    pub fn awaited(&self, step: &Step<B>) -> Vec<NodeId> {
        if self.computed.is_empty() {
            return Vec::new();
        }
        let start = if let Action::Op(Op::Lowered(lowered)) = &step.action { lowered.start } else { Dim::ZERO };
        let symbols = step.results.iter().flat_map(|wire| self.types[wire.0].symbols()).chain(start.symbols());
        let binders = symbols.filter_map(|symbol| self.computed.get(symbol).copied());
        binders.filter(|wire| !step.results.contains(wire)).collect()
    }

    /// The step's operands, and what it [awaits](Self::awaited).
    pub fn needs<'s>(&self, step: &'s Step<B>) -> impl Iterator<Item = NodeId> + use<'s, B> {
        step.operands.iter().copied().chain(self.awaited(step))
    }

    /// Which wires the `roots` depend on, through the steps that are `followed`.
    pub fn wires_behind(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        followed: impl Fn(&Step<B>) -> bool,
    ) -> Vec<bool> {
        let steps = self.list.iter().filter(|step| followed(step));
        live_wires(self.types.len(), roots, steps.map(|step| (step, &step.results[..])), |step| self.needs(step))
    }

    /// Drops the steps that no output depends on.
    pub fn prune(&mut self) {
        let live = self.wires_behind(self.outputs.iter().copied(), |_| true);
        self.list.retain(|step| step.gives_any(&live));
    }
}
