//! Linear quantization, and products of quantized tensors.

use super::conv;
use super::prelude::*;

pub(super) const OPS: Family = &[
    ("QuantizeLinear", One(quantize)),
    ("DequantizeLinear", One(dequantize)),
    ("DynamicQuantizeLinear", Many(dynamic_quantize)),
    ("MatMulInteger", One(|n| integer_matmul(n, [0, 2], [1, 3]))),
    ("QLinearMatMul", One(linear_matmul)),
    ("ConvInteger", One(|n| integer_conv(n, [0, 2], [1, 3]))),
    ("QLinearConv", One(linear_conv)),
];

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
pub(super) fn rounded<'g>(x: Wire<'g>, zero: Wire<'g>) -> Wire<'g> {
    (widened(x).round() + zero.cast(x.dtype().widened())).cast(zero.dtype())
}

pub(super) fn quantize<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    n.ignore(&["saturate"]);
    let x = n.input(0);
    let scale = n.input(1);
    let dtype = n.dtype("output_dtype")?.unwrap_or(DType::U8);
    let zero = n.optional(2).map_or_else(|| n.g.full(dtype, (), 0), |zero| spread(n, zero, x));
    let precision = n.dtype("precision")?.unwrap_or(x.dtype().promote(scale.dtype()));
    Ok(rounded(x.cast(precision) / spread(n, scale, x).cast(precision), zero))
}

pub(super) fn dequantize<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, scale) = (n.input(0), n.input(1));
    let zero = n.optional(2).map_or_else(|| n.g.full(x.dtype(), (), 0), |zero| spread(n, zero, x));
    let real = x.dequantize(spread(n, scale, x).cast(DType::F32), zero);
    Ok(real.cast(n.dtype("output_dtype")?.unwrap_or(scale.dtype())))
}

pub(super) fn dynamic_quantize<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let x = n.input(0);
    let (least, most) = (x.min(..).minimum(0), x.max(..).maximum(0));
    let scale = most.eq(least).select(1, (most - least) / 255.0);
    let zero = (-least / scale).round().cast(DType::U8);
    Ok(vec![rounded(x / scale, zero), scale, zero])
}

/// Bytes and their zero point, which is a scalar if there is only one.
pub(super) fn bytes<'g>(n: &Node<'_, 'g>, [bytes, zero]: [usize; 2]) -> Result<(Wire<'g>, Wire<'g>)> {
    let x = n.input(bytes);
    let zero = n.optional(zero).unwrap_or_else(|| n.g.full(x.dtype(), (), 0));
    let is_bytes = matches!(x.dtype(), DType::U8 | DType::I8) && zero.dtype() == x.dtype();
    ensure!(is_bytes, DType, "takes u8 or i8 with a zero point of the same, not {} and {}", x.dtype(), zero.dtype());
    Ok((x, if zero.ty().count() == Dim::ONE { zero.reshape(()) } else { zero }))
}

/// One value in all, a vector along an axis of `x`, or a tensor that broadcasts as it is.
fn per_slice<'g>(values: Wire<'g>, x: Wire<'g>, axis: i64) -> Wire<'g> {
    match values.rank() {
        1 if values.dim(0) == Dim::ONE => values.reshape(()),
        1 => fit::along(values, x, axis),
        _ => values,
    }
}

pub(super) fn integer_matmul<'g>(n: &Node<'_, 'g>, a: [usize; 2], b: [usize; 2]) -> Result<Wire<'g>> {
    Ok(product_of_bytes(bytes(n, a)?, bytes(n, b)?))
}

/// The exact product of two factors, each with its zero point.
pub(super) fn product_of_bytes<'g>((a, a_zero): (Wire<'g>, Wire<'g>), (b, b_zero): (Wire<'g>, Wire<'g>)) -> Wire<'g> {
    if a_zero.rank() == 0 && b_zero.rank() <= 1 && b.rank() >= 2 {
        let [a, b] = fit::factors(a, b);
        let b_zero = if b_zero.rank() == 1 { fit::sized(b_zero, 0, b.dim(-1)) } else { b_zero };
        return a.integer_matmul(b, [a_zero, b_zero]);
    }
    let centred = |x: Wire<'g>, zero, axis| {
        x.cast(DType::I32) - fit::stretchable(per_slice(zero, x, axis), &x.shape()).cast(DType::I32)
    };
    fit::matmul(centred(a, a_zero, -2), centred(b, b_zero, -1))
}

/// Sums times the scales of both factors, at the scale and the zero point of the result. `axes` says along which one a
/// vector of each lies.
fn requantized<'g>(n: &Node<'_, 'g>, sums: Wire<'g>, axes: [i64; 4]) -> Wire<'g> {
    let [left, right, scale, zero] = std::array::from_fn(|at| per_slice(n.input([1, 4, 6, 7][at]), sums, axes[at]));
    rounded(sums * (widened(left) * right / scale), zero)
}

fn linear_matmul<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    Ok(requantized(n, integer_matmul(n, [0, 2], [3, 5])?.cast(DType::F32), [-2, -1, -2, -2]))
}

fn integer_conv<'g>(n: &Node<'_, 'g>, x: [usize; 2], filters: [usize; 2]) -> Result<Wire<'g>> {
    let ((x, zero), (filters, filter_zero)) = (bytes(n, x)?, bytes(n, filters)?);
    let (x, settings) = conv::prepared(n, x, filters, Some(zero))?;
    let filter_zero = if filter_zero.rank() == 1 { fit::sized(filter_zero, 0, filters.dim(0)) } else { filter_zero };
    Ok(x.integer_conv(filters, [zero, filter_zero], settings))
}

fn linear_conv<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let sums = integer_conv(n, [0, 2], [3, 5])?.cast(DType::F32);
    Ok(requantized(n, n.optional(8).map_or(sums, |bias| sums + fit::along(bias, sums, 1).cast(DType::F32)), [1; 4]))
}
