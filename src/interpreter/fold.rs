//! Constant folding, on the backend that will run the program.

use open_hypergraphs::lax::NodeId;

use super::backend::{Backend, Call};
use super::constants::{self, Constant};
use super::steps::{Action, Step, Steps};
use super::walk;
use crate::error::Result;
use crate::ops::primitive::Primitive;
use crate::types::Type;
use crate::weights::Weights;

/// Folding never makes a constant of more elements than its sources have, nor a plain copy of more bytes, unless it
/// stays under this many bytes.
const SMALL: usize = 16 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Folding {
    /// Stored tensors and their views stay as they are, for kernels to pack.
    Computed,
    All,
}

/// Replaces constant wires by their values.
pub(super) fn fold<B: Backend>(backend: &B, weights: &Weights, steps: &mut Steps<B>, folding: Folding) -> Result<()> {
    steps.prune();
    let constants = constants::find(steps);
    let is_worth_folding = |step: &Step<B>| match step.results[..] {
        [wire] => {
            constants[wire.0].is_some_and(|constant| is_worthwhile(step, constant, &steps.types[wire.0], folding))
        }
        _ => false,
    };
    // What a run would read is folded, and what folding reads is evaluated on the way.
    let at_run_time = steps.wires_behind(steps.outputs.iter().copied(), |step| !is_worth_folding(step));
    let folds: Vec<bool> =
        steps.list.iter().map(|step| step.gives_any(&at_run_time) && is_worth_folding(step)).collect();
    let folded = steps.list.iter().zip(&folds).filter(|(_, folds)| **folds).map(|(step, _)| step.results[0]);
    let evaluated = steps.wires_behind(folded, |_| true);

    let mut values = Values { held: vec![None; steps.types.len()], readers: vec![0; steps.types.len()] };
    for step in steps.list.iter().filter(|step| step.gives_any(&evaluated)) {
        step.operands.iter().for_each(|wire| values.readers[wire.0] += 1);
    }
    for (step, folds) in steps.list.iter_mut().zip(folds).filter(|(step, _)| step.gives_any(&evaluated)) {
        let operands: Vec<_> = step.operands.iter().map(|&wire| values.take(wire)).collect();
        let Some(operands) = operands.into_iter().collect() else { continue };
        let Some(results) = evaluate(backend, weights, step, operands, &steps.types)? else { continue };
        if let Some(value) = results.first().filter(|_| folds) {
            step.action = Action::Value(value.clone());
            step.operands.clear();
        }
        for (wire, value) in step.results.iter().zip(results) {
            values.held[wire.0] = (values.readers[wire.0] > 0).then_some(value);
        }
    }
    steps.prune();
    for step in steps.list.iter_mut().filter(|_| folding == Folding::All) {
        if let Action::Stored(name) = &step.action {
            step.action = Action::Value(backend.upload(&weights.get(name)?)?);
        }
    }
    Ok(())
}

fn is_worthwhile<B: Backend>(step: &Step<B>, constant: Constant, ty: &Type, folding: Folding) -> bool {
    let allowed = if constant.is_computed { constant.source_count.saturating_mul(ty.dtype().size()) } else { 0 };
    let is_small = || constants::bytes(ty).is_some_and(|size| size <= allowed.max(constant.source_bytes).max(SMALL));
    let is_due = constant.is_fixed && (constant.is_computed || folding == Folding::All);
    is_due && is_small() && step.primitive() != Some(&Primitive::Broadcast)
}

/// The values on the way to those that are folded, each held only until its last reader has it.
struct Values<V> {
    held: Vec<Option<V>>,
    readers: Vec<usize>,
}

impl<V: Clone> Values<V> {
    fn take(&mut self, wire: NodeId) -> Option<V> {
        self.readers[wire.0] -= 1;
        if self.readers[wire.0] == 0 { self.held[wire.0].take() } else { self.held[wire.0].clone() }
    }
}

/// `None` if the step fails: it may lie in a branch that never runs, so its error waits for run time.
fn evaluate<B: Backend>(
    backend: &B,
    weights: &Weights,
    step: &Step<B>,
    operands: Vec<B::Value>,
    types: &[Type],
) -> Result<Option<Vec<B::Value>>> {
    if let Action::Stored(name) = &step.action {
        return Ok(Some(vec![backend.upload(&weights.get(name)?)?]));
    }
    let wires = || step.operands.iter().chain(&step.results).map(|wire| &types[wire.0]);
    let shapes: Vec<Vec<usize>> = wires().map(|ty| ty.sizes().unwrap_or_default()).collect();
    let calls: Vec<Call> = wires().zip(&shapes).map(|(ty, shape)| Call { dtype: ty.dtype(), shape }).collect();
    let (given, wanted) = calls.split_at(step.operands.len());
    let mut results = Vec::new();
    let outcome = walk::perform(backend, &step.action, operands, given, wanted, &|_| None, &mut results);
    Ok(outcome.ok().map(|()| results))
}
