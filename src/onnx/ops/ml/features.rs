//! Preparing features.

use super::{integers, stated};
use crate::onnx::ops::prelude::*;

pub(in crate::onnx::ops) const OPS: Family = &[
    ("ai.onnx.ml.Scaler", One(scaler)),
    ("ai.onnx.ml.Normalizer", One(normalizer)),
    ("ai.onnx.ml.Binarizer", Float(|n, x| Ok(x.gt(n.float("threshold", 0.0))))),
    ("ai.onnx.ml.Imputer", One(imputer)),
    ("ai.onnx.ml.OneHotEncoder", One(one_hot_encoder)),
    ("ai.onnx.ml.ArrayFeatureExtractor", One(|n| Ok(n.input(0).with_rank(2).gather(n.input(1).reshape([-1]), -1)))),
    ("ai.onnx.ml.ZipMap", One(zip_map)),
];

fn scaler<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0).cast(n.input(0).dtype().promote(DType::F32));
    let centred = stated(n, "offset", x.dtype())?.map_or(x, |offset| {
        let [x, offset] = fit::aligned([x, offset]);
        x - offset
    });
    Ok(stated(n, "scale", x.dtype())?.map_or(centred, |scale| centred * scale).cast(DType::F32))
}

fn normalizer<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let x = n.input(0).cast(DType::F32);
    let size = match n.word("norm", &["MAX", "L1", "L2"])? {
        "MAX" => x.max(keepdims(-1)),
        "L1" => x.abs().sum(keepdims(-1)),
        _ => x.norm(keepdims(-1)),
    };
    Ok(x / size.eq(0).select(1, size))
}

fn imputer<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, real, integer) = (n.input(0), n.float("replaced_value_float", 0.0), n.int("replaced_value_int64", 0));
    let (is_missing, values) = match (stated(n, "imputed_value_floats", x.dtype())?, n.ints("imputed_value_int64s")) {
        (Some(values), _) => (if real.is_nan() { x.is_nan() } else { x.eq(real) }, values),
        (None, Some(values)) => (x.eq(integer), integers(n, "imputed", values)?.cast(x.dtype())),
        (None, None) => return Err(lacks("imputed_value_floats")),
    };
    let [is_missing, values, x] = fit::aligned([is_missing, values, x]);
    Ok(is_missing.select(values, x))
}

fn one_hot_encoder<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let Some(categories) = n.ints("cats_int64s") else { bail!(Unsupported, "needs categories that are integers") };
    let mut matches = n.input(0).cast(DType::I64).unsqueeze(-1).eq(integers(n, "categories", categories)?);
    if n.int("zeros", 1) == 0 {
        // An unknown category is an error: the position that it is given is out of range.
        let positions = matches.any(keepdims(-1)).select(matches.argmax(keepdims(-1)), -1);
        matches = positions.check_index(matches.dim(-1)).eq(fit::counting(matches, matches.dim(-1)));
    }
    Ok(matches.cast(DType::F32))
}

/// There are no maps, so the probabilities stay a matrix, whose columns are in the order of the labels.
fn zip_map<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    n.ignore(&["classlabels_int64s", "classlabels_strings"]);
    Ok(n.input(0))
}
