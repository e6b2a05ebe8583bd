//! Where a run's time goes.

use std::time::Duration;

use indexmap::IndexMap;

use super::backend::{Backend, Call};
use super::fusion::Invocation;
use super::steps::Action;
use crate::error::listed;
use crate::ops::Op;
use crate::types::{Dim, Type};

/// The time and work of all the steps of a run that have one kernel and one result shape.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel and its result's shape.
    pub name: String,
    /// How many steps.
    pub calls: usize,
    /// Their time together.
    pub time: Duration,
    /// Their arithmetic operations, counted as [`Cost`](crate::Cost) counts them.
    pub flops: f64,
    /// The bytes that they read and write, each tensor counted once.
    pub bytes: f64,
}

#[derive(Default)]
pub(super) struct Profile(IndexMap<String, KernelTime>);

impl Profile {
    pub fn record<B: Backend>(
        &mut self,
        time: Duration,
        action: &Action<B>,
        operands: &[Call],
        results: &[Call],
        size_of: &dyn Fn(&str) -> Option<i64>,
    ) {
        let moved: f64 = operands.iter().chain(results).map(|call| call.count() * call.dtype.size() as f64).sum();
        let types = |calls: &[Call]| calls.iter().map(|call| Type::new(call.dtype, call.shape)).collect::<Vec<_>>();
        let (flops, bytes) = match action {
            Action::Fused(fused) => {
                (fused.flops, moved + fused.kernel.extra_bytes(&Invocation { operands, results, ticket: fused.ticket }))
            }
            Action::Op(Op::Lowered(lowered)) if lowered.primitive.is_view() => (Dim::ZERO, 0.0),
            Action::Op(op) => (op.flops(&types(operands), &types(results)), moved),
            _ => (Dim::ZERO, moved),
        };
        let name = format!("{} [{}]", action.name(), listed(results.first().map_or(&[][..], |call| call.shape)));
        let entry = self.0.entry(name.clone()).or_insert_with(|| KernelTime { name, ..KernelTime::default() });
        entry.calls += 1;
        entry.time += time;
        entry.flops += flops.evaluate(size_of).unwrap_or(0) as f64;
        entry.bytes += bytes;
    }

    pub fn slowest_first(self) -> Vec<KernelTime> {
        let mut times: Vec<KernelTime> = self.0.into_values().collect();
        times.sort_by_key(|entry| std::cmp::Reverse(entry.time));
        times
    }
}
