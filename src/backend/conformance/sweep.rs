//! Every primitive on every dtype that it takes, on dense operands, views and empty ones.

use fastrand::Rng;
use serde_json::json;

use super::data::{disguised, tame, wild};
use super::{Subject, agree, tolerance};
use crate::backend::verify::Gap;
use crate::diagram::{Builder, Wire};
use crate::error::{Result, ensure};
use crate::ops::gather::Combine;
use crate::ops::primitive::Nan;
use crate::ops::slice::step;
use crate::ops::window::{Pool, Window};
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

/// Ops on two operands of one type, `[a, b, c]`.
type Family = for<'g> fn(Wire<'g>, Wire<'g>) -> Vec<Wire<'g>>;
type Data = fn(&mut Rng, DType, &[usize]) -> Result<Tensor>;
type Layout = for<'g> fn(Wire<'g>) -> Wire<'g>;

/// Each with its data, and whether its results are exact.
const FAMILIES: [(Family, Data, bool); 5] = [
    (exact_maps, wild, true),
    (rounded_maps, wild, false),
    (moves, wild, true),
    (orders, wild, true),
    (sums, tame, true),
];

/// The odd sizes leave a tail after any vector's width.
const LAYOUTS: [(&str, Layout, [usize; 3]); 4] = [
    ("dense", |x| x, [3, 5, 37]),
    ("strided", disguised, [2, 19, 7]),
    ("broadcast", |x| x.narrow(2, 1, 1).broadcast(x.shape()), [2, 3, 17]),
    ("empty", |x| x, [0, 3, 4]),
];

pub(super) fn check(subject: Subject) -> Result<()> {
    let mut rng = Rng::with_seed(0);
    for &dtype in DType::ALL {
        for (layout, arrange, shape) in LAYOUTS {
            for (family, data, is_exact) in FAMILIES {
                let (g, inputs) = (Builder::new(), [data(&mut rng, dtype, &shape)?, data(&mut rng, dtype, &shape)?]);
                let (x, y) = (g.input("x", inputs[0].ty()), g.input("y", inputs[1].ty()));
                let results = family(arrange(x), y).into_iter().enumerate();
                let diagram = g.finish(results.map(|(index, wire)| (format!("result{index}"), wire)))?;
                agree(subject, &diagram, &Weights::new(), &inputs, if is_exact { 0.0 } else { tolerance(dtype) })
                    .map_err(|cause| cause.note(format!("with {layout} operands of {dtype}")))?;
            }
        }
    }
    long_sums(subject)
}

fn each_op<'g>(names: &str, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
    names.split(' ').flat_map(|name| operands[0].builder().op(name, json!({}), operands)).collect()
}

fn exact_maps<'g>(x: Wire<'g>, y: Wire<'g>) -> Vec<Wire<'g>> {
    let dtype = x.dtype();
    let mut results: Vec<Wire> = DType::ALL.iter().map(|&to| x.cast(to)).collect();
    results.extend([x + y, x - y, x.eq(y), x.ne(x), x.select(x, y)]);
    if dtype != DType::C64 {
        results.extend(each_op("abs sign floor ceil round relu", &[x]));
        results.extend(each_op("mul div maximum minimum lt le gt ge", &[x, y]));
    }
    if dtype != DType::Bool {
        results.push(-x);
    }
    if dtype.integer_range().is_some() {
        results.extend([!x, x & y, x | y, x ^ y]);
    }
    if dtype.is_integer() {
        let divisor = y.select(y, 3);
        results.extend([x.floor_div(divisor), x % divisor, x.pow(y.maximum(0))]);
    }
    results
}

fn rounded_maps<'g>(x: Wire<'g>, y: Wire<'g>) -> Vec<Wire<'g>> {
    if x.dtype() == DType::C64 {
        return vec![x.abs(), x * y, x / y, x.pow(y * 0.25)];
    }
    let mut results = each_op("exp expm1 log log1p sqrt rsqrt sin cos tanh erf atan sigmoid silu gelu", &[x]);
    if x.dtype().is_float() {
        results.extend([x.gelu_tanh(), x.pow(y), x.floor_div(y), x % y]);
    }
    results
}

/// Indices for an axis of `x`: some negative, some repeated.
fn indices<'g>(x: Wire<'g>, axis: i64, dtype: DType) -> Wire<'g> {
    let g = x.builder();
    let count = g.arange(DType::I64, 0, x.ty().count(), 1).reshape(x.shape());
    let back = if dtype.is_signed_integer() { g.dim(x.dim(axis)) } else { g.dim(0) };
    (count * count % (g.dim(x.dim(axis)) + back) - back).cast(dtype)
}

