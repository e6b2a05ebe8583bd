//! Ops that have one kernel each.

use super::checked::Unchecked;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::attention::{PAGE, Scoring};
use crate::backend::native::kernels::dropout::Dropping;
use crate::backend::native::value::{Sizes, Value};
use crate::blocks::Format;
use crate::diagram::check;
use crate::error::Result;
use crate::interpreter::Call;
use crate::interpreter::fusion::{Invocation, Signature};
use crate::ops::Op;
use crate::ops::attention::Attention;
use crate::ops::primitive::Sliding;
use crate::ops::reduce::{Axes, SpreadFn};
use crate::ops::softmax::SoftmaxFn;
use crate::ops::window::Pool;
use crate::types::{DType, Scalar, Type};

pub(super) struct Layer {
    name: &'static str,
    work: Work,
}

enum Work {
    Softmax {
        axis: usize,
        log: bool,
    },
    Norm {
        eps: f32,
    },
    NormGradient {
        centres: bool,
        eps: f32,
    },
    Variance {
        axes: Vec<usize>,
        ddof: usize,
    },
    Rotary,
    Dropout(Dropping),
    UnpackBlocks(&'static Format),
    Attention(Scoring),
    AttentionGradient(Scoring),
    WritePages,
    PagedAttention {
        scale: Option<f32>,
        cap: Option<f32>,
        window: Option<usize>,
    },
    RecurrentConv,
    RecurrentAttention,
    FilterGradient {
        axes: Vec<Sliding>,
        groups: usize,
    },
    MeanPool(Vec<Sliding>),
    ExtremeGradient(Vec<Sliding>),
    Resample(Vec<usize>),
    RandomBits,
    SurvivingBoxes,
    /// A concat from an input to an output: state that grows from step to step.
    Append {
        axis: usize,
    },
}

fn narrow(value: Scalar) -> f32 {
    value.to_f64() as f32
}

fn scoring(attention: &Attention) -> Scoring {
    let Attention { causal, scale, fill, dropout } = *attention;
    Scoring { causal, scale: scale.map(narrow), fill: fill.map(narrow), dropping: dropout.map(Dropping::at) }
}

impl Layer {
    pub fn of(signature: &Signature) -> Option<Layer> {
        let (op, operands) = (&signature.op, signature.operand_types());
        if let Op::Concat(concat) = op {
            return signature
                .grows_state
                .then_some(Layer { name: "append", work: Work::Append { axis: concat.axis as usize } });
        }
        let fits = |(index, ty): (usize, &Type)| match (op, index) {
            (Op::Attention(_), 3..) | (Op::AttentionGradient(_), 5..) => {
                matches!(ty.dtype(), DType::F32 | DType::Bool | DType::U64)
            }
            (Op::Resample(_), _) if index % 2 == 1 => ty.shape()[1].constant().is_some_and(|taps| taps > 0),
            (Op::WritePages(_), 0) | (Op::PagedAttention(_), 1) => {
                matches!(ty.dtype(), DType::F32 | DType::F16) && ty.shape()[3] == PAGE.into()
            }
            (Op::WritePages(_) | Op::PagedAttention(_), 1..) | (Op::UnpackBlocks(_), _) => true,
            (Op::RandomBits(_), _) | (Op::Dropout(_), 1) | (Op::SurvivingBoxes(_), 4) => true,
            (Op::RecurrentConv(_) | Op::RecurrentAttention(_), 1..) => true,
            _ => ty.dtype() == DType::F32,
        };
        let x = operands.first().filter(|_| operands.iter().enumerate().all(fits))?;
        let work = match op {
            Op::Softmax(softmax) => {
                Work::Softmax { axis: check::axis(softmax.axis, x.rank()).ok()?, log: softmax.kind == SoftmaxFn::Log }
            }
            Op::LayerNorm(norm) => Work::Norm { eps: narrow(norm.eps) },
            Op::RmsNorm(norm) => Work::Norm { eps: narrow(norm.eps) },
            Op::NormGradient(norm) => Work::NormGradient { centres: norm.centres(), eps: narrow(norm.eps) },
            Op::Spread(spread) if spread.kind == SpreadFn::Var => Work::Variance {
                axes: Axes::new(&spread.axes, false).resolve(x.rank()).ok()?,
                ddof: spread.ddof as usize,
            },
            Op::Rotary(_) => Work::Rotary,
            Op::Dropout(dropout) if operands.len() == 2 => Work::Dropout(Dropping::at(dropout.rate)),
            Op::UnpackBlocks(unpack) => Work::UnpackBlocks(unpack.format),
            Op::WritePages(_) => Work::WritePages,
            Op::PagedAttention(paged) => Work::PagedAttention {
                scale: paged.scale.map(narrow),
                cap: paged.cap.map(narrow),
                window: paged.window.map(|window| window as usize),
            },
            Op::RecurrentConv(_) => Work::RecurrentConv,
            Op::RecurrentAttention(_) => Work::RecurrentAttention,
            Op::Attention(attention) => Work::Attention(scoring(attention)),
            Op::AttentionGradient(gradient) => Work::AttentionGradient(scoring(&gradient.attention())),
            Op::ConvFilterGradient(gradient) => Work::FilterGradient {
                axes: gradient.conv().window(signature.result_types()[0].shape()).slidings().ok()?,
                groups: gradient.groups as usize,
            },
            Op::ReduceWindow(pool) if pool.pool == Pool::Mean && pool.has_equal_counts() => {
                Work::MeanPool(pool.window().slidings().ok()?)
            }
            Op::ExtremeWindowGradient(gradient) => Work::ExtremeGradient(gradient.window().slidings().ok()?),
            Op::Resample(resample) => Work::Resample(check::axes(&resample.axes, x.rank()).ok()?),
            Op::RandomBits(_) => Work::RandomBits,
            Op::SurvivingBoxes(_) => Work::SurvivingBoxes,
            _ => return None,
        };
        Some(Layer { name: if let Work::MeanPool(_) = work { "window.mean" } else { op.name() }, work })
    }
}

impl Unchecked for Layer {
    fn name(&self) -> String {
        self.name.to_owned()
    }

