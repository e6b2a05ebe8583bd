//! A region as a kernel of its own, with the reduction that it feeds if that runs along its rows.

use super::regions::Region;
use super::{Replacement, Wiring};
use crate::backend::native::Native;
use crate::backend::native::kernels::formula::Formula;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::interpreter::{Call, Kernel};
use crate::ops::primitive::{Primitive, ReduceOp};
use crate::types::{DType, Dim};

struct Map(Formula);

/// A formula, and then a reduction of its last `axes`.
struct MapReduce {
    formula: Formula,
    op: ReduceOp,
    axes: usize,
}

pub(super) fn fuse(wiring: &Wiring, region: Region) -> Replacement {
    let (formula, operands, ty) =
        (region.formula(wiring), Vec::from_iter(region.leaves.iter().copied()), wiring.ty(region.result));
    // The kernel learns the region's shape from its operands, so one of them must have it.
    let has_full_leaf = operands.iter().any(|&leaf| wiring.ty(leaf).shape() == ty.shape());
    if let &[position] = &wiring.readers[region.result][..]
        && position != Wiring::OUTSIDE
        && let Some(Primitive::Reduce { op: op @ (ReduceOp::Sum | ReduceOp::Max | ReduceOp::Min), axes }) =
            wiring.step(position).primitive()
        && axes[0] + axes.len() == ty.rank()
        && ty.dtype() == DType::F32
        && has_full_leaf
        && ty.shape()[axes[0]..].iter().copied().product::<Dim>() != Dim::ZERO
    {
        let kernel = Box::new(MapReduce { formula, op: *op, axes: axes.len() });
        return Replacement { position, kernel, operands, results: wiring.step(position).results.clone() };
    }
    Replacement { position: region.position, kernel: Box::new(Map(formula)), operands, results: vec![region.result] }
}

impl Kernel<Native> for Map {
    fn name(&self) -> String {
        format!("map{{{}}}", self.0.summary())
    }

    fn run(&self, native: &Native, operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        results.push(native.cpu.evaluate(&self.0, operands, calls[0].dtype, calls[0].shape)?);
        Ok(())
    }

    fn cost(&self, _: &[Call], results: &[Call]) -> (f64, f64) {
        (self.0.len() as f64 * results[0].count(), 0.0)
    }
}

impl Kernel<Native> for MapReduce {
    fn name(&self) -> String {
        format!("map{{{}}}.{:?}", self.formula.summary(), self.op).to_lowercase()
    }

    fn run(&self, native: &Native, operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        let mut shape = Sizes::from_elem(1, calls[0].shape.len() + self.axes);
        for operand in &operands {
            shape
                .iter_mut()
                .rev()
                .zip(operand.shape.iter().rev())
                .filter(|(_, own)| **own != 1)
                .for_each(|(size, own)| *size = *own);
        }
        results.push(native.cpu.map_reduce(&self.formula, self.op, operands, &shape, calls[0].shape)?);
        Ok(())
    }

    fn cost(&self, operands: &[Call], _: &[Call]) -> (f64, f64) {
        ((self.formula.len() + 1) as f64 * operands.iter().map(Call::count).fold(0.0, f64::max), 0.0)
    }
}
