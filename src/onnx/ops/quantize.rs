//! Linear quantization, and products of quantized tensors.

use std::sync::Arc;

use super::conv::conv;
use super::prelude::*;
use crate::onnx::facts::{self, Fact};
use crate::ops::Op;
use crate::weights::Stored;

pub(super) const OPS: Family = &[
    ("QuantizeLinear", One(quantize)),
    ("DequantizeLinear", One(dequantize)),
    ("DynamicQuantizeLinear", Many(dynamic_quantize)),
    ("MatMulInteger", One(|n| integer_matmul(n, [0, 2], [1, 3]))),
    ("QLinearMatMul", One(linear_matmul)),
    ("ConvInteger", One(|n| Ok(integer_conv(n, [0, 2], [1, 3], None)?.cast(DType::I32)))),
    ("QLinearConv", One(linear_conv)),
];

/// An `f32` holds every integer up to this.
const EXACT_IN_F32: i64 = 1 << 24;
/// A product is cut into no more pieces than this, so that a stated size cannot ask for any number of boxes.
const MOST_PIECES: i64 = 256;

/// A scale or a zero point, ready to broadcast to `x`: one in all, one for each position of an axis, or for each block.
fn spread<'g>(n: &Node<'_, 'g>, values: Wire<'g>, x: Wire<'g>) -> Wire<'g> {
    let (axis, block) = (n.int("axis", 1), n.int("block_size", 0));
    let values = match block {
        _ if values.ty().count() == Dim::ONE => values.reshape(()),
        0 => fit::along(values, x, axis),
        _ => values.gather(fit::counting(x, x.dim(axis)).floor_div(block), axis),
    };
    fit::stretchable(values, &x.shape())
}

/// Casts saturate, so this needs no clamp.
fn rounded<'g>(x: Wire<'g>, zero: Wire<'g>) -> Wire<'g> {
    (widened(x).round() + zero.cast(x.dtype().widened())).cast(zero.dtype())
}

fn quantize<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    n.ignore(&["saturate"]);
    let x = n.input(0);
    let scale = n.input(1);
    let dtype = n.dtype("output_dtype")?.unwrap_or(DType::U8);
    let zero = n.optional(2).map_or_else(|| n.g.full(dtype, (), 0), |zero| spread(n, zero, x));
    let precision = n.dtype("precision")?.unwrap_or(x.dtype().promote(scale.dtype()));
    Ok(rounded(x.cast(precision) / spread(n, scale, x).cast(precision), zero))
}

fn dequantize<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, scale) = (n.input(0), n.input(1));
    let centred =
        n.optional(2).map_or(x.cast(DType::F32), |zero| x.cast(DType::F32) - spread(n, zero, x).cast(DType::F32));
    Ok((centred * spread(n, scale, x)).cast(n.dtype("output_dtype")?.unwrap_or(scale.dtype())))
}

fn dynamic_quantize<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let x = n.input(0);
    let (least, most) = (x.min(..).minimum(0), x.max(..).maximum(0));
    let scale = most.eq(least).select(1, (most - least) / 255.0);
    let zero = (-least / scale).round().cast(DType::U8);
    Ok(vec![rounded(x / scale, zero), scale, zero])
}

