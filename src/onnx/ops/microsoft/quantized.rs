//! Ops on quantized tensors. Products sum exactly in integers; the others compute on the reals and round again.

use std::sync::Arc;

use super::fused::plus;
use crate::onnx::facts;
use crate::onnx::ops::activation::leaky_relu;
use crate::onnx::ops::pool::{average_pool, spatial_axes};
use crate::onnx::ops::prelude::*;
use crate::onnx::ops::quantize::{
    bytes, dequantize, dynamic_quantize, integer_matmul, product_of_bytes, quantize, rounded,
};
use crate::onnx::sheet::Producer;
use crate::ops::Op;
use crate::weights::Stored;

pub(in crate::onnx::ops) const OPS: Family = &[
    ("com.microsoft.QuantizeLinear", One(quantize)),
    ("com.microsoft.DequantizeLinear", One(dequantize)),
    ("com.microsoft.QLinearAdd", One(|n| Ok(binary(n, |a, b| a + b)))),
    ("com.microsoft.QLinearMul", One(|n| Ok(binary(n, |a, b| a * b)))),
    ("com.microsoft.QLinearSigmoid", One(|n| Ok(unary(n, real(n, 0).sigmoid())))),
    ("com.microsoft.QLinearLeakyRelu", One(|n| Ok(unary(n, leaky_relu(real(n, 0), n.float("alpha", 0.01)))))),
    ("com.microsoft.QLinearSoftmax", One(softmax)),
    ("com.microsoft.QLinearAveragePool", One(|n| pooled(n, &|x| average_pool(n, x)))),
    ("com.microsoft.QLinearGlobalAveragePool", One(|n| pooled(n, &|x| Ok(x.mean(spatial_axes(x)))))),
    ("com.microsoft.QLinearConcat", One(concat)),
    ("com.microsoft.QLinearWhere", One(select)),
    ("com.microsoft.QGemm", One(gemm)),
    ("com.microsoft.MatMulIntegerToFloat", One(integer_to_float)),
    ("com.microsoft.DynamicQuantizeMatMul", One(dynamic_matmul)),
    ("com.microsoft.MatMulNBits", Float(matmul_bits)),
];

/// The scale at an input and the zero point after it.
fn scale_and_zero<'g>(n: &Node<'_, 'g>, index: usize, dtype: DType) -> [Wire<'g>; 2] {
    [n.input(index), n.optional(index + 1).unwrap_or_else(|| n.g.full(dtype, (), 0))].map(|scalar| scalar.reshape(()))
}

/// What an input stands for, by the two after it.
fn real<'g>(n: &Node<'_, 'g>, index: usize) -> Wire<'g> {
    let [scale, zero] = scale_and_zero(n, index + 1, n.input(index).dtype());
    n.input(index).dequantize(scale, zero)
}

/// `y` at the scale of the input at `index`, in the dtype of its zero point or else of the input `like`.
fn requantized<'g>(n: &Node<'_, 'g>, y: Wire<'g>, index: usize, like: usize) -> Wire<'g> {
    let [scale, zero] = scale_and_zero(n, index, n.input(like).dtype());
    rounded(y / scale, zero)
}

fn unary<'g>(n: &Node<'_, 'g>, y: Wire<'g>) -> Wire<'g> {
    requantized(n, y, 3, 0)
}

fn binary<'g>(n: &Node<'_, 'g>, zip: fn(Wire<'g>, Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    let [a, b] = fit::aligned([real(n, 0), real(n, 3)]);
    requantized(n, zip(a, b), 6, 0)
}

fn softmax<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, axis) = (real(n, 0), n.int("axis", -1));
    let is_one_axis = n.required_int("opset")? >= 13;
    Ok(unary(n, if is_one_axis { x.softmax(axis) } else { fit::merged_from(x, axis).softmax(-1).reshape(x.shape()) }))
}

fn pooled<'g>(n: &Node<'_, 'g>, pool: &dyn Fn(Wire<'g>) -> Result<Wire<'g>>) -> Result<Wire<'g>> {
    let (x, last) = (real(n, 0), n.input(0).rank() as i64 - 1);
    if !n.flag("channels_last") {
        return Ok(unary(n, pool(x)?));
    }
    let y = pool(x.transpose(Vec::from_iter([0, last].into_iter().chain(1..last))))?;
    Ok(unary(n, y.transpose(Vec::from_iter([0].into_iter().chain(2..=last).chain([1])))))
}

