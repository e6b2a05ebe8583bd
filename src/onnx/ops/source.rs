//! Constants, ranges, and tensors made by comparing positions.

use super::prelude::*;
use crate::onnx::proto::Kind;
use crate::ops::arange::Bound;
use crate::tensor::Tensor;
use crate::weights::Stored;

pub(super) const OPS: Family = &[
    ("Constant", One(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Range", One(range)),
    ("EyeLike", One(eye_like)),
    ("Trilu", One(trilu)),
    ("OneHot", One(one_hot)),
];

/// The tensor of the attribute `value`.
fn value<'g>(n: &Node<'_, 'g>) -> Option<Result<Wire<'g>>> {
    let tensor = n.attribute("value", Kind::Tensor)?.tensor.as_ref()?;
    Some(n.frame.import.tensor(n.g, n.outputs.first()?, tensor))
}

fn constant<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    if let Some(wire) = value(n) {
        return wire;
    }
    let forms = [
        ("value_float", Kind::Float),
        ("value_int", Kind::Int),
        ("value_floats", Kind::Floats),
        ("value_ints", Kind::Ints),
    ];
    let found = forms.into_iter().find_map(|(name, kind)| Some((n.attribute(name, kind)?, kind)));
    let Some(((attribute, kind), name)) = found.zip(n.outputs.first()) else {
        bail!(Unsupported, "holds no dense tensor of numbers")
    };
    let tensor = match kind {
        Kind::Float => Tensor::scalar(attribute.float),
        Kind::Int => Tensor::scalar(attribute.int),
        Kind::Floats => Tensor::vector(attribute.floats.clone()),
        _ => Tensor::vector(attribute.ints.clone()),
    };
    n.sheet.params.wire(n.g, name, format!("{attribute:p}"), Stored::Ready(tensor))
}

fn constant_of_shape<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let Some(fill) = value(n).transpose()? else { return Ok(n.g.full(DType::F32, n.sizes(0)?, 0)) };
    let Some(number) = n.sheet.number(fill) else { bail!(Attribute, "needs a `value` of one element") };
    Ok(n.g.full(fill.dtype(), n.sizes(0)?, number))
}

fn range<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    // `arange` counts at least as precisely as any setting asks.
    n.ignore(&["stash_type"]);
    if (0..3).any(|index| n.is_computed(index)) {
        return Ok(n.input(0).arange_to(n.input(1), n.input(2)));
    }
    let bound = |index| match n.sheet.number(n.input(index)) {
        Some(number) => Ok(Bound::from(number)),
        None => n.sizes(index).and_then(only).map(Bound::from),
    };
    let (start, stop, step) = (bound(0), bound(1), n.numbers(2));
    Ok(n.g.arange(n.input(0).dtype(), start?, stop?, only(step?)?))
}

/// Each element's column less its row, over the last two axes.
fn diagonals(x: Wire) -> Wire {
    fit::counting(x, x.dim(-1)) - fit::counting(x, x.dim(-2)).unsqueeze(1)
}

fn eye_like<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    Ok(fit::shaped(diagonals(x), &x.shape()).eq(n.int("k", 0)).cast(n.dtype("dtype")?.unwrap_or(x.dtype())))
}

fn trilu<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0);
    let k = n.optional(1).map_or_else(|| n.g.dim(0), |k| k.reshape(()));
    let kept = if n.int("upper", 1) != 0 { diagonals(x).ge(k) } else { diagonals(x).le(k) };
    Ok(kept.select(x, false))
}

fn one_hot<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (axis, values) = (n.int("axis", -1), n.input(2));
    let depth = match n.sheet.number(n.input(1)) {
        Some(depth) => Dim::from(depth.to_f64() as i64),
        None => only(n.sizes(1)?)?,
    };
    let indices = n.input(0).cast(DType::I64).unsqueeze(axis);
    let indices = if n.opset() >= 11 { indices.lt(0).select(indices + n.g.dim(depth), indices) } else { indices };
    Ok(indices.eq(fit::along(fit::counting(indices, depth), indices, axis)).select(values.index(1), values.index(0)))
}
