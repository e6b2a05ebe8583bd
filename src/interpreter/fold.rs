//! Constant folding, on the backend that will run the program.

use super::backend::{Backend, Call};
use super::plan::{Action, Plan, Step, Steps};
use super::walk;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::types::Type;

/// Folding never makes a constant larger than its sources, unless it stays under this many bytes.
const SMALL: usize = 16 * 1024;

/// What is known of a wire whose value does not depend on the inputs.
#[derive(Clone, Copy)]
struct Constant {
    source_bytes: usize,
    /// Whether it takes more than viewing or casting a stored tensor.
    computed: bool,
}

fn bytes(ty: &Type) -> Option<usize> {
    ty.sizes()?.into_iter().try_fold(ty.dtype().size(), usize::checked_mul)
}

impl<B: Backend> Plan<'_, B> {
    /// Replaces constant wires by their values. Until the `last` pass, stored tensors and their views stay as they are.
    pub(super) fn fold(&self, steps: &mut Steps<B>, last: bool) -> Result<()> {
        steps.prune();
        let constants = constants(steps);
        let is_constant = |step: &Step<B>| step.results.first().is_some_and(|&wire| constants[wire].is_some());
        // Backwards: which wires are read at run time, which of those to fold, and what folding them reads.
        let (mut at_run_time, mut readers) = (vec![false; steps.types.len()], vec![0usize; steps.types.len()]);
        steps.outputs.iter().for_each(|&wire| at_run_time[wire] = true);
        let mut folds = vec![false; steps.list.len()];
        for (position, step) in steps.list.iter().enumerate().rev() {
            let wanted = step.results.iter().any(|&wire| at_run_time[wire]);
            folds[position] = wanted
                && step.results.len() == 1
                && constants[step.results[0]].is_some_and(|constant| {
                    let grows =
                        bytes(&steps.types[step.results[0]]).is_none_or(|size| size > constant.source_bytes.max(SMALL));
                    (last || constant.computed) && !grows && step.primitive() != Some(&Primitive::Broadcast)
                });
            step.operands.iter().for_each(|&wire| at_run_time[wire] |= wanted && !folds[position]);
            if folds[position] || is_constant(step) && step.results.iter().any(|&wire| readers[wire] > 0) {
                step.operands.iter().for_each(|&wire| readers[wire] += 1);
            }
        }
        let mut values: Vec<Option<B::Value>> = vec![None; steps.types.len()];
        for (step, folds) in steps.list.iter_mut().zip(folds) {
            if !folds && !step.results.iter().any(|&wire| readers[wire] > 0) {
                continue;
            }
            let take = |&wire: &usize| {
                readers[wire] -= 1;
                if readers[wire] == 0 { values[wire].take() } else { values[wire].clone() }
            };
            let operands: Vec<_> = step.operands.iter().map(take).collect();
            let Some(operands) = operands.into_iter().collect() else { continue };
            let Some(results) = self.evaluate(step, operands, &steps.types)? else { continue };
            if folds {
                (step.action, step.operands) = (Action::Value(results[0].clone()), Vec::new());
            }
            step.results
                .iter()
                .zip(results)
                .for_each(|(&wire, value)| values[wire] = (readers[wire] > 0).then_some(value));
        }
        steps.prune();
        for step in steps.list.iter_mut().filter(|_| last) {
            if let Action::Stored(name) = &step.action {
                step.action = Action::Value(self.backend.upload(&self.weights.get(name)?)?);
            }
        }
        Ok(())
    }

    /// `None` if the step fails: it may lie in a branch that never runs, so its error waits for run time.
    fn evaluate(&self, step: &Step<B>, operands: Vec<B::Value>, types: &[Type]) -> Result<Option<Vec<B::Value>>> {
        if let Action::Stored(name) = &step.action {
            return Ok(Some(vec![self.backend.upload(&self.weights.get(name)?)?]));
        }
        let shapes: Vec<_> =
            step.results.iter().map(|&wire| (types[wire].dtype(), types[wire].sizes().unwrap_or_default())).collect();
        let calls: Vec<Call> = shapes.iter().map(|(dtype, shape)| Call { dtype: *dtype, shape }).collect();
        let mut results = Vec::new();
        Ok(walk::perform(self.backend, &step.action, operands, &calls, &|_| None, &mut results).ok().map(|()| results))
    }
}

fn constants<B: Backend>(steps: &Steps<B>) -> Vec<Option<Constant>> {
    let mut constants: Vec<Option<Constant>> = vec![None; steps.types.len()];
    for step in &steps.list {
        let Some(sizes) = step.results.iter().map(|&wire| bytes(&steps.types[wire])).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let Some(operands) = step.operands.iter().map(|&wire| constants[wire]).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let sources = operands.iter().map(|operand| operand.source_bytes);
        let (source_bytes, computes) = match &step.action {
            Action::Stored(_) | Action::Value(_) => (sizes[0], false),
            Action::Op(Op::Lowered(lowered)) if lowered.start.constant().is_some() => match &lowered.primitive {
                Primitive::Concat { .. } => (sources.fold(0, usize::saturating_add), true),
                other => (sources.max().unwrap_or(0), !other.is_view() && *other != Primitive::Cast),
            },
            Action::Kernel(_) => (sources.max().unwrap_or(0), true),
            _ => continue,
        };
        let computed = computes || operands.iter().any(|operand| operand.computed);
        step.results.iter().for_each(|&wire| constants[wire] = Some(Constant { source_bytes, computed }));
    }
    constants
}
