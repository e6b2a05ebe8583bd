//! The native backend's kernels for whole ops and regions. Which work goes into one is the interpreter's to find.

mod checked;
mod convolution;
mod group_norm;
mod integer;
mod layers;
mod linear;
mod lookup;
mod maps;
mod packer;
mod routed;

use std::sync::Arc;

use self::checked::{Checked, Unchecked};
use self::convolution::Geometry;
use self::layers::Layer;
use self::packer::Packer;
use super::kernels::Cpu;
use super::kernels::matmul::blocks;
use super::value::Value;
use crate::error::{Result, bail, ensure};
use crate::interpreter::fusion::{Claim, Compiler, Function, Kernel, OpGroup, Region, Signature, WholeOp};
use crate::ops::Op;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

pub(super) struct NativeCompiler {
    cpu: Arc<Cpu>,
    packer: Packer,
}

impl NativeCompiler {
    pub fn new(cpu: Arc<Cpu>) -> NativeCompiler {
        NativeCompiler { packer: Packer::new(cpu.clone()), cpu }
    }

    /// Another compiler may have claimed more than this one does, and passed the group on.
    fn has_claimed(&self, ops: &[WholeOp]) -> bool {
        ops.iter().all(|op| {
            let needed = if op.epilogue().is_some() { Claim::Epilogue } else { Claim::Op };
            self.claim(op.signature()) >= if ops.len() > 1 { Claim::Siblings } else { needed }
        })
    }
}

impl Compiler<Value> for NativeCompiler {
    fn claim(&self, signature: &Signature) -> Claim {
        let operands = signature.operand_types();
        let are_floats = operands.iter().all(|ty| ty.dtype() == DType::F32);
        match &signature.op {
            Op::Matmul(_) if are_floats && operands[1].rank() == 2 => Claim::Siblings,
            Op::QuantizedMatmul(_) if linear::takes_blocks(&operands[1], &operands[2]) => Claim::Siblings,
            Op::BlockMatmul(product) if blocks::takes(product.format) => Claim::Siblings,
            Op::RoutedMatmul(product)
                if operands[0].dtype() == DType::F32 && product.format.is_none_or(blocks::takes) =>
            {
                Claim::Op
            }
            Op::IntegerMatmul(_) => Claim::Epilogue,
            Op::GroupNorm(norm) if are_floats && norm.groups.constant().is_some() => Claim::Epilogue,
            _ if Geometry::of(signature).is_some() => Claim::Epilogue,
            Op::Gather(gather) if lookup::is_lookup(gather, operands) => Claim::Op,
            _ if Layer::of(signature).is_some() => Claim::Op,
            _ => Claim::Nothing,
        }
    }

    fn computes(&self, _: Function) -> bool {
        true
    }

    fn reduces(&self, op: ReduceOp) -> bool {
        matches!(op, ReduceOp::Sum | ReduceOp::Max | ReduceOp::Min)
    }

    fn compile_ops(&mut self, group: &mut OpGroup<Value>) -> Result<Box<dyn Kernel<Value>>> {
        let signature = group.ops()[0].signature().clone();
        let name = signature.name();
        ensure!(self.has_claimed(group.ops()), Backend, "the native backend has not claimed this `{name}`");
        ensure!(group.is_untouched(), Backend, "the native backend is given a `{name}` with an operand taken away");
        let kernel: Box<dyn Unchecked> = match (&signature.op, Geometry::of(&signature), Layer::of(&signature)) {
            (Op::Matmul(_) | Op::QuantizedMatmul(_) | Op::BlockMatmul(_), ..) => {
                Box::new(linear::compile(&mut self.packer, group)?)
            }
            (Op::RoutedMatmul(product), ..) => Box::new(routed::compile(&mut self.packer, group, product.format)?),
            (Op::IntegerMatmul(_), ..) => Box::new(integer::compile(&mut self.packer, group)?),
            (Op::GroupNorm(norm), ..) => Box::new(group_norm::compile(norm, &group.ops()[0])),
            (Op::Gather(_), ..) => Box::new(lookup::compile(&mut self.packer, group)?),
            (_, Some(geometry), _) => Box::new(convolution::compile(&mut self.packer, group, geometry)?),
            (.., Some(layer)) => Box::new(layer),
            _ => bail!(Backend, "the native backend has no kernel for `{name}`"),
        };
        Ok(Box::new(Checked::new(kernel, self.cpu.clone(), group.ticket)))
    }

    fn compile_region(&mut self, region: &Region) -> Result<Box<dyn Kernel<Value>>> {
        let is_claimed = region.reduction().is_none_or(|reduction| self.reduces(reduction.op));
        ensure!(is_claimed, Backend, "the native backend has not claimed this region's reduction");
        Ok(Box::new(Checked::new(maps::compile(region), self.cpu.clone(), region.ticket)))
    }
}
