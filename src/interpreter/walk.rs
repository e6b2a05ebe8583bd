//! The interpreter: one walk over a schedule, the same for every backend.

use std::time::Instant;

use open_hypergraphs::lax::NodeId;
use smallvec::SmallVec;

use super::backend::{Backend, Call};
use super::fusion::Invocation;
use super::loops::{self, Turns};
use super::profile::Profile;
use super::schedule::{DistinctType, Read, Schedule, Task};
use super::segments::{Learnt, Segment};
use super::sizes::Sizes;
use super::steps::Action;
use crate::error::{Result, bail, ensure, error, listed};
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::tensor::byte_count;
use crate::types::Dim;

pub(super) type Shape = SmallVec<[usize; 6]>;
type Calls<'a> = SmallVec<[Call<'a>; 4]>;

/// One run of a schedule, with the symbols bound and the conditions tested of each segment that it has reached.
pub(super) struct Run<'a, B: Backend> {
    schedule: &'a Schedule<B>,
    backend: &'a B,
    turns: &'a Turns,
    sizes: Sizes<'a>,
    shapes: Vec<Shape>,
}

impl<'a, B: Backend> Run<'a, B> {
    pub fn new(
        schedule: &'a Schedule<B>,
        backend: &'a B,
        turns: &'a Turns,
        inputs: &[Call],
        given: &[(&str, usize)],
    ) -> Result<Self> {
        let sizes = schedule.contract.bind(inputs, given)?;
        let mut run = Run { schedule, backend, turns, sizes, shapes: vec![Shape::new(); schedule.types.len()] };
        run.enter(&schedule.first_segment)?;
        Ok(run)
    }

    fn enter(&mut self, segment: &Segment) -> Result<()> {
        self.sizes.test(&segment.conditions)?;
        for &index in &segment.types {
            let DistinctType { ty, producer } = &self.schedule.types[index];
            let size = |dim: &Dim| usize::try_from(dim.evaluate(&|symbol| self.sizes.get(symbol))?).ok();
            let shape = ty.shape().iter().map(size).collect::<Option<Shape>>();
            let shape =
                shape.ok_or_else(|| error!(Limit, "has the type {ty}, in which a size overflows or divides by zero"));
            let shape = shape.and_then(|shape| byte_count(ty.dtype(), &shape).map(|_| shape));
            self.shapes[index] = shape.map_err(|cause| match producer {
                Some(position) => self.schedule.steps.list[*position].origin.blame(cause),
                None => cause,
            })?;
        }
        Ok(())
    }

    /// Takes the sizes that a task binds from the shapes that its results have turned out to have, and checks the rest.
    fn learn(&mut self, task: &Task, found: &[&[usize]]) -> Result<()> {
        if let Some(segment) = &task.opens {
            for &Learnt { symbol, result, axis } in &segment.symbols {
                self.sizes.computed.insert(symbol, found[result][axis] as i64);
            }
            self.enter(segment)?;
        }
        let stated = self.calls(&self.schedule.steps.list[task.position].results);
        if let Some((stated, found)) = stated.iter().zip(found).find(|(stated, found)| stated.shape != **found) {
            bail!(Condition, "finds the sizes [{}], which are known to be [{}]", listed(*found), listed(stated.shape));
        }
        Ok(())
    }

