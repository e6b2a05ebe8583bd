//! A region as a kernel of its own, with the reduction of its rows if it has one.

use super::checked::Unchecked;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Reduction, Region};
use crate::ops::primitive::ReduceOp;

struct Map(Routine);

/// A routine, and then a reduction of its last `axes`.
struct MapReduce {
    routine: Routine,
    op: ReduceOp,
    axes: usize,
}

pub(super) fn compile(region: &Region) -> Box<dyn Unchecked> {
    let routine = Routine::of(region.formula());
    match region.reduction() {
        Some(Reduction { op, axes }) => Box::new(MapReduce { routine, op, axes }),
        None => Box::new(Map(routine)),
    }
}

impl Unchecked for Map {
    fn name(&self) -> String {
        format!("map{}", Routine::suffix(Some(&self.0)))
    }

    fn run(&self, cpu: &Cpu, operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        Ok(vec![cpu.evaluate(&self.0, operands, results[0].dtype, results[0].shape)?])
    }
}

impl Unchecked for MapReduce {
    fn name(&self) -> String {
        format!("map{}.{:?}", Routine::suffix(Some(&self.routine)), self.op).to_lowercase()
    }

    fn run(&self, cpu: &Cpu, operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let mut shape = Sizes::from_elem(1, results[0].shape.len() + self.axes);
        for operand in &operands {
            for (size, &own) in shape.iter_mut().rev().zip(operand.shape.iter().rev()).filter(|(_, own)| **own != 1) {
                *size = own;
            }
        }
        Ok(vec![cpu.map_reduce(&self.routine, self.op, operands, &shape, results[0].shape)?])
    }
}
