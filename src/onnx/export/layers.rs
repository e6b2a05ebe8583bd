//! The derived ops that ONNX has too, and for which runtimes have kernels.

use super::Writer;
use super::file::{Id, float, int, ints, text};
use crate::error::{Result, bail};
use crate::onnx::proto::Attribute;
use crate::ops::Op;
use crate::ops::activation::ActivationFn;
use crate::ops::conv::Conv;
use crate::ops::primitive::Sliding;
use crate::ops::softmax::SoftmaxFn;
use crate::types::{DType, Type};

/// Whether an op is written whole.
pub(super) fn is_layer(op: &Op, operands: &[Type], results: &[Type]) -> bool {
    let are_floats = operands.iter().all(|ty| ty.dtype() == DType::F32);
    match op {
        Op::Gather(_) => operands[1].dtype() == DType::I64,
        Op::Conv(_) | Op::Gelu(_) | Op::Matmul(_) | Op::Softmax(_) => are_floats,
        Op::LayerNorm(_) => {
            are_floats && operands[1..].iter().all(|ty| ty.shape() == &operands[0].shape()[operands[0].rank() - 1..])
        }
        Op::Activation(activation) => {
            are_floats && matches!(activation.kind, ActivationFn::Relu | ActivationFn::Sigmoid)
        }
        Op::ConvTranspose(op) => are_floats && output_padding(&op.conv(), operands, &results[0]).is_some(),
        _ => false,
    }
}

/// How far the result of a transposed convolution reaches beyond its last window, if that is the same for all sizes.
fn output_padding(conv: &Conv, operands: &[Type], result: &Type) -> Option<Vec<usize>> {
    let axes = conv.window(operands[1].shape()).slidings().ok()?;
    let beyond = |(index, axis): (usize, Sliding)| {
        let covered = (operands[0].shape()[index + 2] - 1) * axis.stride + (axis.dilation * (axis.size - 1) + 1);
        usize::try_from((result.shape()[index + 2] + (axis.before + axis.after) - covered).constant()?).ok()
    };
    axes.into_iter().enumerate().map(beyond).collect()
}

pub(super) fn window_attributes(axes: &[Sliding]) -> Vec<Attribute> {
    vec![
        ints("kernel_shape", axes.iter().map(|axis| axis.size)),
        ints("strides", axes.iter().map(|axis| axis.stride)),
        ints("dilations", axes.iter().map(|axis| axis.dilation)),
        ints("pads", axes.iter().map(|axis| axis.before).chain(axes.iter().map(|axis| axis.after))),
    ]
}

fn conv_attributes(conv: &Conv, filters: &Type) -> Result<Vec<Attribute>> {
    let mut attributes = window_attributes(&conv.window(filters.shape()).slidings()?);
    attributes.push(int("group", conv.groups));
    Ok(attributes)
}

impl Writer<'_> {
    pub fn layer(&self, op: &Op, operands: &[Id], given: &[Type], result: &Type) -> Result<Id> {
        let (name, attributes) = match op {
            Op::Gather(gather) => ("Gather", vec![int("axis", gather.axis)]),
            Op::Matmul(_) => ("MatMul", Vec::new()),
            Op::Conv(conv) => ("Conv", conv_attributes(conv, &given[1])?),
            Op::ConvTranspose(op) => {
                let mut attributes = conv_attributes(&op.conv(), &given[1])?;
                attributes.push(ints("output_padding", output_padding(&op.conv(), given, result).unwrap_or_default()));
                ("ConvTranspose", attributes)
            }
            Op::Activation(activation) if activation.kind == ActivationFn::Relu => ("Relu", Vec::new()),
            Op::Activation(activation) if activation.kind == ActivationFn::Sigmoid => ("Sigmoid", Vec::new()),
            Op::Gelu(gelu) => ("Gelu", vec![text("approximate", if gelu.approximate { "tanh" } else { "none" })]),
            Op::Softmax(softmax) if softmax.kind == SoftmaxFn::Log => ("LogSoftmax", vec![int("axis", softmax.axis)]),
            Op::Softmax(softmax) => ("Softmax", vec![int("axis", softmax.axis)]),
            Op::LayerNorm(norm) => ("LayerNormalization", vec![float("epsilon", norm.eps.to_f64())]),
            _ => bail!(Unsupported, "cannot be written as ONNX"),
        };
        Ok(self.with(name, operands, attributes))
    }
}
