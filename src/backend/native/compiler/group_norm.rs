//! A group norm, with what follows it as an epilogue.

use super::checked::Unchecked;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::kernels::{Cpu, group_norm};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::WholeOp;
use crate::ops::norm::GroupNorm;

pub(super) struct Norm {
    routine: Routine,
    groups: usize,
    eps: f32,
}

pub(super) fn compile(norm: &GroupNorm, op: &WholeOp) -> Norm {
    let groups = norm.groups.constant().unwrap_or(1) as usize;
    Norm { routine: group_norm::routine(op.epilogue()), groups, eps: norm.eps.to_f64() as f32 }
}

impl Unchecked for Norm {
    fn name(&self) -> String {
        format!("group_norm{}", Routine::suffix(Some(&self.routine)))
    }

    fn run(&self, cpu: &Cpu, operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        Ok(vec![cpu.group_norm(&self.routine, operands, self.groups, self.eps, results[0].dtype)?])
    }
}
