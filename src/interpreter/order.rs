//! An order of steps that keeps few large values alive, whatever order the ops were written in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::backend::Backend;
use super::steps::{Action, Step, Steps};
use crate::ops::Op;
use crate::types::Type;

/// What a symbol is taken to be when sizes are compared.
const TYPICAL_SIZE: i64 = 64;
/// A result this many times smaller than its operand is worth making early, even if the operand has other readers.
const SHRINKAGE: f64 = 8.0;

fn typical_bytes(ty: &Type) -> f64 {
    let sizes =
        ty.shape().iter().map(|dim| dim.evaluate(&|_| Some(TYPICAL_SIZE)).unwrap_or(TYPICAL_SIZE).max(1) as f64);
    sizes.product::<f64>() * ty.dtype().size() as f64
}

/// An `after` hands its operand on, and marks where a computation is to start: it is never moved.
fn waits<B: Backend>(step: &Step<B>) -> bool {
    matches!(step.action, Action::Op(Op::After(_)))
}

impl<B: Backend> Steps<B> {
    /// Steps keep their order, except that one which frees at least what it makes runs as soon as it can.
    pub fn order_by_memory(&mut self) {
        let mut board = Board::new(self);
        let mut places = vec![usize::MAX; self.list.len()];
        let mut placed = 0;
        // All before `next` have run, so it is ready.
        for next in 0..self.list.len() {
            let mut due = BinaryHeap::from([Reverse(next)]);
            while let Some(Reverse(position)) = due.pop() {
                if places[position] == usize::MAX {
                    places[position] = placed;
                    placed += 1;
                    due.extend(board.run(position).into_iter().map(Reverse));
                }
            }
        }
        let mut steps: Vec<_> = places.into_iter().zip(self.list.drain(..)).collect();
        steps.sort_by_key(|(place, _)| *place);
        self.list.extend(steps.into_iter().map(|(_, step)| step));
    }
}

/// Which steps can run, and what each would free.
struct Board<'a, B: Backend> {
    steps: &'a Steps<B>,
    /// For each wire: its size, or none if it lives through the whole run; its readers; how many have yet to run.
    bytes: Vec<f64>,
    readers: Vec<Vec<usize>>,
    unread: Vec<usize>,
    /// For each wire, the steps that need a size which is bound where it is made.
    followers: Vec<Vec<usize>>,
    /// For each step, its operands and sizes that are not made yet.
    awaited: Vec<usize>,
}

impl<'a, B: Backend> Board<'a, B> {
    fn new(steps: &'a Steps<B>) -> Self {
        let mut bytes = vec![0.0; steps.types.len()];
        let mut readers = vec![Vec::new(); steps.types.len()];
        let mut followers = readers.clone();
        let mut awaited = vec![0; steps.list.len()];
        let producers = steps.producers();
        for (position, step) in steps.list.iter().enumerate() {
            for wire in steps.awaited(step) {
                followers[wire.0].push(position);
                awaited[position] += 1;
            }
            for wire in &step.operands {
                if readers[wire.0].last() != Some(&position) {
                    readers[wire.0].push(position);
                    awaited[position] += usize::from(producers[wire.0].is_some());
                }
            }
            for wire in step.results.iter().filter(|_| !matches!(step.action, Action::Value(_))) {
                bytes[wire.0] =
                    if waits(step) { bytes[step.operands[0].0] } else { typical_bytes(&steps.types[wire.0]) };
            }
        }
        let mut unread: Vec<usize> = readers.iter().map(Vec::len).collect();
        steps.outputs.iter().for_each(|wire| unread[wire.0] += 1);
        Board { steps, bytes, readers, unread, followers, awaited }
    }

    /// Gives the steps that have become worth running at once.
    fn run(&mut self, position: usize) -> Vec<usize> {
        let step = &self.steps.list[position];
        let mut affected = Vec::new();
        let mut operands: Vec<usize> = step.operands.iter().map(|wire| wire.0).collect();
        operands.sort_unstable();
        operands.dedup();
        for wire in operands {
            self.unread[wire] -= 1;
            if self.unread[wire] == 1 {
                affected.extend(&self.readers[wire]);
            }
        }
        for &reader in step.results.iter().flat_map(|wire| self.readers[wire.0].iter().chain(&self.followers[wire.0])) {
            self.awaited[reader] -= 1;
            affected.push(reader);
        }
        affected.retain(|&step| self.awaited[step] == 0 && self.saves_memory(step));
        affected
    }

    fn saves_memory(&self, position: usize) -> bool {
        let step = &self.steps.list[position];
        let made: f64 = step.results.iter().map(|wire| self.bytes[wire.0]).sum();
        let share = |wire: usize| self.bytes[wire] / if self.unread[wire] == 1 { 1.0 } else { SHRINKAGE };
        !waits(step) && step.operands.iter().map(|wire| share(wire.0)).sum::<f64>() >= made
    }
}