/// Bytes less their zero point, as `f32`, with the largest magnitude that they can have. A vector of zero points
/// lies along `axis`.
fn centred<'g>(n: &Node<'_, 'g>, [bytes, zero]: [usize; 2], axis: i64) -> Result<(Wire<'g>, i64)> {
    let x = n.input(bytes);
    let zero = n.optional(zero).unwrap_or_else(|| n.g.full(n.input(bytes).dtype(), (), 0));
    let is_bytes = matches!(x.dtype(), DType::U8 | DType::I8) && zero.dtype() == x.dtype();
    ensure!(is_bytes, DType, "takes u8 or i8 with a zero point of the same, not {} and {}", x.dtype(), zero.dtype());
    let zero = fit::stretchable(per_slice(zero, x, axis), &x.shape());
    let Fact::Fixed(zeros) = n.sheet.fact(zero) else { return Ok((x.cast(DType::F32) - zero.cast(DType::F32), 255)) };
    let least = if x.dtype() == DType::I8 { -128 } else { 0 };
    let offsets = zeros.scalars().map(|zero| zero.to_f64() as i64 - least);
    let reach = offsets.map(|offset| offset.max(255 - offset)).max().unwrap_or(255);
    let Some(Op::Param(param)) = n.sheet.producer(x).map(|producer| producer.op) else {
        return Ok((x.cast(DType::F32) - zero.cast(DType::F32), reach));
    };
    // Preparing never widens weights, so they are stored centred: `bf16` holds them exactly, and feeds an `f32` param.
    let stored = n.sheet.params.stored(&param.name)?;
    let identity = format!("{} less {:?}", param.name, (zeros.shape(), zeros.as_bytes()));
    let load = move || {
        let operands = [stored.get()?, zeros.clone()];
        Ok(facts::compute(&operands, &|_, x| vec![x[0].cast(DType::BF16) - x[1].cast(DType::BF16)])?.remove(0))
    };
    let tensor = Stored::Lazy(param.ty.with_dtype(DType::BF16), Arc::new(load));
    let name = n.sheet.params.store(&format!("{}.centred", param.name), identity, tensor);
    Ok((n.g.param(&name, x.shape()), reach))
}

/// One value in all, a vector along an axis of `x`, or a tensor that broadcasts as it is.
fn per_slice<'g>(values: Wire<'g>, x: Wire<'g>, axis: i64) -> Wire<'g> {
    match values.rank() {
        1 if values.dim(0) == Dim::ONE => values.reshape(()),
        1 => fit::along(values, x, axis),
        _ => values,
    }
}

/// The exact `i32` product, from `f32` products that are each too short to round.
fn integer_matmul<'g>(n: &Node<'_, 'g>, a: [usize; 2], b: [usize; 2]) -> Result<Wire<'g>> {
    let ((a, a_reach), (b, b_reach)) = (centred(n, a, -2)?, centred(n, b, -1)?);
    let b_axis = if b.rank() == 1 { 0 } else { -2 };
    let longest = EXACT_IN_F32 / (a_reach * b_reach);
    let inner = fit::plainer(a.dim(-1), b.dim(b_axis));
    let (a, b) = (fit::sized(a, -1, inner), fit::sized(b, b_axis, inner));
    let Some(inner) = inner.constant().filter(|&inner| inner <= longest * MOST_PIECES) else {
        return Ok(fit::matmul(a.cast(DType::I32), b.cast(DType::I32)));
    };
    let pieces = ((inner + longest - 1) / longest).max(1);
    let piece = |index: i64| {
        let (start, end) = (inner * index / pieces, inner * (index + 1) / pieces);
        let cut = |x: Wire<'g>, axis| if pieces == 1 { x } else { x.narrow(axis, start, end - start) };
        fit::matmul(cut(a, -1), cut(b, b_axis)).cast(DType::I32)
    };
    Ok((1..pieces).fold(piece(0), |sum, index| sum + piece(index)))
}

fn linear_matmul<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let sums = integer_matmul(n, [0, 2], [3, 5])?;
    let [a, b, y, zero] =
        [(1, -2), (4, -1), (6, -2), (7, -2)].map(|(index, axis)| per_slice(n.input(index), sums, axis));
    Ok(rounded(sums.cast(DType::F64) * a * b / y, zero))
}

/// In `f64`, which is exact for any window.
fn integer_conv<'g>(n: &Node<'_, 'g>, x: [usize; 2], filters: [usize; 2], bias: Option<Wire<'g>>) -> Result<Wire<'g>> {
    conv(n, centred(n, x, 1)?.0.cast(DType::F64), centred(n, filters, 0)?.0, bias)
}

fn linear_conv<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let sums = integer_conv(n, [0, 2], [3, 5], n.optional(8))?;
    let [x, filters, y, zero] = [1, 4, 6, 7].map(|index| per_slice(n.input(index), sums, 1));
    Ok(rounded(sums * x * filters / y, zero))
}
