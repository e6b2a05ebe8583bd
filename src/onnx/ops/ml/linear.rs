//! Linear models.

use super::{TRANSFORMS, labels, rows, stated, transformed};
use crate::onnx::ops::prelude::*;

pub(in crate::onnx::ops) const OPS: Family =
    &[("ai.onnx.ml.LinearRegressor", One(regressor)), ("ai.onnx.ml.LinearClassifier", Many(classifier))];

/// The scores `[n, targets]`. Without a number of targets, there is one for each intercept.
fn scores<'g>(n: &Node<'_, 'g>, targets: Option<Dim>) -> Result<Wire<'g>> {
    let x = rows(n);
    let weights = stated(n, "coefficients", x.dtype())?.ok_or_else(|| lacks("coefficients"))?;
    let intercepts = stated(n, "intercepts", x.dtype())?;
    let targets = targets.or(intercepts.map(|each| each.dim(0))).ok_or_else(|| lacks("intercepts"))?;
    let product = fit::matmul(x, weights.reshape((targets, -1)).t());
    Ok(intercepts.map_or(product, |intercepts| product + intercepts))
}

fn regressor<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let scores = scores(n, Some(n.int("targets", 1).into()))?;
    Ok(transformed(scores, n.word("post_transform", &TRANSFORMS)?).cast(DType::F32))
}

fn classifier<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    // The transform says all that this would.
    n.ignore(&["multi_class"]);
    let (labels, scores) = (labels(n, "classlabels_ints")?, scores(n, None)?);
    let transform = n.word("post_transform", &TRANSFORMS)?;
    let (best, scores) = match scores.dim(1) == Dim::ONE && labels.dim(0) == 2.into() {
        true => (scores.squeeze(1).gt(0).cast(DType::I64), (1.0 - scores).concat(scores, 1)),
        false => (scores.argmax(1), transformed(scores, transform)),
    };
    Ok(vec![labels.gather(best, 0), scores.cast(DType::F32)])
}
