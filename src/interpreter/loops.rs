//! Loops: what is the same in every turn runs once, and the rest for each turn.

use std::cell::Cell;

use smallvec::SmallVec;

use super::backend::{Backend, Call};
use super::schedule::Schedule;
use super::steps::Steps;
use super::walk::{Run, Shape};
use crate::error::{Result, ensure};
use crate::ops::primitive::Primitive;
use crate::tensor::Tensor;

impl<B: Backend> Steps<B> {
    /// For each wire, whether these are the steps of a loop in whose every turn it has the same value.
    pub fn invariant_wires(&self) -> Vec<bool> {
        let mut is_invariant = vec![false; self.types.len()];
        let Some(carries) = self.carries else { return is_invariant };
        for (input, output) in self.inputs.iter().zip(&self.outputs).take(carries) {
            is_invariant[input.0] = input == output;
        }
        for step in &self.list {
            let holds = self.needs(step).all(|wire| is_invariant[wire.0]);
            step.results.iter().for_each(|wire| is_invariant[wire.0] = holds);
        }
        is_invariant
    }

    /// For each output, whether it may be a view of a part of something larger.
    pub fn sliced_outputs(&self) -> Vec<bool> {
        let mut is_sliced = vec![false; self.types.len()];
        for step in &self.list {
            if let Some(view) = step.primitive().filter(|primitive| primitive.is_view()) {
                is_sliced[step.results[0].0] = matches!(view, Primitive::Slice { .. }) || is_sliced[step.operands[0].0];
            }
        }
        self.outputs.iter().map(|wire| is_sliced[wire.0]).collect()
    }
}

/// The turns that the `while` loops of one run have taken, and how many they may.
pub(super) struct Turns {
    pub taken: Cell<u64>,
    pub limit: u64,
}

/// Runs a `while` on carries of the types `given`.
pub(super) fn repeat<B: Backend>(
    backend: &B,
    turns: &Turns,
    body: &Schedule<B>,
    mut carries: Vec<B::Value>,
    given: &[Call],
) -> Result<Vec<B::Value>> {
    let goes_on = |carries: &[B::Value]| backend.download(carries[carries.len() - 1].clone())?.item::<bool>();
    if !goes_on(&carries)? {
        return Ok(carries);
    }
    let mut run = Run::new(body, backend, turns, given, &[])?;
    let (mut slots, mut tasks) = (run.slots(), &body.tasks[..]);
    loop {
        ensure!(turns.taken.get() < turns.limit, Limit, "has not ended within the limit of {} turns", turns.limit);
        turns.taken.set(turns.taken.get() + 1);
        carries = run.walk_tasks(tasks, &mut slots, carries, None)?;
        if !goes_on(&carries)? {
            return Ok(carries);
        }
        tasks = &body.tasks[body.invariant_tasks..];
    }
}

/// Runs a `scan` on operands of the types `given`, to results of the types `wanted`.
pub(super) fn scan<B: Backend>(
    backend: &B,
    turns: &Turns,
    body: &Schedule<B>,
    mut carries: Vec<B::Value>,
    given: &[Call],
    wanted: &[Call],
) -> Result<Vec<B::Value>> {
    fn row<'a>(stack: &Call<'a>) -> Call<'a> {
        Call { dtype: stack.dtype, shape: &stack.shape[1..] }
    }
    let as_one_row = |primitive: &Primitive, value, stack: &Call| {
        let shape: Shape = std::iter::once(1).chain(stack.shape[1..].iter().copied()).collect();
        backend.apply(primitive, vec![value], &Call { dtype: stack.dtype, shape: &shape })
    };
    let count = body.steps.carries.unwrap_or(0);
    let sequences = carries.split_off(count);
    let inputs: SmallVec<[Call; 4]> = given[..count].iter().copied().chain(given[count..].iter().map(row)).collect();
    let mut run = Run::new(body, backend, turns, &inputs, &[])?;
    let (mut slots, are_sliced) = (run.slots(), body.steps.sliced_outputs());
    let mut stacks = vec![Vec::new(); wanted.len() - count];
    for start in 0..given[count].shape[0] as i64 {
        for (sequence, call) in sequences.iter().zip(&given[count..]) {
            let slice = as_one_row(&Primitive::Slice { axis: 0, start, step: 1 }, sequence.clone(), call)?;
            carries.push(backend.apply(&Primitive::Reshape, vec![slice], &row(call))?);
        }
        let tasks = &body.tasks[if start == 0 { 0 } else { body.invariant_tasks }..];
        carries = run.walk_tasks(tasks, &mut slots, carries, None)?;
        for ((stack, value), output) in stacks.iter_mut().zip(carries.drain(count..)).zip(count..) {
            let mut row = as_one_row(&Primitive::Reshape, value, &wanted[output])?;
            // A copy lets go of what the row was cut from.
            if are_sliced[output] {
                row = as_one_row(&Primitive::Concat { axis: 0 }, row, &wanted[output])?;
            }
            stack.push(row);
        }
    }
    for (rows, call) in stacks.into_iter().zip(&wanted[count..]) {
        carries.push(match rows.is_empty() {
            true => backend.upload(&Tensor::from_bytes(call.dtype, call.shape, &[])?)?,
            false => backend.apply(&Primitive::Concat { axis: 0 }, rows, call)?,
        });
    }
    Ok(carries)
}
