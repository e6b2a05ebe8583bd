//! Ops that have one kernel each.

use super::{Replacement, Wiring};
use crate::backend::native::Native;
use crate::backend::native::kernels::reduce::LONGEST_RUN;
use crate::backend::native::value::Value;
use crate::diagram::check;
use crate::error::Result;
use crate::interpreter::{Call, Kernel};
use crate::ops::Op;
use crate::ops::primitive::Primitive;
use crate::ops::reduce::{Axes, Spread, SpreadFn};
use crate::ops::softmax::SoftmaxFn;
use crate::types::{DType, Dim, Type};

#[derive(Clone, Copy)]
enum Layer {
    Softmax {
        log: bool,
    },
    Norm {
        eps: f32,
    },
    Variance {
        length: usize,
        ddof: usize,
    },
    Rotary,
    Attention {
        causal: bool,
        scale: Option<f32>,
    },
    /// A concat from an input to an output: state that grows from step to step.
    Append {
        axis: usize,
    },
}

impl Layer {
    fn of(op: &Op, operands: &[Type]) -> Option<Layer> {
        let is_float =
            |(index, ty): (usize, &Type)| ty.dtype() == DType::F32 || index == 3 && ty.dtype() == DType::Bool;
        let x = operands.first().filter(|_| operands.iter().enumerate().all(is_float))?;
        Some(match op {
            // Along another axis the definition does as well, since its maps and reductions run along rows.
            Op::Softmax(softmax) if check::axis(softmax.axis, x.rank()).ok()? + 1 == x.rank() => {
                Layer::Softmax { log: softmax.kind == SoftmaxFn::Log }
            }
            Op::LayerNorm(norm) => Layer::Norm { eps: norm.eps.to_f64() as f32 },
            Op::RmsNorm(norm) => Layer::Norm { eps: norm.eps.to_f64() as f32 },
            Op::Spread(spread) => Layer::Variance { length: row_length(spread, x)?, ddof: spread.ddof as usize },
            Op::Rotary(_) => Layer::Rotary,
            Op::Attention(attention) => {
                Layer::Attention { causal: attention.causal, scale: attention.scale.map(|scale| scale.to_f64() as f32) }
            }
            _ => return None,
        })
    }
}

/// The length of a variance's rows, if it is over the last axes and one fits a cache.
fn row_length(spread: &Spread, x: &Type) -> Option<usize> {
    let axes = Axes::new(&spread.axes, false).resolve(x.rank()).ok()?;
    let length = x.shape()[*axes.first()?..].iter().copied().product::<Dim>().constant()? as usize;
    (spread.kind == SpreadFn::Var && axes[0] + axes.len() == x.rank() && (1..=LONGEST_RUN).contains(&length))
        .then_some(length)
}

pub(super) fn has_kernel(op: &Op, operands: &[Type]) -> bool {
    Layer::of(op, operands).is_some()
}

pub(super) fn fuse(wiring: &Wiring, position: usize, op: &Op) -> Option<Replacement> {
    let step = wiring.step(position);
    let layer = match step.primitive() {
        Some(&Primitive::Concat { axis }) => {
            let (state, grown) = (step.operands[0], step.results[0]);
            let varies = wiring.ty(state).shape()[axis].constant().is_none();
            (varies && wiring.producers[state].is_none() && wiring.readers[grown].contains(&Wiring::OUTSIDE))
                .then_some(Layer::Append { axis })?
        }
        Some(_) => return None,
        None => Layer::of(op, &step.operands.iter().map(|&wire| wiring.ty(wire).clone()).collect::<Vec<_>>())?,
    };
    let (kernel, operands, results) = (Box::new(Named(op.name(), layer)), step.operands.clone(), step.results.clone());
    Some(Replacement { position, kernel, operands, results })
}

struct Named(&'static str, Layer);

impl Kernel<Native> for Named {
    fn name(&self) -> String {
        if let Layer::Append { .. } = self.1 { "append" } else { self.0 }.to_owned()
    }

    fn run(&self, native: &Native, mut operands: Vec<Value>, calls: &[Call], results: &mut Vec<Value>) -> Result<()> {
        let (cpu, shape) = (&*native.cpu, calls[0].shape);
        results.push(match self.1 {
            _ if shape.contains(&0) => Value::new(calls[0].dtype, shape)?,
            Layer::Softmax { log } => cpu.softmax(operands.remove(0), log)?,
            Layer::Norm { eps } => cpu.normalize(operands, eps)?,
            Layer::Variance { length, ddof } => {
                let rows = cpu.reshape(operands.remove(0), &[shape.iter().product(), length])?;
                cpu.reshape(cpu.variance(rows, length.saturating_sub(ddof) as f32)?, shape)?
            }
            Layer::Rotary => cpu.rotary(operands)?,
            Layer::Attention { causal, scale } => {
                let scale = scale.unwrap_or(1.0 / (operands[0].width().max(1) as f32).sqrt());
                cpu.attention(operands, causal, scale, shape)?
            }
            Layer::Append { axis } => cpu.append(operands, axis, shape)?,
        });
        Ok(())
    }

    fn cost(&self, operands: &[Call], results: &[Call]) -> (f64, f64) {
        let (read, written) = (operands[0].count(), results[0].count());
        match self.1 {
            Layer::Attention { causal, .. } => {
                let (queries, keys) = (operands[0].shape[2] as f64, operands[1].shape[2] as f64);
                (2.0 * (read + written) * if causal { (keys - (queries - 1.0) / 2.0).max(0.0) } else { keys }, 0.0)
            }
            // The state is neither read nor written again.
            Layer::Append { .. } => (0.0, -2.0 * read * operands[0].dtype.size() as f64),
            _ => (4.0 * read, 0.0),
        }
    }
}
