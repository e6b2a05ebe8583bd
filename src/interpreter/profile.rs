//! Where a run's time goes.

use std::time::Duration;

use indexmap::IndexMap;

use super::backend::{Backend, Call};
use super::plan::Action;
use crate::error::listed;
use crate::ops::Op;
use crate::ops::primitive::Primitive;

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
    /// Their arithmetic operations; a multiply-add counts as two.
    pub flops: f64,
    /// The bytes that they read and write, each tensor counted once.
    pub bytes: f64,
}

#[derive(Default)]
pub(super) struct Profile(IndexMap<String, KernelTime>);

impl Profile {
    pub fn record<B: Backend>(&mut self, time: Duration, action: &Action<B>, operands: &[Call], results: &[Call]) {
        let moved: f64 = operands.iter().chain(results).map(|call| call.count() * call.dtype.size() as f64).sum();
        let (flops, bytes) = match action {
            Action::Kernel(kernel) => {
                let (flops, own_bytes) = kernel.cost(operands, results);
                (flops, moved + own_bytes)
            }
            Action::Op(Op::Lowered(lowered)) => match &lowered.primitive {
                Primitive::Matmul => {
                    (2.0 * results[0].count() * operands[0].shape.last().map_or(0.0, |&k| k as f64), moved)
                }
                Primitive::Map(_) | Primitive::Reduce { .. } | Primitive::Cumulate { .. } => {
                    (operands[0].count(), moved)
                }
                Primitive::Window { axes, .. } => {
                    (axes.iter().fold(results[0].count(), |n, axis| n * axis.size as f64), moved)
                }
                primitive => (0.0, if primitive.is_view() { 0.0 } else { moved }),
            },
            _ => (0.0, moved),
        };
        let name = format!("{} [{}]", action.name(), listed(results.first().map_or(&[][..], |call| call.shape)));
        let entry = self.0.entry(name.clone()).or_insert_with(|| KernelTime { name, ..KernelTime::default() });
        (entry.calls, entry.time) = (entry.calls + 1, entry.time + time);
        (entry.flops, entry.bytes) = (entry.flops + flops, entry.bytes + bytes);
    }

    pub fn slowest_first(self) -> Vec<KernelTime> {
        let mut times: Vec<KernelTime> = self.0.into_values().collect();
        times.sort_by_key(|entry| std::cmp::Reverse(entry.time));
        times
    }
}
