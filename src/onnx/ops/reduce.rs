//! Reductions, running sums and orderings.

use super::elementwise::divide;
use super::prelude::*;
use crate::onnx::bodies;
use crate::ops::primitive::Nan;
use crate::ops::reduce::Axes;

pub(super) const OPS: Family = &[
    ("ReduceSum", Float(|n, x| Ok(x.sum(axes(n)?)))),
    ("ReduceProd", Float(|n, x| Ok(x.prod(axes(n)?)))),
    ("ReduceMean", Float(|n, x| Ok(mean(x, axes(n)?)))),
    ("ReduceL1", Float(|n, x| Ok(x.abs().sum(axes(n)?)))),
    ("ReduceL2", Float(|n, x| Ok(real(x).norm(axes(n)?)))),
    ("ReduceSumSquare", Float(|n, x| Ok((x * x).sum(axes(n)?)))),
    ("ReduceLogSum", Float(|n, x| Ok(real(x).sum(axes(n)?).log()))),
    ("ReduceLogSumExp", Float(|n, x| log_sum_exp(real(x), axes(n)?))),
    ("ReduceMax", One(|n| extreme(n.input(0), axes(n)?, true))),
    ("ReduceMin", One(|n| extreme(n.input(0), axes(n)?, false))),
    ("ArgMax", One(|n| Ok(arg_extreme(n, |x, axis| x.argmax_with(axis, Nan::First))))),
    ("ArgMin", One(|n| Ok(arg_extreme(n, |x, axis| x.argmin_with(axis, Nan::First))))),
    ("CumSum", One(|n| running(n, 0, |x, axis| x.cumsum(axis)))),
    ("CumProd", One(|n| running(n, 1, |x, axis| x.cumprod(axis)))),
    ("LogCumSumExp", Float(log_cumsum_exp)),
    ("TopK", Many(top_k)),
];

fn axes(n: &Node) -> Result<Axes> {
    let given = n.list("axes", 1)?.unwrap_or_default();
    let none_means_none = n.flag("noop_with_empty_axes");
    Ok(Axes { axes: (none_means_none || !given.is_empty()).then_some(given), keepdims: n.int("keepdims", 1) != 0 })
}

/// Integers as `f64`, which holds more of them than `f32` does.
fn real(x: Wire) -> Wire {
    if x.dtype().is_integer() { x.cast(DType::F64) } else { x }
}

fn mean(x: Wire, axes: Axes) -> Wire {
    if !x.dtype().is_integer() {
        return x.mean(axes);
    }
    divide(x.cast(DType::I64).sum(axes.clone()), x.builder().dim(axes.count(x)))
}

/// The least and the greatest value of a dtype.
pub(super) fn range_of(dtype: DType) -> [Scalar; 2] {
    let reals = [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::from);
    dtype.integer_range().map_or(reals, |(least, greatest)| [least, greatest].map(Scalar::Int))
}

fn extreme(x: Wire, axes: Axes, largest: bool) -> Result<Wire> {
    if axes.count(x) == Dim::ZERO {
        let identity = range_of(x.dtype())[usize::from(!largest)];
        return Ok(x.builder().full(x.dtype(), axes.reduced(&x.ty(), x.dtype())?.shape(), identity));
    }
    Ok(if largest { x.max(axes) } else { x.min(axes) })
}

fn log_sum_exp(x: Wire, axes: Axes) -> Result<Wire> {
    let peak = extreme(x, keepdims(axes.clone()), true)?;
    let shift = peak.abs().eq(f64::INFINITY).select(0, peak);
    let logarithm = (x - shift).exp().sum(axes).log();
    Ok(logarithm + shift.reshape(logarithm.shape()))
}

fn arg_extreme<'g>(n: &Node<'_, 'g>, first: fn(Wire<'g>, Axes) -> Wire<'g>) -> Wire<'g> {
    let (x, axis) = (n.input(0), n.int("axis", 0));
    let axes = Axes { axes: Some(vec![axis]), keepdims: n.int("keepdims", 1) != 0 };
    match n.flag("select_last_index") {
        true => n.g.dim(x.dim(axis) - 1) - first(x.slice(axis, step(.., -1)), axes),
        false => first(x, axes),
    }
}

/// Running totals, which start from `identity`.
fn running<'g>(n: &Node<'_, 'g>, identity: i64, totals: fn(Wire<'g>, i64) -> Wire<'g>) -> Result<Wire<'g>> {
    let axis = only(n.integers(1)?)?;
    let direction = if n.flag("reverse") { -1 } else { 1 };
    let mut x = n.input(0).slice(axis, step(.., direction));
    if n.flag("exclusive") {
        x = n.g.full(x.dtype(), fit::shape_with(x, axis, 1), identity).concat(x, axis).narrow(axis, 0, x.dim(axis));
    }
    Ok(totals(x, axis).slice(axis, step(.., direction)))
}

fn log_cumsum_exp<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let axis = n.int("axis", 0);
    let x = x.swap_axes(0, axis);
    let nothing = n.g.full(x.dtype(), fit::split_shape(x, 1).1, f64::NEG_INFINITY);
    let results = bodies::scan(n.sheet, "add", [&[nothing], &[x], &[]], &|sheet, inputs, _| {
        let both = sheet.g.concat(&[inputs[0].unsqueeze(0), inputs[1].unsqueeze(0)], 0);
        Ok(vec![log_sum_exp(both, 0.into())?; 2])
    })?;
    Ok(results[1].swap_axes(0, axis))
}

fn top_k<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    // A sorted result is right for either setting.
    n.ignore(&["sorted"]);
    let (x, axis) = (n.input(0), n.int("axis", -1));
    let k = n.optional_int("k").map_or_else(|| only(n.sizes(1)?), |k| Ok(k.into()))?;
    if n.int("largest", 1) != 0 {
        return Ok(x.top_k(k, axis).into());
    }
    // Negation would overflow at an integer's limits.
    let [_, order] = (if x.dtype().is_integer() { !x } else { -x }).top_k(k, axis);
    Ok(vec![x.take_along_axis(order, axis), order])
}
