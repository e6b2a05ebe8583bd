//! From a diagram to a schedule: inline, recognise, lower, fold, fuse and order.

use std::marker::PhantomData;

use open_hypergraphs::lax::NodeId;

use super::backend::{Backend, Plan};
use super::fold::{Folding, fold};
use super::fusion::{self, Compilers};
use super::schedule::Schedule;
use super::steps::{Action, Step, Steps};
use crate::diagram::{Definition, Diagram, Graph, Operation, scoped_name};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::primitive::{Lowered, Primitive};
use crate::transform::{Keep, Rewrite};
use crate::types::{Dim, Type};
use crate::weights::Weights;

/// Prepares one program: its diagram, and the bodies of its branches and loops.
pub(super) struct Planner<'a, B: Backend> {
    backend: &'a B,
    weights: &'a Weights,
    compilers: Compilers<'a, B::Value>,
}

impl<'a, B: Backend> Planner<'a, B> {
    pub fn new(backend: &'a B, weights: &'a Weights) -> Result<Self> {
        Ok(Planner { backend, weights, compilers: backend.compilers()? })
    }

    /// `scope` goes before the names of the diagram's params. Only the body of a loop has `carries`.
    pub fn schedule(&mut self, diagram: &Diagram, scope: &str, carries: Option<usize>) -> Result<Schedule<B>> {
        self.backend.rewrite(&mut Plan(PhantomData))?;
        // A call says nothing of its conditions on the sizes that it computes.
        let diagram = &match diagram.graph().has_bindings() {
            true => diagram.inline_unless(&|op, operands, results| self.takes(op, operands, results))?,
            false => diagram.clone(),
        };
        let lowered = self.lower(diagram)?;
        let mut steps = Steps { carries, ..self.steps(lowered.graph(), scope)? };
        if lowered.graph().has_bindings() {
            let given = diagram.graph().symbols().given;
            steps.computed.retain(|symbol, _| !given.contains(symbol));
        }
        drop(lowered);
        if !self.compilers.is_empty() {
            fold(self.backend, self.weights, &mut steps, Folding::Computed)?;
            fusion::fuse(self.backend, self.weights, &mut self.compilers, &mut steps)?;
        }
        fold(self.backend, self.weights, &mut steps, Folding::All)?;
        Ok(Schedule::new(steps, diagram))
    }

    /// A kernel is told the shapes of its results, so none can stand for an op that finds them out. The walk itself
    /// takes `after`.
    fn takes(&self, op: &Op, operands: &[Type], results: &[Type]) -> bool {
        matches!(op, Op::After(_)) || op.binds().is_empty() && fusion::is_taken(&self.compilers, op, operands, results)
    }

    /// A backend of primitives alone runs the diagram as it is written, which makes it a reference for the others.
    fn lower(&self, diagram: &Diagram) -> Result<Diagram> {
        let keep: Keep = &|op, operands, results| self.takes(op, operands, results);
        if self.compilers.is_empty() {
            return diagram.lower(keep);
        }
        diagram.inline_unless(keep)?.rewrite(Rewrite::standard())?.lower(keep)
    }

    fn steps(&mut self, graph: &Graph, scope: &str) -> Result<Steps<B>> {
        let wires = || (0..graph.wire_count()).map(NodeId);
        let mut steps = Steps {
            list: Vec::new(),
            types: wires().map(|wire| graph.ty(wire).clone()).collect(),
            names: wires().map(|wire| graph.given_name(wire).cloned()).collect(),
            inputs: graph.sources().to_vec(),
            outputs: graph.targets().to_vec(),
            carries: None,
            computed: graph.computed().into_iter().collect(),
        };
        for operation in graph.operations() {
            let mut step = Step {
                action: self.action(operation, scope)?,
                operands: operation.edge.sources.clone(),
                results: operation.edge.targets.clone(),
                origin: operation.label.origin.clone(),
            };
            self.widen_separately(&mut step, &mut steps)?;
            steps.list.push(step);
        }
        Ok(steps)
    }

    fn action(&mut self, operation: Operation, scope: &str) -> Result<Action<B>> {
        let backend = self.backend;
        let mut nested =
            |body: &Definition, own: &str, carries| self.schedule(body.diagram(), &scoped_name(scope, own), carries);
        Ok(match &operation.label.op {
            Op::Param(param) => Action::Stored(scoped_name(scope, &param.name)),
            Op::Lowered(Lowered { primitive: Primitive::Constant(tensor), .. }) => {
                Action::Value(backend.upload(tensor)?)
            }
            Op::If(op) => {
                Action::Branch(Box::new([nested(&op.then, &op.scope, None)?, nested(&op.otherwise, &op.scope, None)?]))
            }
            Op::Scan(op) => Action::Loop(Box::new(nested(&op.body, &op.scope, Some(op.carries as usize))?)),
            Op::While(op) => Action::While(Box::new(nested(&op.body, &op.scope, Some(op.body.result_count()))?)),
            Op::Bind(_) => Action::Bind,
            op => Action::Op(op.clone()),
        })
    }

    /// A param that is stored narrow is read by one step and cast by another, which a kernel may take over.
    fn widen_separately(&self, step: &mut Step<B>, steps: &mut Steps<B>) -> Result<()> {
        let Action::Stored(name) = &step.action else { return Ok(()) };
        let stored = self.weights.type_of(name)?.dtype();
        let result = steps.types[step.results[0].0].clone();
        if stored != result.dtype() {
            step.operands = vec![steps.add_wire(result.with_dtype(stored))];
            let cast = Action::Op(Lowered { primitive: Primitive::Cast, start: Dim::ZERO, result }.into());
            let action = std::mem::replace(&mut step.action, cast);
            steps.list.push(Step {
                action,
                operands: Vec::new(),
                results: step.operands.clone(),
                origin: step.origin.clone(),
            });
        }
        Ok(())
    }
}
