//! Norms over the last axis. The division by the root is recognised first, as a norm with neutral scales; the
//! centring, the weight and the bias then join it one by one.

use super::gathering;
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::norm::{centred, mean_square};
use crate::ops::reduce::keepdims;
use crate::transform::{Match, Rewrite};

/// Stands for any, in a left side that matches its norm whatever the attributes.
const EPS: f64 = 0.25;

pub(super) fn rules() -> Vec<Rewrite> {
    fn variance<'g>(x: Wire<'g>, eps: Wire<'g>) -> Wire<'g> {
        x.var(keepdims(-1), 0) + eps
    }
    let mut rules = vec![
        gathering("rms_norm", 2, |x| x[0] * mean_square(x[0], x[1]).rsqrt(), plain_rms_norm),
        gathering("rms_norm", 2, |x| x[0] / mean_square(x[0], x[1]).sqrt(), plain_rms_norm),
        gathering("layer_norm", 2, |x| centred(x[0]) * variance(x[0], x[1]).rsqrt(), plain_layer_norm),
        gathering("layer_norm", 2, |x| centred(x[0]) / variance(x[0], x[1]).sqrt(), plain_layer_norm),
    ];
    let of_rms_norms = [
        gathering(
            "layer_norm",
            2,
            |x| centred(x[0]).rms_norm(x[1], EPS),
            |found, x| Some(x[0].layer_norm(x[1], filled(x[0], 0), found.attribute("rms_norm", "eps")?.as_f64()?)),
        ),
        gathering(
            "rms_norm weight",
            2,
            |x| x[0].rms_norm(filled(x[0], 1), EPS) * x[1],
            |found, x| Some(found.apply("rms_norm", &[x[0], as_row(x[1], x[0])?])),
        ),
    ];
    rules.extend(of_rms_norms.map(|rule| rule.for_any("rms_norm")));
    let of_layer_norms = [
        gathering(
            "layer_norm weight",
            2,
            |x| x[0].layer_norm(filled(x[0], 1), filled(x[0], 0), EPS) * x[1],
            |found, x| Some(found.apply("layer_norm", &[x[0], as_row(x[1], x[0])?, filled(x[0], 0)])),
        ),
        gathering(
            "layer_norm bias",
            3,
            |x| x[0].layer_norm(x[1], filled(x[0], 0), EPS) + x[2],
            |found, x| Some(found.apply("layer_norm", &[x[0], x[1], as_row(x[2], x[0])?])),
        ),
    ];
    rules.extend(of_layer_norms.map(|rule| rule.for_any("layer_norm")));
    // PyTorch exports a group norm as an instance norm between two reshapes.
    rules.push(gathering("group_norm", 3, reshaped_instance_norm, group_norm).for_any("reshape").for_any("group_norm"));
    rules
}

fn reshaped_instance_norm<'g>(operands: &[Wire<'g>]) -> Wire<'g> {
    let (x, weight) = (operands[0], operands[1]);
    x.reshape((x.dim(0), weight.dim(0), -1)).group_norm(weight, operands[2], weight.dim(0), EPS).reshape(x.shape())
}

fn group_norm<'g>(found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<Wire<'g>> {
    let [split @ Op::Reshape(_), Op::GroupNorm(norm), Op::Reshape(_)] = found.ops() else { return None };
    let (x, groups) = (operands[0], operands[1].dim(0));
    let keeps_shape = x.rank() >= 2 && found.result_type().shape() == x.shape();
    if !keeps_shape || norm.groups != groups || x.then(split.clone(), &[]).dim(0) != x.dim(0) {
        return None;
    }
    let each = x.dim(1).floor_div(groups);
    let repeated = |scale: Wire<'g>| scale.unsqueeze(1).broadcast((groups, each)).reshape([x.dim(1)]);
    (each * groups == x.dim(1))
        .then(|| x.group_norm(repeated(operands[1]), repeated(operands[2]), groups, norm.eps.to_f64()))
}

fn plain_rms_norm<'g>(found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<Wire<'g>> {
    let x = operands[0];
    Some(x.rms_norm(filled(x, 1), found.literal(operands[1])?.to_f64()))
}

fn plain_layer_norm<'g>(found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<Wire<'g>> {
    let x = operands[0];
    Some(x.layer_norm(filled(x, 1), filled(x, 0), found.literal(operands[1])?.to_f64()))
}

/// A row of `x` in which every element is `value`.
fn filled(x: Wire, value: i64) -> Wire {
    x.builder().full(x.dtype(), [x.dim(-1)], value)
}

/// `scale` as a vector, if it has one element for each column of `x`.
fn as_row<'g>(scale: Wire<'g>, x: Wire<'g>) -> Option<Wire<'g>> {
    let width = x.dim(-1);
    let is_row = scale.shape().last() == Some(&width) && scale.ty().count() == width && scale.dtype() == x.dtype();
    is_row.then(|| scale.reshape([width]))
}
