//! Ops whose data decides how many results they give.

use super::prelude::*;
use crate::onnx::facts;
use crate::ops::gather::Combine;
use crate::weights::Stored;

pub(super) const OPS: Family = &[
    ("NonZero", One(nonzero)),
    ("Compress", One(compress)),
    ("Unique", Many(unique)),
    ("NonMaxSuppression", One(non_max_suppression)),
];

fn nonzero<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    // Old exporters count with it, and the count should stay a number.
    let Some(known) = n.sheet.fact(n.input(0)).tensor() else { return Ok(n.input(0).nonzero().t()) };
    n.table("places", Stored::Ready(facts::compute(&[known], &|_, x| vec![x[0].nonzero().t()])?.remove(0)))
}

/// The first input and the axis to work along. With no axis, the input is flattened.
fn along_axis<'g>(n: &Node<'_, 'g>) -> (Wire<'g>, i64) {
    let x = n.input(0);
    n.optional_int("axis").map_or_else(|| (x.reshape([x.ty().count()]), 0), |axis| (x, axis))
}

fn compress<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let ((x, axis), mask) = (along_axis(n), n.input(1));
    // The mask may be shorter than the axis.
    Ok(x.gather(mask.reshape([mask.ty().count()]).nonzero().squeeze(1), axis))
}

fn unique<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (x, axis) = along_axis(n);
    let others = (0..x.rank() as i64).filter(|&other| other as usize != x.axis(axis));
    let [_, mut first, mut inverse, mut counts] =
        x.transpose(Vec::from_iter([axis].into_iter().chain(others))).unique();
    if n.int("sorted", 1) == 0 {
        let [_, order] = (-first).top_k(first.dim(0), 0);
        inverse =
            order.scatter_along_axis(order, fit::counting(x, order.dim(0)), 0, Combine::Replace).gather(inverse, 0);
        first = first.gather(order, 0);
        counts = counts.gather(order, 0);
    }
    Ok(vec![x.gather(first, axis), first, inverse, counts])
}

fn non_max_suppression<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [batch, _, count] = n.input(1).shape_n();
    let mut boxes = fit::shaped(n.input(0), &[batch, count, 4.into()]);
    if n.flag("center_point_box") {
        let [centre, size] = boxes.split_n(-1);
        boxes = (centre - size / 2.0).concat(centre + size / 2.0, -1);
    }
    let scalar = |index, dtype, default: Scalar| n.optional(index).unwrap_or(n.g.full(dtype, (), default)).reshape(());
    let (overlap, floor) = (scalar(3, DType::F32, 0.into()), scalar(4, DType::F32, f64::NEG_INFINITY.into()));
    Ok(boxes.non_max_suppression(n.input(1), overlap, floor, scalar(2, DType::I64, 0.into())))
}