    fn calls(&self, wires: &[NodeId]) -> Calls<'_> {
        let call = |index: usize| Call { dtype: self.schedule.types[index].ty.dtype(), shape: &self.shapes[index] };
        wires.iter().map(|&wire| call(self.schedule.type_of[wire.0])).collect()
    }

    pub fn output_calls(&self) -> Calls<'_> {
        self.calls(&self.schedule.steps.outputs)
    }

    /// A place for the value of each wire.
    pub fn slots(&self) -> Vec<Option<B::Value>> {
        std::iter::repeat_with(|| None).take(self.schedule.steps.types.len()).collect()
    }

    pub fn walk(&mut self, inputs: Vec<B::Value>, profile: Option<&mut Profile>) -> Result<Vec<B::Value>> {
        self.walk_tasks(&self.schedule.tasks, &mut self.slots(), inputs, profile)
    }

    /// Runs the last of the tasks, on slots that hold what the others give.
    pub fn walk_tasks(
        &mut self,
        tasks: &[Task],
        slots: &mut [Option<B::Value>],
        inputs: Vec<B::Value>,
        mut profile: Option<&mut Profile>,
    ) -> Result<Vec<B::Value>> {
        let Schedule { steps, is_read, .. } = self.schedule;
        steps.inputs.iter().zip(inputs).for_each(|(&wire, value)| slots[wire.0] = is_read[wire.0].then_some(value));
        let mut results = Vec::new();
        for task in tasks {
            let step = &steps.list[task.position];
            let operands = self.read(&task.reads, slots)?;
            let started = profile.is_some().then(Instant::now);
            self.step(task, operands, &mut results).map_err(|cause| step.origin.blame(cause))?;
            if let Some((profile, started)) = profile.as_deref_mut().zip(started) {
                let size_of = |symbol: &str| self.sizes.get(symbol);
                let calls = self.calls(&step.results);
                profile.record(started.elapsed(), &step.action, &self.calls(&step.operands), &calls, &size_of);
            }
            step.results
                .iter()
                .zip(results.drain(..))
                .for_each(|(&wire, value)| slots[wire.0] = is_read[wire.0].then_some(value));
        }
        self.read(&self.schedule.output_reads, slots)
    }

    fn read(&self, reads: &[Read], slots: &mut [Option<B::Value>]) -> Result<Vec<B::Value>> {
        let mut values = Vec::with_capacity(reads.len());
        for read in reads {
            let value = match *read {
                Read::Constant(position) => match &self.schedule.steps.list[position].action {
                    Action::Value(value) => Some(value.clone()),
                    _ => None,
                },
                Read::Clone(wire) => slots[wire.0].clone(),
                Read::Take(wire) => slots[wire.0].take(),
            };
            values.push(value.ok_or_else(|| error!(Backend, "a kernel gave too few results"))?);
        }
        Ok(values)
    }

    fn step(&mut self, task: &Task, mut operands: Vec<B::Value>, results: &mut Vec<B::Value>) -> Result<()> {
        let Run { schedule, backend, turns, .. } = *self;
        let step = &schedule.steps.list[task.position];
        match &step.action {
            Action::Bind => {
                let value = backend.download(operands.remove(0))?.item::<i64>()?;
                let Ok(size) = usize::try_from(value) else { bail!(Value, "computes the negative size {value}") };
                self.learn(task, &[&[size]])?;
                // Mostly the size alone is wanted.
                if schedule.is_read[step.results[0].0] {
                    let positions = Primitive::Iota { start: 0, step: 1 };
                    results.push(backend.apply(&positions, Vec::new(), &self.calls(&step.results)[0])?);
                }
            }
            Action::Branch(branches) => {
                let holds = backend.download(operands.remove(0))?.as_slice::<bool>()? == [true];
                let chosen = &branches[usize::from(!holds)];
                let mut branch = Run::new(chosen, backend, turns, &self.calls(&step.operands[1..]), &[])?;
                *results = branch.walk(operands, None)?;
                self.learn(task, &SmallVec::<[_; 4]>::from_iter(branch.output_calls().iter().map(Call::shape)))?;
            }
            Action::Loop(body) => {
                let (given, wanted) = (self.calls(&step.operands), self.calls(&step.results));
                *results = loops::scan(backend, turns, body, operands, &given, &wanted)?;
            }
            Action::While(body) => {
                *results = loops::repeat(backend, turns, body, operands, &self.calls(&step.operands))?
            }
            action => {
                let given = if let Action::Fused(_) = action { self.calls(&step.operands) } else { Calls::new() };
                let calls = self.calls(&step.results);
                perform(backend, action, operands, &given, &calls, &|symbol| self.sizes.get(symbol), results)?
            }
        }
        Ok(())
    }
}

/// Runs any action but control flow. Only kernels are told what they are `given`.
pub(super) fn perform<B: Backend>(
    backend: &B,
    action: &Action<B>,
    operands: Vec<B::Value>,
    given: &[Call],
    calls: &[Call],
    size_of: &dyn Fn(&str) -> Option<i64>,
    results: &mut Vec<B::Value>,
) -> Result<()> {
    match action {
        Action::Value(value) => results.push(value.clone()),
        Action::Fused(fused) => {
            *results =
                fused.kernel.run(operands, &Invocation { operands: given, results: calls, ticket: fused.ticket })?;
            let (count, wanted) = (results.len(), calls.len());
            ensure!(count == wanted, Backend, "has a kernel that gave {count} results, not {wanted}");
        }
        Action::Op(Op::After(_)) => results.extend(operands.into_iter().next()),
        Action::Op(Op::Lowered(lowered)) => {
            let Some(start) = lowered.start.evaluate(size_of) else {
                bail!(Limit, "starts at {}, which overflows", lowered.start)
            };
            let bound = lowered.starting_at(start);
            results.push(backend.apply(bound.as_ref().unwrap_or(&lowered.primitive), operands, &calls[0])?);
        }
        other => bail!(Backend, "has no kernel: the backend left `{}` in its plan", other.name()),
    }
    Ok(())
}
