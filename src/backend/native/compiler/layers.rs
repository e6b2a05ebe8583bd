//! Ops that have one kernel each.

use super::checked::Unchecked;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::attention::Scoring;
use crate::backend::native::kernels::reduce::LONGEST_RUN;
use crate::backend::native::value::Value;
use crate::diagram::check;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, Signature};
use crate::ops::Op;
use crate::ops::reduce::{Axes, Spread, SpreadFn};
use crate::ops::softmax::SoftmaxFn;
use crate::types::{DType, Dim, Scalar, Type};

#[derive(Clone, Copy)]
pub(super) enum Layer {
    Softmax {
        log: bool,
    },
    Norm {
        centres: bool,
        eps: f32,
    },
    Variance {
        length: usize,
        ddof: usize,
    },
    Rotary,
    Attention(Scoring),
    /// A concat from an input to an output: state that grows from step to step.
    Append {
        axis: usize,
    },
}

impl Layer {
    pub fn of(signature: &Signature) -> Option<Layer> {
        let (op, operands) = (&signature.op, signature.operand_types());
        if let Op::Concat(concat) = op {
            return signature.grows_state.then_some(Layer::Append { axis: concat.axis as usize });
        }
        let is_float =
            |(index, ty): (usize, &Type)| ty.dtype() == DType::F32 || index == 3 && ty.dtype() == DType::Bool;
        let x = operands.first().filter(|_| operands.iter().enumerate().all(is_float))?;
        Some(match op {
            // Along another axis the definition does as well, since its maps and reductions run along rows.
            Op::Softmax(softmax) if check::axis(softmax.axis, x.rank()).ok()? + 1 == x.rank() => {
                Layer::Softmax { log: softmax.kind == SoftmaxFn::Log }
            }
            Op::LayerNorm(norm) => Layer::Norm { centres: true, eps: norm.eps.to_f64() as f32 },
            Op::RmsNorm(norm) => Layer::Norm { centres: false, eps: norm.eps.to_f64() as f32 },
            Op::Spread(spread) => Layer::Variance { length: row_length(spread, x)?, ddof: spread.ddof as usize },
            Op::Rotary(_) => Layer::Rotary,
            Op::Attention(attention) => {
                let narrow = |value: Option<Scalar>| value.map(|value| value.to_f64() as f32);
                Layer::Attention(Scoring {
                    causal: attention.causal,
                    scale: narrow(attention.scale),
                    fill: narrow(attention.fill),
                })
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

impl Unchecked for Layer {
    fn name(&self) -> String {
        let name = match self {
            Layer::Softmax { log: true } => "log_softmax",
            Layer::Softmax { log: false } => "softmax",
            Layer::Norm { centres: true, .. } => "layer_norm",
            Layer::Norm { centres: false, .. } => "rms_norm",
            Layer::Variance { .. } => "var",
            Layer::Rotary => "rotary",
            Layer::Attention(_) => "attention",
            Layer::Append { .. } => "append",
        };
        name.to_owned()
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let shape = results[0].shape;
        Ok(vec![match *self {
            Layer::Softmax { log } => cpu.softmax(operands.remove(0), log)?,
            Layer::Norm { eps, .. } => cpu.normalize(operands, eps)?,
            Layer::Variance { length, ddof } => {
                let rows = cpu.reshape(operands.remove(0), &[shape.iter().product(), length])?;
                cpu.reshape(cpu.variance(rows, length.saturating_sub(ddof) as f32)?, shape)?
            }
            Layer::Rotary => cpu.rotary(operands)?,
            Layer::Attention(scoring) => cpu.attention(operands, scoring, shape)?,
            Layer::Append { axis } => cpu.append(operands, axis, shape)?,
        }])
    }

    fn extra_bytes(&self, invocation: &Invocation) -> f64 {
        let state = invocation.operands[0];
        // State is neither read nor written again.
        if let Layer::Append { .. } = self { -2.0 * state.count() * state.dtype.size() as f64 } else { 0.0 }
    }
}
