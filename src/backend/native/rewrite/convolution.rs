//! A convolution with its filters packed, and its bias and what follows it as an epilogue.

use super::Replacement;
use super::regions::Region;
use super::stored::Packer;
use crate::backend::native::Native;
use crate::backend::native::kernels::conv::Filters;
use crate::backend::native::kernels::formula::{Formula, Function};
use crate::backend::native::memory::Arena;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::interpreter::{Call, Kernel};
use crate::ops::conv::Conv;
use crate::ops::primitive::{MapOp, Sliding};
use crate::types::DType;

/// Takes the input, the filters unless they are packed, the epilogue's operands, and last the bias if there is one.
struct Convolution {
    packed: Option<Filters>,
    axes: Vec<Sliding>,
    groups: usize,
    epilogue: Option<Formula>,
    has_bias: bool,
}

pub(super) fn fuse(packer: &mut Packer, position: usize, conv: &Conv, region: Option<Region>) -> Result<Replacement> {
    let (wiring, groups) = (packer.wiring, conv.groups as usize);
    let (step, cpu) = (wiring.step(position), packer.cpu());
    let (filters, bias) = (step.operands[1], step.operands.get(2));
    let axes = conv.window(wiring.ty(filters).shape()).slidings()?;
    let stored = packer.read(filters)?.filter(|filters| filters.len() > 0);
    let packed =
        stored.map(|filters| Filters::new(cpu, &mut packer.arena, filters, &axes, groups, true)).transpose()?;
    let mut operands = step.operands[..if packed.is_some() { 1 } else { 2 }].to_vec();
    operands.extend(region.iter().flat_map(|region| region.leaves.iter().skip(1)).chain(bias));
    let leaves = region.as_ref().map_or(1, |region| region.leaves.len());
    let mut terms = Vec::from_iter(bias.map(|_| (Function::Map(MapOp::Add), vec![0, leaves])));
    let inputs = leaves + terms.len();
    if let Some(region) = &region {
        terms = region.terms(wiring, terms.len(), terms);
    }
    let epilogue = (!terms.is_empty()).then(|| Formula::new(inputs, &terms));
    let kernel = Box::new(Convolution { packed, axes, groups, epilogue, has_bias: bias.is_some() });
    let (position, result) = region.map_or((position, step.results[0]), |region| (region.position, region.result));
    Ok(Replacement { position, kernel, operands, results: vec![result] })
}

impl Kernel<Native> for Convolution {
    fn name(&self) -> String {
        let sizes = self.axes.iter().map(|axis| axis.size.to_string()).collect::<Vec<_>>().join("x");
        let kind = format!("{}.{sizes}", self.packed.as_ref().map_or("conv", Filters::name));
        self.epilogue.as_ref().map_or(kind.clone(), |formula| format!("{kind}{{{}}}", formula.summary()))
    }

    fn run(&self, native: &Native, mut operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        let (cpu, shape, x) = (&*native.cpu, calls[0].shape, operands.remove(0));
        if shape.contains(&0) {
            results.push(Value::new(DType::F32, shape)?);
            return Ok(());
        }
        let fresh;
        let filters = match &self.packed {
            Some(packed) => packed,
            None => {
                fresh = Filters::new(cpu, &mut Arena::default(), operands.remove(0), &self.axes, self.groups, false)?;
                &fresh
            }
        };
        if let Some(bias) = operands.pop_if(|_| self.has_bias) {
            let along_channels: Sizes = [shape[1]].into_iter().chain(self.axes.iter().map(|_| 1)).collect();
            operands.push(cpu.reshape(bias, &along_channels)?);
        }
        results.push(cpu.conv(x, filters, &self.axes, self.epilogue.as_ref(), operands, shape)?);
        Ok(())
    }

    fn cost(&self, operands: &[Call], results: &[Call]) -> (f64, f64) {
        let depth = self.axes.iter().map(|axis| axis.size).product::<usize>() * operands[0].shape[1] / self.groups;
        (2.0 * depth as f64 * results[0].count(), self.packed.as_ref().map_or(0, Filters::bytes) as f64)
    }
}
