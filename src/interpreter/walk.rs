//! The interpreter: one walk over a schedule, the same for every backend.

use std::time::Instant;

use open_hypergraphs::lax::NodeId;
use smallvec::SmallVec;

use super::backend::{Backend, Call};
use super::fusion::Invocation;
use super::profile::Profile;
use super::scan;
use super::schedule::{Read, Schedule, Task};
use super::sizes::Sizes;
use super::steps::{Action, Step};
use crate::error::{Result, bail, ensure, error};
use crate::ops::Op;
use crate::tensor::byte_count;

pub(super) type Shape = SmallVec<[usize; 6]>;
type Calls<'a> = SmallVec<[Call<'a>; 4]>;

/// One run of a schedule, with its symbols bound and its conditions tested.
pub(super) struct Run<'a, B: Backend> {
    schedule: &'a Schedule<B>,
    backend: &'a B,
    sizes: Sizes<'a>,
    shapes: Vec<Shape>,
}

impl<'a, B: Backend> Run<'a, B> {
    pub fn new(schedule: &'a Schedule<B>, backend: &'a B, inputs: &[Call], given: &[(&str, usize)]) -> Result<Self> {
        let sizes = schedule.contract.bind(inputs, given)?;
        let mut shapes = Vec::with_capacity(schedule.types.len());
        for (ty, producer) in &schedule.types {
            let size = |dim: &crate::Dim| usize::try_from(dim.evaluate(&|symbol| sizes.get(symbol))?).ok();
            let shape = ty.shape().iter().map(size).collect::<Option<Shape>>();
            let shape =
                shape.ok_or_else(|| error!(Limit, "has the type {ty}, in which a size overflows or divides by zero"));
            let shape = shape.and_then(|shape| byte_count(ty.dtype(), &shape).map(|_| shape));
            shapes.push(shape.map_err(|cause| match producer {
                Some(position) => schedule.steps.list[*position].origin.blame(cause),
                None => cause,
            })?);
        }
        Ok(Run { schedule, backend, sizes, shapes })
    }

    fn calls(&self, wires: &[NodeId]) -> Calls<'_> {
        let call = |index: usize| Call { dtype: self.schedule.types[index].0.dtype(), shape: &self.shapes[index] };
        wires.iter().map(|&wire| call(self.schedule.type_of[wire.0])).collect()
    }

    pub fn output_calls(&self) -> Calls<'_> {
        self.calls(&self.schedule.steps.outputs)
    }

    /// A place for the value of each wire.
    pub fn slots(&self) -> Vec<Option<B::Value>> {
        std::iter::repeat_with(|| None).take(self.schedule.steps.types.len()).collect()
    }

    pub fn walk(&self, inputs: Vec<B::Value>, profile: Option<&mut Profile>) -> Result<Vec<B::Value>> {
        self.walk_tasks(&self.schedule.tasks, &mut self.slots(), inputs, profile)
    }

    /// Runs the last of the tasks, on slots that hold what the others give.
    pub fn walk_tasks(
        &self,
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
            let (operands, calls) = (self.read(&task.reads, slots)?, self.calls(&step.results));
            let started = profile.is_some().then(Instant::now);
            self.step(step, operands, &calls, &mut results).map_err(|cause| step.origin.blame(cause))?;
            if let Some((profile, started)) = profile.as_deref_mut().zip(started) {
                let size_of = |symbol: &str| self.sizes.get(symbol);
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

    fn step(
        &self,
        step: &Step<B>,
        mut operands: Vec<B::Value>,
        calls: &[Call],
        results: &mut Vec<B::Value>,
    ) -> Result<()> {
        match &step.action {
            Action::Branch(branches) => {
                let holds = self.backend.download(operands.remove(0))?.as_slice::<bool>()? == [true];
                let inputs = self.calls(&step.operands[1..]);
                let branch = Run::new(&branches[usize::from(!holds)], self.backend, &inputs, &[])?;
                *results = branch.walk(operands, None)?;
            }
            Action::Loop(body) => {
                *results = scan::run(self.backend, body, operands, &self.calls(&step.operands), calls)?
            }
            action => {
                let given = if let Action::Fused(_) = action { self.calls(&step.operands) } else { Calls::new() };
                perform(self.backend, action, operands, &given, calls, &|symbol| self.sizes.get(symbol), results)?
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