    fn run(&self, cpu: &Cpu, mut operands: Vec<Value>, results: &[Call]) -> Result<Vec<Value>> {
        let shape = results[0].shape;
        let mut next = || operands.remove(0);
        Ok(vec![match self.work {
            Work::Softmax { axis, log } => cpu.softmax_along(next(), axis, log)?,
            Work::Norm { eps } => cpu.normalize(operands, eps)?,
            Work::NormGradient { centres, eps } => cpu.norm_gradient(operands, centres, eps)?,
            Work::Variance { ref axes, ddof } => {
                let x = next();
                let kept: Sizes = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]).collect();
                cpu.reshape(cpu.variance(x, axes, ddof, &kept)?, shape)?
            }
            Work::WritePages => return cpu.write_pages(operands),
            Work::PagedAttention { scale, cap, window } => {
                cpu.paged_attention(operands, [scale, cap], window, shape)?
            }
            Work::RecurrentConv => return cpu.recurrent_conv(operands, results[1].shape),
            Work::RecurrentAttention => return cpu.recurrent_attention(operands, results[1].shape),
            Work::Dropout(dropping) => cpu.dropout(next(), next(), dropping)?,
            Work::Rotary => cpu.rotary(operands)?,
            Work::UnpackBlocks(format) => cpu.unpack_blocks(format, next(), shape)?,
            Work::Attention(scoring) => cpu.attention(operands, scoring, shape)?,
            Work::AttentionGradient(scoring) => return cpu.attention_gradient(operands, scoring),
            Work::FilterGradient { ref axes, groups } => {
                cpu.conv_filter_gradient(next(), next(), axes, groups, shape)?
            }
            Work::MeanPool(ref axes) => cpu.window_mean(next(), axes, shape)?,
            Work::ExtremeGradient(ref axes) => cpu.extreme_gradient([next(), next(), next()], axes)?,
            Work::Resample(ref axes) => cpu.resample(operands, axes, shape)?,
            Work::RandomBits => cpu.random_bits(next(), shape)?,
            Work::SurvivingBoxes => cpu.surviving_boxes(operands, shape)?,
            Work::Append { axis } => cpu.append(operands, axis, shape)?,
        }])
    }

    fn extra_bytes(&self, invocation: &Invocation) -> f64 {
        let bytes = |index: usize| invocation.operands[index].count() * invocation.operands[index].dtype.size() as f64;
        // State is neither read nor written again.
        match self.work {
            Work::Append { .. } => -2.0 * bytes(0),
            Work::WritePages => -2.0 * (bytes(0) + bytes(1)),
            _ => 0.0,
        }
    }
}