fn concat<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let parts: Vec<Wire> = (2..n.input_count().max(3)).step_by(3).map(|index| real(n, index)).collect();
    Ok(requantized(n, fit::concat(&parts, n.required_int("axis")?), 0, 2))
}

fn select<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let [condition, a, b] = fit::aligned([n.input(0), real(n, 1), real(n, 4)]);
    Ok(requantized(n, condition.select(a, b), 7, 1))
}

fn gemm<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let turned = |(x, zero): (Wire<'g>, Wire<'g>), flag| (if n.flag(flag) { x.t() } else { x }, zero);
    let sums = product_of_bytes(turned(bytes(n, [0, 2])?, "transA"), turned(bytes(n, [3, 5])?, "transB"));
    let y = plus(n, sums, 6).cast(DType::F32) * (n.input(1) * n.input(4) * n.float("alpha", 1.0));
    Ok(if n.has(7) { requantized(n, y, 7, 0) } else { y })
}

fn integer_to_float<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let sums = integer_matmul(n, [0, 4], [1, 5])?.cast(DType::F32);
    Ok(plus(n, sums * (widened(n.input(2)) * n.input(3)), 6).cast(n.input(2).dtype()))
}

fn dynamic_matmul<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let quantized = dynamic_quantize(n)?;
    let sums = product_of_bytes((quantized[0], quantized[2]), bytes(n, [1, 3])?);
    Ok(plus(n, sums.cast(DType::F32) * (quantized[1] * n.input(2)), 4))
}

/// Bytes as rows of the numbers of `bits` bits that they hold, lowest first.
fn unpacked(packed: Wire, rows: i64, bits: i64) -> Wire {
    let (g, packed) = (packed.builder(), packed.reshape((rows, -1, 1)));
    let fields: Vec<Wire> =
        (0..8 / bits).map(|field| packed.floor_div(1 << (field * bits)) & ((1 << bits) - 1)).collect();
    g.concat(&fields, 2).reshape((rows, -1))
}

/// As [`unpacked`]. Stored weights become a param of their own, since a constant never grows by being folded.
fn codes<'g>(n: &Node<'_, 'g>, packed: Wire<'g>, rows: i64, bits: i64) -> Result<Wire<'g>> {
    let codes = unpacked(packed, rows, bits);
    let Some(Producer { op: Op::Param(param), .. }) = n.sheet.producer(packed) else { return Ok(codes) };
    let stored = n.sheet.params.stored(&param.name)?;
    let load = move || Ok(facts::compute(&[stored.get()?], &|_, x| vec![unpacked(x[0], rows, bits)])?.remove(0));
    n.g.status()?;
    n.table("codes", Stored::Lazy(codes.ty(), Arc::new(load)))
}

fn matmul_bits<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    // It allows less precision, and asks for none.
    n.ignore(&["accuracy_level"]);
    n.refuse_inputs([4])?;
    let (depth, rows, block) = (n.required_int("K")?, n.required_int("N")?, n.required_int("block_size")?);
    let bits = n.int("bits", 4);
    ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "needs `bits` to be 2, 4 or 8, not {bits}");
    ensure!(depth.min(rows).min(block) > 0, Attribute, "needs `K`, `N` and `block_size` to be positive");
    ensure!(n.input(1).dtype() == DType::U8, DType, "needs weights packed in u8, not {}", n.input(1).dtype());
    let blocks = Dim::from(depth).ceil_div(block);
    let zeros = match n.optional(3) {
        Some(zeros) if zeros.dtype() == DType::U8 => unpacked(zeros, rows, bits).narrow(1, 0, blocks),
        Some(zeros) => zeros,
        None => n.g.full(DType::U8, (rows, blocks), 1 << (bits - 1)),
    };
    let [scales, zeros] = [n.input(2), zeros].map(|each| each.cast(x.dtype()).reshape((rows, blocks, 1)));
    let codes = codes(n, n.input(1), rows, bits)?.reshape((rows, blocks, block));
    let weights = ((codes.cast(x.dtype()) - zeros) * scales).reshape((rows, blocks * block)).narrow(1, 0, depth);
    Ok(plus(n, fit::matmul(x, weights.t()), 5))
}
