//! Making operands' shapes agree. ONNX lets one size go by several names, so where two dims have to be equal and are
//! not provably so, that they are becomes a condition.

use crate::diagram::Wire;
use crate::error::{error, listed};
use crate::types::{DType, Dim};

/// Of two names for one size, the one to go on with.
pub(super) fn plainer(a: Dim, b: Dim) -> Dim {
    let weight = |size: Dim| (!size.is_polynomial(), size.symbols().len());
    if weight(b) < weight(a) { b } else { a }
}

/// Whether a size is 1, or is 1 unless its tensor is empty, as the length of `x[-1:]` is.
pub(super) fn is_unit(size: Dim) -> bool {
    size == Dim::ONE || !size.is_polynomial() && Dim::ONE.is_at_least(size)
}

/// The size that two broadcast to.
pub(super) fn joint(a: Dim, b: Dim) -> Dim {
    match (a, b) {
        (Dim::ONE, other) | (other, Dim::ONE) => other,
        _ if is_unit(a) => b,
        _ if is_unit(b) => a,
        _ => plainer(a, b),
    }
}

/// The shape that these broadcast to.
pub(super) fn joint_shape(shapes: impl IntoIterator<Item = Vec<Dim>>) -> Vec<Dim> {
    let merge = |a: Vec<Dim>, b: Vec<Dim>| {
        let (mut long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        long.iter_mut().rev().zip(short.iter().rev()).for_each(|(size, &other)| *size = joint(*size, other));
        long
    };
    shapes.into_iter().fold(Vec::new(), merge)
}

/// `x` with this shape, on the condition that its sizes are those.
pub(super) fn shaped<'g>(x: Wire<'g>, shape: &[Dim]) -> Wire<'g> {
    let own = x.shape();
    let differ = |(a, b): (&Dim, &Dim)| a != b && a.constant().and(b.constant()).is_some();
    match own.len() != shape.len() || own.iter().zip(shape).any(differ) {
        true => x.builder().fail(error!(Shape, "has {} where it needs the shape [{}]", x.ty(), listed(shape))),
        false if own == shape => x,
        false => x.assume(shape),
    }
}

/// The shape of `x` with another size along one axis.
pub(super) fn shape_with(x: Wire, axis: i64, size: impl Into<Dim>) -> Vec<Dim> {
    let mut shape = x.shape();
    if let Some(slot) = shape.get_mut(x.axis(axis)) {
        *slot = size.into();
    }
    shape
}

/// As [`shaped`], for one axis.
pub(super) fn sized(x: Wire, axis: i64, size: Dim) -> Wire {
    shaped(x, &shape_with(x, axis, size))
}

/// `x`, ready to broadcast to `shape`.
pub(super) fn stretchable<'g>(x: Wire<'g>, shape: &[Dim]) -> Wire<'g> {
    let mut own = x.shape();
    for (size, &wanted) in own.iter_mut().rev().zip(shape.iter().rev()) {
        if *size != wanted {
            *size = if is_unit(*size) { Dim::ONE } else { wanted };
        }
    }
    shaped(x, &own)
}

/// The wires, ready to broadcast with each other.
pub(super) fn aligned<const N: usize>(wires: [Wire<'_>; N]) -> [Wire<'_>; N] {
    let shape = joint_shape(wires.map(Wire::shape));
    wires.map(|wire| stretchable(wire, &shape))
}

pub(super) fn reshape(x: Wire, shape: Vec<Dim>) -> Wire {
    let (has, wants) = (x.ty().count(), x.ty().with_shape(&shape[..]).count());
    let is_plain = has == wants || shape.contains(&Dim::from(-1)) || has.constant().and(wants.constant()).is_some();
    if is_plain { x.reshape(shape) } else { x.reshape([has]).assume([wants]).reshape(shape) }
}

pub(super) fn concat<'g>(parts: &[Wire<'g>], axis: i64) -> Wire<'g> {
    let mut shape = parts[0].shape();
    for part in parts {
        shape.iter_mut().zip(part.shape()).for_each(|(size, other)| *size = plainer(*size, other));
    }
    let position = parts[0].axis(axis);
    let fitted = |part: &Wire<'g>| {
        let own = |(index, &size): (usize, &Dim)| if index == position { part.dim(axis) } else { size };
        shaped(*part, &shape.iter().enumerate().map(own).collect::<Vec<_>>())
    };
    parts[0].builder().concat(&parts.iter().map(fitted).collect::<Vec<_>>(), axis)
}

pub(super) fn matmul<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    let [a, b] = factors(a, b);
    a.matmul(b)
}

/// Two factors, with the sizes that their product needs to be equal assumed to be.
pub(super) fn factors<'g>(a: Wire<'g>, b: Wire<'g>) -> [Wire<'g>; 2] {
    let b_axis = if b.rank() == 1 { 0 } else { -2 };
    let (a_inner, b_inner) = (a.dim(-1), b.dim(b_axis));
    if a_inner.constant().and(b_inner.constant()).is_some() && a_inner != b_inner {
        return [a, b];
    }
    let inner = plainer(a_inner, b_inner);
    let (a, b) = (sized(a, -1, inner), sized(b, b_axis, inner));
    let split = |x: Wire| x.rank().saturating_sub(2);
    let batch = joint_shape([a, b].map(|x| x.shape()[..split(x)].to_vec()));
    [a, b].map(|x| stretchable(x, &[&batch[..], &x.shape()[split(x)..]].concat()))
}

/// A vector laid along one axis of `x`, so that it broadcasts over the others.
pub(super) fn along<'g>(vector: Wire<'g>, x: Wire<'g>, axis: i64) -> Wire<'g> {
    let trailing = x.rank().saturating_sub(x.axis(axis) + 1);
    vector.reshape([vec![vector.ty().count()], vec![Dim::ONE; trailing]].concat())
}

/// Halves as `f32`, so that an op of several steps rounds once.
pub(super) fn widened(x: Wire) -> Wire {
    x.cast(x.dtype().widened())
}

/// `0, 1, ..` short of `size`.
pub(super) fn counting(beside: Wire, size: Dim) -> Wire {
    beside.builder().arange(DType::I64, 0, size, 1)
}

pub(super) fn product(sizes: &[Dim]) -> Dim {
    sizes.iter().copied().product()
}

/// `x` with the axes from `axis` on as one.
pub(super) fn merged_from(x: Wire, axis: i64) -> Wire {
    let (lead, merged) = split_shape(x, x.axis(axis));
    x.reshape([lead, vec![product(&merged)]].concat())
}

/// The shape of `x` before an axis, and from it on.
pub(super) fn split_shape(x: Wire, axis: usize) -> (Vec<Dim>, Vec<Dim>) {
    let mut lead = x.shape();
    let rest = lead.split_off(axis.min(lead.len()));
    (lead, rest)
}
