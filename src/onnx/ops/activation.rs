//! Activations and softmaxes.

use super::prelude::*;
use crate::ops::primitive::Nan;

pub(super) const OPS: Family = &[
    ("Relu", Map(|x| x.relu())),
    ("Sigmoid", Map(|x| x.sigmoid())),
    ("LeakyRelu", Float(|n, x| Ok(leaky_relu(x, n.float("alpha", 0.01))))),
    ("PRelu", Float(|n, x| Ok(x.gt(0).select(x, x * fit::stretchable(n.input(1), &x.shape()))))),
    ("ThresholdedRelu", Float(|n, x| Ok(thresholded_relu(x, n.float("alpha", 1.0))))),
    ("Elu", Float(|n, x| Ok(elu(x, n.float("alpha", 1.0))))),
    ("Selu", Float(|n, x| Ok(elu(x, n.float("alpha", 1.673_263_2)) * n.float("gamma", 1.050_701)))),
    ("Celu", Float(|n, x| Ok(celu(x, n.float("alpha", 1.0))))),
    ("HardSigmoid", Float(|n, x| Ok(hard_sigmoid(x, n.float("alpha", 0.2), n.float("beta", 0.5))))),
    ("HardSwish", Float(|_, x| Ok(x * hard_sigmoid(x, 1.0 / 6.0, 0.5)))),
    ("Softplus", Float(|_, x| Ok(softplus(x)))),
    ("Softsign", Float(|_, x| Ok(softsign(x)))),
    ("Mish", Float(|_, x| Ok(x * softplus(x).tanh()))),
    ("Shrink", Float(|n, x| Ok(shrink(x, n.float("lambd", 0.5), n.float("bias", 0.0))))),
    ("Swish", Float(|n, x| Ok(swish(n, x)))),
    ("SwiGLU", Float(|n, x| Ok(swish(n, x) * fit::shaped(n.input(1), &x.shape())))),
    ("Gelu", Float(gelu)),
    ("GeGLU", Float(|n, x| Ok(gelu(n, x)? * fit::shaped(n.input(1), &x.shape())))),
    ("Softmax", One(|n| Ok(along_axis(n, |x, axis| x.softmax(axis))))),
    ("LogSoftmax", One(|n| Ok(along_axis(n, |x, axis| x.log_softmax(axis))))),
    ("Hardmax", One(|n| Ok(along_axis(n, hardmax)))),
];

pub(super) fn leaky_relu(x: Wire, alpha: f64) -> Wire {
    x.gt(0).select(x, x * alpha)
}

pub(super) fn thresholded_relu(x: Wire, alpha: f64) -> Wire {
    x.gt(alpha).select(x, 0)
}

pub(super) fn elu(x: Wire, alpha: f64) -> Wire {
    bent_below_zero(x, |x| x.expm1() * alpha)
}

fn celu(x: Wire, alpha: f64) -> Wire {
    bent_below_zero(x, |x| (x / alpha).expm1() * alpha)
}

/// The curve never sees a positive input, where it could overflow and make the slope `0 * inf`.
fn bent_below_zero<'g>(x: Wire<'g>, curve: impl Fn(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    let is_straight = x.gt(0);
    is_straight.select(x, curve(is_straight.select(0, x)))
}

pub(super) fn hard_sigmoid(x: Wire, alpha: f64, beta: f64) -> Wire {
    (x * alpha + beta).maximum(0).minimum(1)
}

pub(super) fn softplus(x: Wire) -> Wire {
    // One test picks the side for both terms. With `relu` and `abs`, both would be flat at zero.
    let is_positive = x.gt(0);
    is_positive.select(x, 0) + is_positive.select(-x, x).exp().log1p()
}

pub(super) fn softsign(x: Wire) -> Wire {
    x / (1.0 + x.abs())
}

fn shrink(x: Wire, lambda: f64, bias: f64) -> Wire {
    x.lt(-lambda).select(x + bias, x.gt(lambda).select(x - bias, 0))
}

fn swish<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Wire<'g> {
    let alpha = n.float("alpha", 1.0);
    if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() }
}

fn gelu<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    Ok(if n.word("approximate", &["none", "tanh"])? == "tanh" { x.gelu_tanh() } else { x.gelu() })
}

fn hardmax(x: Wire, axis: i64) -> Wire {
    x.argmax_with(keepdims(axis), Nan::First).eq(fit::along(fit::counting(x, x.dim(axis)), x, axis)).cast(x.dtype())
}

/// Before opset 13, the axes from `axis` on count as one.
fn along_axis<'g>(n: &Node<'_, 'g>, op: fn(Wire<'g>, i64) -> Wire<'g>) -> Wire<'g> {
    let x = n.input(0);
    if n.opset() >= 13 {
        return op(x, n.int("axis", -1));
    }
    op(fit::merged_from(x, n.int("axis", 1)), -1).reshape(x.shape())
}
