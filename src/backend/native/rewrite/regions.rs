//! Finding the regions of elementwise f32 and bool steps that can run as one formula.

use indexmap::IndexSet;

use super::Wiring;
use crate::backend::native::kernels::formula::{Formula, Function};
use crate::interpreter::WireId;
use crate::ops::Op;
use crate::ops::activation::ActivationFn;
use crate::ops::primitive::Primitive;
use crate::types::DType;

/// A region stops growing at this many operands, since each takes a block of the first-level cache.
const MOST_LEAVES: usize = 24;
/// A constant up to this size is better cast once, by folding.
const SMALL_CONSTANT: i64 = 4096;

/// Steps of one shape, all of whose results but the last are read only by one another.
pub(super) struct Region {
    /// Positions, ascending.
    members: Vec<usize>,
    /// The wires that it reads from outside, with broadcasts looked through.
    pub leaves: IndexSet<WireId>,
    pub position: usize,
    pub result: WireId,
}

/// What a step computes, if a formula can.
fn function(wiring: &Wiring, position: usize) -> Option<Function> {
    let step = wiring.step(position);
    let in_formula = |wire: &WireId| matches!(wiring.ty(*wire).dtype(), DType::F32 | DType::Bool);
    Some(match wiring.op(position)? {
        Op::Activation(activation) => match activation.kind {
            ActivationFn::Relu => Function::Relu,
            ActivationFn::Rsqrt => Function::Rsqrt,
            ActivationFn::Sigmoid => Function::Sigmoid,
            ActivationFn::Silu => Function::Silu,
        },
        Op::Gelu(gelu) if gelu.approximate => Function::GeluTanh,
        Op::Gelu(_) => Function::Gelu,
        _ => match step.primitive()? {
            Primitive::Map(op) if step.operands.iter().all(in_formula) => Function::Map(*op),
            // Reading a leaf converts it.
            Primitive::Cast if wiring.ty(step.results[0]).dtype() == DType::F32 => Function::Copy,
            _ => return None,
        },
    })
}

fn unbroadcast(wiring: &Wiring, wire: WireId) -> WireId {
    wiring.through(wire, &Primitive::Broadcast).unwrap_or(wire)
}

pub(super) fn find(wiring: &Wiring, constant: &[bool]) -> Vec<Region> {
    let (mut regions, mut region_of) = (Vec::<Region>::new(), vec![None; wiring.steps.list.len()]);
    for (position, step) in wiring.steps.list.iter().enumerate().rev() {
        let Some(function) = function(wiring, position) else { continue };
        let result = step.results[0];
        let is_small = wiring.ty(result).count().constant().is_some_and(|count| count <= SMALL_CONSTANT);
        if function == Function::Copy && constant[result] && is_small {
            continue;
        }
        let mut homes = wiring.readers[result].iter().map(|&reader| region_of.get(reader).copied().flatten());
        let home = homes.next().flatten().filter(|&first: &usize| homes.all(|other| other == Some(first)));
        let index = match home.filter(|&home| regions[home].leaves.len() < MOST_LEAVES) {
            Some(home) => home,
            // A cast on its own is a primitive, and stays one.
            None if function == Function::Copy => continue,
            None => {
                regions.push(Region { members: Vec::new(), leaves: IndexSet::new(), position, result });
                regions.len() - 1
            }
        };
        let region = &mut regions[index];
        region.members.push(position);
        region.leaves.shift_remove(&result);
        region.leaves.extend(step.operands.iter().map(|&wire| unbroadcast(wiring, wire)));
        region_of[position] = Some(index);
    }
    regions.iter_mut().for_each(|region| region.members.reverse());
    regions
}

impl Region {
    /// The position of a product or convolution that only this region reads, which then becomes its first leaf.
    pub fn take_head(&mut self, wiring: &Wiring) -> Option<usize> {
        let is_head = |&leaf: &WireId| {
            let position = wiring.producers[leaf]?;
            let heavy = matches!(wiring.op(position)?, Op::Matmul(_) | Op::QuantizedMatmul(_) | Op::Conv(_));
            let private = wiring.readers[leaf].iter().all(|reader| self.members.binary_search(reader).is_ok());
            (heavy && private && wiring.ty(leaf) == wiring.ty(self.result)).then_some((position, leaf))
        };
        let (position, leaf) = self.leaves.iter().filter_map(is_head).max()?;
        self.leaves.shift_insert(0, leaf);
        Some(position)
    }

    pub fn formula(&self, wiring: &Wiring) -> Formula {
        Formula::new(self.leaves.len(), &self.terms(wiring, 0, Vec::new()))
    }

    /// Appends the members to `terms`, in a formula with `extra` inputs after the leaves. If there are terms already,
    /// the last of them stands for the first leaf.
    pub fn terms(
        &self,
        wiring: &Wiring,
        extra: usize,
        mut terms: Vec<(Function, Vec<usize>)>,
    ) -> Vec<(Function, Vec<usize>)> {
        let inputs = self.leaves.len() + extra;
        let mut numbers: std::collections::HashMap<WireId, usize> = self.leaves.iter().copied().zip(0..).collect();
        if !terms.is_empty() {
            numbers.insert(self.leaves[0], inputs + terms.len() - 1);
        }
        for &position in &self.members {
            let step = wiring.step(position);
            let operands: Vec<usize> = step.operands.iter().map(|&wire| numbers[&unbroadcast(wiring, wire)]).collect();
            match function(wiring, position) {
                Some(Function::Copy) | None => numbers.insert(step.results[0], operands[0]),
                Some(function) => {
                    terms.push((function, operands));
                    numbers.insert(step.results[0], inputs + terms.len() - 1)
                }
            };
        }
        terms
    }
}
