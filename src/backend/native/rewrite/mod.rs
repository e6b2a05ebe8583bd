//! Replaces parts of a plan with fused kernels. Every pass matches structure, never a model.

mod convolution;
mod layers;
mod linear;
mod lookup;
mod maps;
mod regions;
mod stored;

use self::regions::Region;
use self::stored::Packer;
use super::Native;
use crate::error::Result;
use crate::interpreter::{Action, Kernel, Plan, Step, Steps, WireId};
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::types::{DType, Type};

/// The steps, and who gives and who reads each wire.
struct Wiring<'a> {
    steps: &'a Steps<Native>,
    producers: Vec<Option<usize>>,
    /// Positions of steps, once for each use; [`Wiring::OUTSIDE`] for an output.
    readers: Vec<Vec<usize>>,
}

impl<'a> Wiring<'a> {
    const OUTSIDE: usize = usize::MAX;

    fn new(steps: &'a Steps<Native>) -> Self {
        let mut readers = vec![Vec::new(); steps.types.len()];
        for (position, step) in steps.list.iter().enumerate() {
            step.operands.iter().for_each(|&wire| readers[wire].push(position));
        }
        steps.outputs.iter().for_each(|&wire| readers[wire].push(Self::OUTSIDE));
        Wiring { steps, producers: steps.producers(), readers }
    }

    fn ty(&self, wire: WireId) -> &'a Type {
        &self.steps.types[wire]
    }

    fn step(&self, position: usize) -> &'a Step<Native> {
        &self.steps.list[position]
    }

    fn producer(&self, wire: WireId) -> Option<&'a Step<Native>> {
        self.producers[wire].map(|position| self.step(position))
    }

    fn op(&self, position: usize) -> Option<&'a Op> {
        if let Action::Op(op) = &self.step(position).action { Some(op) } else { None }
    }

    /// The operand of the primitive that gives `wire`, if it is this one.
    fn through(&self, wire: WireId, primitive: &Primitive) -> Option<WireId> {
        self.producer(wire).filter(|step| step.primitive() == Some(primitive)).map(|step| step.operands[0])
    }
}

/// A kernel to put in the place of the step at `position`. Steps that nothing reads afterwards are dropped.
struct Replacement {
    position: usize,
    kernel: Box<dyn Kernel<Native>>,
    operands: Vec<WireId>,
    results: Vec<WireId>,
}

/// Whether a kernel here does better than the op's definition.
fn has_kernel(op: &Op, operands: &[Type]) -> bool {
    let floats = |operands: &[Type]| operands.iter().all(|ty| ty.dtype() == DType::F32);
    match op {
        Op::Activation(_) | Op::Gelu(_) => floats(operands),
        Op::Matmul(_) => floats(operands) && operands[1].rank() == 2,
        Op::QuantizedMatmul(_) => linear::takes_blocks(&operands[1], &operands[2]),
        Op::Conv(_) => floats(operands),
        Op::Gather(gather) => lookup::is_lookup(gather, operands),
        _ => layers::has_kernel(op, operands),
    }
}

pub(super) fn rewrite(plan: &mut Plan<'_, Native>) -> Result<()> {
    let mut steps = plan.lower(&has_kernel)?;
    let constant = stored::constants_first(&mut steps);
    let wiring = Wiring::new(&steps);
    let mut packer = Packer::new(plan, &wiring);
    let (mut replacements, mut products, mut fused) = (Vec::new(), Vec::new(), vec![false; steps.list.len()]);
    // A region goes into the product or convolution that feeds it, into the reduction that it feeds, or stands alone.
    let mut epilogues: Vec<Option<Region>> = steps.list.iter().map(|_| None).collect();
    for mut region in regions::find(&wiring, &constant) {
        if let Some(head) = region.take_head(&wiring) {
            epilogues[head] = Some(region);
        } else {
            let replacement = maps::fuse(&wiring, region);
            fused[replacement.position] = true;
            replacements.push(replacement);
        }
    }
    for (position, epilogue) in epilogues.into_iter().enumerate().filter(|(position, _)| !fused[*position]) {
        match wiring.op(position) {
            Some(Op::Matmul(_) | Op::QuantizedMatmul(_)) => {
                products.push(linear::Candidate::new(&mut packer, position, epilogue)?)
            }
            Some(Op::Conv(conv)) => replacements.push(convolution::fuse(&mut packer, position, conv, epilogue)?),
            Some(Op::Gather(_)) => replacements.push(lookup::fuse(&mut packer, position)?),
            Some(op) => replacements.extend(layers::fuse(&wiring, position, op)),
            None => {}
        }
    }
    replacements.extend(linear::merge_siblings(products, &constant));
    let producers = wiring.producers;
    for Replacement { position, kernel, operands, results } in replacements {
        // Merged siblings give wires that later steps gave.
        results.iter().filter_map(|&wire| producers[wire]).for_each(|former| steps.list[former].results.clear());
        let step = &mut steps.list[position];
        (step.action, step.operands, step.results) = (Action::Kernel(kernel), operands, results);
    }
    plan.steps = Some(steps);
    Ok(())
}
