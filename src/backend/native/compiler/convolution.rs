//! A convolution with its filters packed, and what follows it as an epilogue.

use std::sync::Arc;

use super::checked::Unchecked;
use super::packer::Packer;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::conv::Filters;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup};
use crate::ops::conv::Conv;
use crate::ops::primitive::Sliding;

pub(super) struct Convolution {
    /// `None` if the filters are an operand.
    packed: Option<Arc<Filters>>,
    axes: Vec<Sliding>,
    groups: usize,
    epilogue: Option<Routine>,
}

pub(super) fn compile(packer: &mut Packer, group: &mut OpGroup<Value>, conv: &Conv) -> Result<Convolution> {
    let op = &group.ops()[0];
    let axes = conv.window(op.signature().operand_types()[1].shape()).slidings()?;
    let epilogue = op.epilogue().map(Routine::of);
    let groups = conv.groups as usize;
    Ok(Convolution { packed: packer.filters(group, &axes, groups)?, axes, groups, epilogue })
}

impl Unchecked for Convolution {
    fn name(&self) -> String {
        let sizes = self.axes.iter().map(|axis| axis.size.to_string()).collect::<Vec<_>>().join("x");
        let kind = self.packed.as_deref().map_or("conv", Filters::name);
        format!("{kind}.{sizes}{}", Routine::suffix(self.epilogue.as_ref()))
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let x = operands.remove(0);
        let filters = match &self.packed {
            Some(packed) => packed.clone(),
            None => {
                Arc::new(Filters::new(cpu, &mut Arena::default(), operands.remove(0), &self.axes, self.groups, false)?)
            }
        };
        Ok(vec![cpu.conv(x, &filters, &self.axes, self.epilogue.as_ref(), operands, results[0].shape)?])
    }

    fn extra_bytes(&self, _: &Invocation) -> f64 {
        self.packed.as_deref().map_or(0, Filters::bytes) as f64
    }
}