fn moves<'g>(x: Wire<'g>, y: Wire<'g>) -> Vec<Wire<'g>> {
    let (g, [a, b, c]) = (x.builder(), x.shape_n());
    let index_dtype = if x.dtype().is_integer() { x.dtype() } else { DType::I64 };
    vec![
        x.transpose([2, 0, 1]),
        x.t().reshape((a * c, b)),
        x.index((step(.., -1), 1.., step(-2.., -3))),
        x.unsqueeze(1).broadcast((a, 2, b, c)),
        g.concat(&[x, y], 0),
        g.concat(&[x, y.narrow(1, 1, 0), y], 1),
        g.concat(&[y, x, x], 2),
        x.pad([[0, 1], [2, 0], [1, 1]], 1),
        x.gather(g.constant(Tensor::vector(vec![2, -1, 0, 2])), 1),
        x.take_along_axis(indices(x, 1, index_dtype), 1),
        x.take_along_axis(indices(x, 2, index_dtype), 2),
        x.scatter_along_axis(indices(x, 2, index_dtype), y, 2, Combine::Replace),
        x.unfold(sliding()),
    ]
}

/// A window over the last two axes.
fn sliding() -> Window {
    Window::new([2, 3]).strides([1, 2]).dilation([2, 1]).padding([[1, 0], [2, 1]])
}

fn pooling() -> Window {
    Window::new([1, 2, 3]).strides([1, 1, 2]).dilation([1, 2, 1]).padding([[0, 0], [3, 0], [2, 1]])
}

fn orders<'g>(x: Wire<'g>, y: Wire<'g>) -> Vec<Wire<'g>> {
    let mut results = vec![x.any(0), x.all(0), x.any([1, 2]), x.all(..)];
    if x.dtype() == DType::C64 {
        return results;
    }
    for axis in [1, 2] {
        results.extend([x.max(axis), x.min(axis), x.argmax(axis), x.argmin(axis), x.argmax_with(axis, Nan::First)]);
        results.extend(x.top_k(3, axis));
    }
    results.extend([Pool::Max, Pool::Min].map(|pool| x.reduce_window(pool, pooling())));
    results.extend([Combine::Max, Combine::Min].map(|op| x.scatter_along_axis(indices(x, 1, DType::I32), y, 1, op)));
    results
}

fn sums<'g>(x: Wire<'g>, y: Wire<'g>) -> Vec<Wire<'g>> {
    let mut results = vec![x.sum(..), x.sum([0, 2]), x.prod(0), x.narrow(2, 0, 4).prod(2)];
    results.extend((0..3).flat_map(|axis| [x.sum(axis), x.cumsum(axis)]));
    results.extend([x.reduce_window(Pool::Sum, pooling()), x.unfold(sliding()).fold(sliding(), x.shape())]);
    results.push(x.scatter_along_axis(indices(x, 2, DType::I64), y, 2, Combine::Add));
    results.push(x.scatter_along_axis(indices(x, 1, DType::I64).narrow(1, 0, 3), y.narrow(1, 0, 3), 1, Combine::Mul));
    if x.dtype() != DType::Bool {
        results.extend([x.matmul(y.t()), x.t().matmul(y), y.matmul(x.t())]);
    }
    results
}

/// Adding these one at a time in f32 would be wrong in the third digit.
fn long_sums(subject: Subject) -> Result<()> {
    const LENGTH: usize = 300_000;
    let (g, tenths) = (Builder::new(), Tensor::new([LENGTH, 2], vec![0.1f32; 2 * LENGTH])?);
    let x = g.input("x", tenths.ty());
    let diagram = g.finish([("first", x.sum(0)), ("last", x.reshape((2, LENGTH)).sum(1))])?;
    let exact = Tensor::vector(vec![(f64::from(0.1f32) * LENGTH as f64) as f32; 2]);
    for (port, sums) in diagram.outputs().iter().zip(subject(&diagram, &Weights::new(), &[tenths])?) {
        let (gap, axis) = (Gap::between(&sums, &exact, 1.0), port.name());
        let accurate = gap.error <= tolerance(DType::F32);
        ensure!(accurate, Backend, "a long sum along the {axis} axis is less accurate than pairwise: {}", gap.place);
    }
    Ok(())
}
