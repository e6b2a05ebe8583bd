//! Random ops. Each node has a key of its own, made from the model's seed.

use super::prelude::*;

pub(super) const OPS: Family = &[
    ("RandomUniform", One(|n| uniform(n, stated_shape(n)?, DType::F32))),
    ("RandomUniformLike", One(|n| uniform(n, n.input(0).shape(), n.input(0).dtype()))),
    ("RandomNormal", One(|n| normal(n, stated_shape(n)?, DType::F32))),
    ("RandomNormalLike", One(|n| normal(n, n.input(0).shape(), n.input(0).dtype()))),
    ("Bernoulli", One(bernoulli)),
    ("Multinomial", One(multinomial)),
    ("Dropout", Many(dropout)),
];

/// Nodes that state the same seed draw the same numbers, and any others draw their own.
fn key<'g>(n: &Node<'_, 'g>, stated: Option<f64>) -> Result<Wire<'g>> {
    let import = n.frame.import;
    ensure!(import.loop_depth.get() == 0, Unsupported, "is within a loop, where every turn would draw the same");
    let stream = stated.map_or_else(|| import.next_number(), |seed| !seed.to_bits());
    Ok(import.seed(n.g).random_bits(()) + n.g.full(DType::U64, (), stream))
}

fn stated_shape(n: &Node) -> Result<Vec<Dim>> {
    Ok(n.ints("shape").ok_or_else(|| lacks("shape"))?.into_iter().map(Dim::from).collect())
}

fn uniform<'g>(n: &Node<'_, 'g>, shape: Vec<Dim>, default: DType) -> Result<Wire<'g>> {
    let (dtype, low) = (n.dtype("dtype")?.unwrap_or(default), n.float("low", 0.0));
    let draws = key(n, n.optional_float("seed"))?.random_uniform(dtype, shape);
    Ok((widened(draws) * (n.float("high", 1.0) - low) + low).cast(dtype))
}

fn normal<'g>(n: &Node<'_, 'g>, shape: Vec<Dim>, default: DType) -> Result<Wire<'g>> {
    let dtype = n.dtype("dtype")?.unwrap_or(default);
    let draws = key(n, n.optional_float("seed"))?.random_normal(dtype.widened(), shape);
    Ok((draws * n.float("scale", 1.0) + n.float("mean", 0.0)).cast(dtype))
}

fn bernoulli<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let chances = n.input(0);
    let draws = key(n, n.optional_float("seed"))?.random_uniform(chances.dtype().widened(), chances.shape());
    Ok(draws.lt(chances).cast(n.dtype("dtype")?.unwrap_or(chances.dtype())))
}

fn multinomial<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let bounds = n.input(0).cast(DType::F64).softmax(-1).cumsum(-1).unsqueeze(1);
    let shape = (bounds.dim(0), n.int("sample_size", 1), 1);
    let draws = key(n, n.optional_float("seed"))?.random_uniform(DType::F64, shape) * bounds.max(keepdims(-1));
    Ok(bounds.le(draws).sum(-1).cast(n.dtype("dtype")?.unwrap_or(DType::I32)))
}

fn dropout<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    n.ignore(&["seed", "ratio"]);
    let x = n.input(0);
    let is_zero = |wire| n.sheet.number(wire).is_some_and(|number| number.to_f64() == 0.0);
    let Some(trains) = n.optional(2).filter(|&trains| !is_zero(trains) && !n.optional(1).is_some_and(is_zero)) else {
        return Ok(vec![x, n.g.full(if n.opset() < 10 { x.dtype() } else { DType::Bool }, x.shape(), 1)]);
    };
    let ratio = n.optional(1).map_or_else(|| n.g.full(DType::F32, (), 0.5), |ratio| widened(ratio).reshape(()));
    let ratio = trains.reshape(()).select(ratio, 0);
    let kept = key(n, n.optional_int("seed").map(|seed| seed as f64))?.random_uniform(DType::F32, x.shape()).ge(ratio);
    Ok(vec![kept.select(widened(x) / (1.0 - ratio), 0).cast(x.dtype()), kept])
}
