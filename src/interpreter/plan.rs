//! A diagram on its way to being a program: a list of steps that a backend may rewrite.

use std::fmt;
use std::sync::Arc;

use super::backend::{Backend, Call};
use super::schedule::Schedule;
use crate::diagram::{Definition, Diagram, Origin, scoped_name};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::primitive::{Lowered, Primitive};
use crate::transform::Keep;
use crate::types::{Dim, Type};
use crate::weights::Weights;

pub(crate) type WireId = usize;

/// Work that a backend puts in the place of one or more steps.
pub(crate) trait Kernel<B: Backend>: Send + Sync {
    /// For listings and profiles.
    fn name(&self) -> String;

    /// Pushes a value for each of `calls`.
    fn run(&self, backend: &B, operands: Vec<B::Value>, calls: &[Call], results: &mut Vec<B::Value>) -> Result<()>;

    /// Arithmetic operations in one run, and bytes read that are not among the operands.
    fn cost(&self, operands: &[Call], results: &[Call]) -> (f64, f64);
}

pub(crate) enum Action<B: Backend> {
    /// A primitive, or an op that the backend asked to keep and has yet to replace.
    Op(Op),
    /// A tensor of the weights, not read yet.
    Stored(String),
    Value(B::Value),
    Kernel(Box<dyn Kernel<B>>),
    /// The schedules for a true and for a false condition.
    Branch(Box<[Schedule<B>; 2]>),
    Loop {
        body: Box<Schedule<B>>,
        carries: usize,
    },
}

pub(crate) struct Step<B: Backend> {
    pub action: Action<B>,
    pub operands: Vec<WireId>,
    pub results: Vec<WireId>,
    pub origin: Origin,
}

impl<B: Backend> Step<B> {
    pub fn primitive(&self) -> Option<&Primitive> {
        if let Action::Op(Op::Lowered(lowered)) = &self.action { Some(&lowered.primitive) } else { None }
    }
}

/// Steps in an order in which they can run, and the wires between them.
pub(crate) struct Steps<B: Backend> {
    pub list: Vec<Step<B>>,
    pub types: Vec<Type>,
    pub names: Vec<Option<Arc<str>>>,
    pub inputs: Vec<WireId>,
    pub outputs: Vec<WireId>,
}

impl<B: Backend> Steps<B> {
    pub fn add_wire(&mut self, ty: Type) -> WireId {
        self.types.push(ty);
        self.names.push(None);
        self.types.len() - 1
    }

    /// For each wire, the position of the step that gives it.
    pub fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.types.len()];
        for (position, step) in self.list.iter().enumerate() {
            step.results.iter().for_each(|&wire| producers[wire] = Some(position));
        }
        producers
    }

    /// Drops the steps that no output depends on.
    pub fn prune(&mut self) {
        let mut live = vec![false; self.types.len()];
        self.outputs.iter().for_each(|&wire| live[wire] = true);
        self.list.reverse();
        self.list.retain(|step| {
            let needed = step.results.iter().any(|&wire| live[wire]);
            step.operands.iter().for_each(|&wire| live[wire] |= needed);
            needed
        });
        self.list.reverse();
    }
}

/// A diagram that is being prepared, as [`Backend::rewrite`] sees it. It has no public methods yet.
pub struct Plan<'a, B: Backend> {
    pub(crate) backend: &'a B,
    pub(crate) weights: &'a Weights,
    diagram: &'a Diagram,
    /// What goes before the names of the diagram's params.
    scope: &'a str,
    /// Set by a backend that has lowered the diagram itself.
    pub(crate) steps: Option<Steps<B>>,
}

impl<'a, B: Backend> Plan<'a, B> {
    /// Inlines, lets the backend rewrite, lowers what is left, folds constants and schedules.
    pub(super) fn schedule(
        backend: &'a B,
        weights: &'a Weights,
        diagram: &'a Diagram,
        scope: &'a str,
    ) -> Result<Schedule<B>> {
        let mut plan = Plan { backend, weights, diagram, scope, steps: None };
        backend.rewrite(&mut plan)?;
        let mut steps = plan.steps.take().map_or_else(|| plan.lower(&|_, _| false), Ok)?;
        plan.fold(&mut steps, true)?;
        Schedule::new(steps, diagram)
    }

    /// The diagram as primitives and the ops to `keep`. Arithmetic on constants is done; params and views of them
    /// are left unread, for kernels to pack.
    pub(crate) fn lower(&self, keep: Keep) -> Result<Steps<B>> {
        let lowered = self.diagram.lower(keep)?;
        let graph = lowered.graph();
        let ids = |wires: &[open_hypergraphs::lax::NodeId]| wires.iter().map(|wire| wire.0).collect::<Vec<_>>();
        let (types, names) = (graph.open.hypergraph.nodes.clone(), graph.names.clone());
        let mut steps = Steps {
            list: Vec::new(),
            types,
            names,
            inputs: ids(&graph.open.sources),
            outputs: ids(&graph.open.targets),
        };
        for (label, edge) in graph.boxes() {
            let (mut operands, results, origin) = (ids(&edge.sources), ids(&edge.targets), label.origin.clone());
            let action = match &label.op {
                Op::Param(param) => {
                    let name = scoped_name(self.scope, &param.name);
                    let stored = self.weights.type_of(&name)?;
                    if stored.dtype() == param.ty.dtype() {
                        Action::Stored(name)
                    } else {
                        // Stored narrow: the cast is a step of its own, which a kernel may take over.
                        operands.push(steps.add_wire(param.ty.with_dtype(stored.dtype())));
                        let results = operands.clone();
                        steps.list.push(Step {
                            action: Action::Stored(name),
                            operands: Vec::new(),
                            results,
                            origin: origin.clone(),
                        });
                        Action::Op(
                            Lowered { primitive: Primitive::Cast, start: Dim::ZERO, result: param.ty.clone() }.into(),
                        )
                    }
                }
                Op::Lowered(Lowered { primitive: Primitive::Constant(tensor), .. }) => {
                    Action::Value(self.backend.upload(tensor)?)
                }
                Op::If(op) => Action::Branch(Box::new([
                    self.nested(&op.then, &op.scope)?,
                    self.nested(&op.otherwise, &op.scope)?,
                ])),
                Op::Scan(op) => {
                    Action::Loop { body: Box::new(self.nested(&op.body, &op.scope)?), carries: op.carries as usize }
                }
                op => Action::Op(op.clone()),
            };
            steps.list.push(Step { action, operands, results, origin });
        }
        self.fold(&mut steps, false)?;
        Ok(steps)
    }

    fn nested(&self, definition: &Definition, scope: &str) -> Result<Schedule<B>> {
        Plan::schedule(self.backend, self.weights, definition.diagram(), &scoped_name(self.scope, scope))
    }
}

impl<B: Backend> fmt::Debug for Plan<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").finish_non_exhaustive()
    }
}
