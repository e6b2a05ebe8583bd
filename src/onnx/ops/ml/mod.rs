//! The ops of `ai.onnx.ml`, which the converters of scikit-learn and its kin write.

pub(super) mod features;
mod forest;
pub(super) mod linear;
pub(super) mod trees;

use super::prelude::*;
use crate::onnx::proto::Kind;
use crate::tensor::Tensor;
use crate::weights::Stored;

const TRANSFORMS: [&str; 4] = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"];

/// The input as rows of features, in `f64` if it is so and else in `f32`.
fn rows<'g>(n: &Node<'_, 'g>) -> Wire<'g> {
    let x = n.input(0).with_rank(2);
    if x.dtype() == DType::F64 { x } else { x.cast(DType::F32) }
}

fn vector<'g>(n: &Node<'_, 'g>, name: &str, values: &[f64], dtype: DType) -> Result<Wire<'g>> {
    let tensor = match dtype {
        DType::F64 => Tensor::vector(values.to_vec()),
        _ => Tensor::vector(values.iter().map(|&value| value as f32).collect()),
    };
    Ok(n.table(name, Stored::Ready(tensor))?.cast(dtype))
}

/// A list of reals among the attributes, unless it is absent or empty.
fn stated<'g>(n: &Node<'_, 'g>, name: &str, dtype: DType) -> Result<Option<Wire<'g>>> {
    n.reals(name)?.filter(|values| !values.is_empty()).map(|values| vector(n, name, &values, dtype)).transpose()
}

fn integers<'g>(n: &Node<'_, 'g>, name: &str, values: Vec<i64>) -> Result<Wire<'g>> {
    n.table(name, Stored::Ready(Tensor::vector(values)))
}

/// A classifier's labels, from the attribute of this name.
fn labels<'g>(n: &Node<'_, 'g>, name: &str) -> Result<Wire<'g>> {
    let has_strings = n.attribute("classlabels_strings", Kind::Strings).is_some_and(|list| !list.texts.is_empty());
    ensure!(!has_strings, Unsupported, "has strings as labels, and marline has no dtype for strings");
    integers(n, name, n.ints(name).ok_or_else(|| lacks(name))?)
}

/// Scores after one of the [`TRANSFORMS`].
fn transformed<'g>(scores: Wire<'g>, transform: &str) -> Wire<'g> {
    match transform {
        "SOFTMAX" => scores.softmax(-1),
        "LOGISTIC" => scores.sigmoid(),
        "SOFTMAX_ZERO" => {
            let weights = scores.abs().gt(1e-7).select((scores - scores.max(keepdims(-1))).exp(), 0);
            weights / weights.sum(keepdims(-1))
        }
        _ => scores,
    }
}
