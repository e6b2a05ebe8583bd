//! A convolution or its transpose with the filters packed, and what follows it as an epilogue.

use std::sync::Arc;

use super::checked::Unchecked;
use super::packer::Packer;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::conv::{Filters, Input, Phases, Reuse, Target};
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::memory::Arena;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, OpGroup, Signature};
use crate::ops::Op;
use crate::ops::conv::Conv;
use crate::ops::primitive::Sliding;
use crate::types::{DType, Dim};

/// A transposed convolution is a plain one for each place within its strides, so those have to be few.
const MOST_PHASES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Floats,
    Bytes,
    Transposed,
}

/// All that the packing of filters depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Geometry {
    kind: Kind,
    axes: Vec<Sliding>,
    groups: usize,
}

pub(super) enum Packed {
    Plain(Filters),
    Transposed(Phases),
}

impl Geometry {
    /// `None` for an op that is better left to its definition.
    pub fn of(signature: &Signature) -> Option<Geometry> {
        let operands = signature.operand_types();
        // With a bias it is defined as one without and a sum, which becomes its epilogue.
        let are_floats = operands.len() == 2 && operands.iter().all(|ty| ty.dtype() == DType::F32);
        let (kind, conv): (Kind, Conv) = match &signature.op {
            Op::Conv(conv) if are_floats => (Kind::Floats, conv.clone()),
            Op::ConvTranspose(op) if are_floats => (Kind::Transposed, op.conv()),
            Op::IntegerConv(op) => (Kind::Bytes, op.conv()),
            _ => return None,
        };
        let filters = operands[1].shape();
        let axes = conv.window(filters).slidings().ok()?;
        let is_depthwise = conv.groups > 1 && filters[1] == Dim::ONE;
        let suits = match kind {
            Kind::Floats => true,
            Kind::Bytes => !is_depthwise,
            Kind::Transposed => {
                axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.stride)) <= MOST_PHASES
            }
        };
        suits.then_some(Geometry { kind, axes, groups: conv.groups as usize })
    }

    pub fn pack(&self, cpu: &Cpu, arena: &mut Arena, filters: Value, reuse: Reuse) -> Result<Packed> {
        match self.kind {
            Kind::Transposed => {
                Phases::new(cpu, arena, filters, &self.axes, self.groups, reuse).map(Packed::Transposed)
            }
            _ => Filters::new(cpu, arena, filters, &self.axes, self.groups, reuse).map(Packed::Plain),
        }
    }
}

pub(super) struct Convolution {
    geometry: Geometry,
    /// `None` if the filters are an operand.
    packed: Option<Arc<Packed>>,
    has_rounded_input: bool,
    epilogue: Option<Routine>,
}

pub(super) fn compile(packer: &mut Packer, group: &mut OpGroup<Value>, geometry: Geometry) -> Result<Convolution> {
    let op = &group.ops()[0];
    let (has_rounded_input, epilogue) = (op.signature().has_rounded_input, op.epilogue().map(Routine::of));
    Ok(Convolution { packed: packer.filters(group, &geometry)?, geometry, has_rounded_input, epilogue })
}

impl Unchecked for Convolution {
    fn name(&self) -> String {
        let sizes = self.geometry.axes.iter().map(|axis| axis.size.to_string()).collect::<Vec<_>>().join("x");
        let kind = match (self.packed.as_deref(), self.geometry.kind) {
            (Some(Packed::Plain(filters)), _) => filters.name(),
            (_, Kind::Transposed) => "conv.transposed",
            (_, Kind::Bytes) => "conv.integer",
            (_, Kind::Floats) => "conv",
        };
        format!("{kind}.{sizes}{}", Routine::suffix(self.epilogue.as_ref()))
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let (Call { dtype, shape }, Geometry { kind, axes, .. }) = (results[0], &self.geometry);
        let x = operands.remove(0);
        let packed = match &self.packed {
            Some(packed) => packed.clone(),
            None => {
                let reuse = Reuse::for_places(shape[0] * shape[2..].iter().product::<usize>());
                Arc::new(self.geometry.pack(cpu, &mut Arena::default(), operands.remove(0), reuse)?)
            }
        };
        let zeros: Vec<Value> = operands.drain(..if *kind == Kind::Bytes { 2 } else { 0 }).collect();
        let input = match &zeros[..] {
            [zero, filter_zeros] => Input::Bytes([zero, filter_zeros]),
            _ if self.has_rounded_input => Input::Rounded,
            _ => Input::Floats,
        };
        let target = Target::new(dtype, shape, self.epilogue.as_ref(), operands)?;
        Ok(vec![match &*packed {
            Packed::Plain(filters) => cpu.conv(x, input, filters, axes, target)?,
            Packed::Transposed(phases) => cpu.conv_transpose(x, phases, axes, target)?,
        }])
    }

    fn extra_bytes(&self, _: &Invocation) -> f64 {
        let bytes = match self.packed.as_deref() {
            Some(Packed::Plain(filters)) => filters.bytes(),
            Some(Packed::Transposed(phases)) => phases.bytes(),
            None => 0,
        };
        bytes as f64
    }
}
