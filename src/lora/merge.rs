//! Adding an adapter's products into the matrices themselves.

use std::sync::Arc;

use super::adapter::{Adapter, Update};
use super::matrix::Matrix;
use super::rules::matrices;
use crate::error::{Result, ensure};
use crate::tensor::working::collect;
use crate::{DType, Diagram, Port, Scalar, Tensor, Type, Weights};

impl Adapter {
    /// Weights with which the unchanged diagram computes what the [adapted](Diagram::adapted) one does, at no further
    /// cost. Each matrix is summed when it is asked for, in the dtype of its param. Merge first, and quantize after.
    pub fn merge_into(&self, diagram: &Diagram, weights: &Weights) -> Result<Weights> {
        let params = diagram.params();
        let all = matrices(diagram)?;
        let adapter = self.aligned(params.iter().map(Port::name));
        let before = adapter.replacing(&params, &diagram.with_defaults(weights))?;
        let mut merged = before.clone();
        for update in adapter.updates {
            let matrix = update.matrix(&all)?.clone();
            update.check_is_new(&params)?;
            let name = matrix.param.clone();
            ensure!(!matrix.is_quantized, Weights, "cannot merge into `{name}`, which is quantized; merge first");
            ensure!(
                all.iter().all(|other| other.param != name || *other == matrix),
                Weights,
                "cannot merge into `{name}`, which is tied: the adapter is for only one of its uses"
            );
            let shape = shape_of(&matrix);
            let stored = before.type_of(&name)?;
            let ty = Type::new(matrix.dtype, &shape[..]);
            let fits = stored.dtype().is_float() && stored.shape() == ty.shape();
            ensure!(fits, Weights, "the param `{name}` is {ty}, but the weights hold {stored}");
            let before = before.clone();
            merged.insert_lazy(name, ty, Arc::new(move || sum(&before.get(&matrix.param)?, &update, &matrix)));
        }
        Ok(merged)
    }
}

fn shape_of(matrix: &Matrix) -> Vec<usize> {
    let outputs = &[matrix.outputs][..];
    if matrix.is_transposed { [&matrix.inputs, outputs].concat() } else { [outputs, &matrix.inputs].concat() }
}

/// Row by row, in `f64`, so that each weight is rounded once.
fn sum(old: &Tensor, update: &Update, matrix: &Matrix) -> Result<Tensor> {
    let (a, b) = (update.factors[0].as_slice::<f32>()?, update.factors[1].as_slice::<f32>()?);
    let rank = update.rank();
    let inputs = a.len() / update.rank();
    // Either way, a row of the matrix gains a weighted sum of `rank` rows.
    let (weights, rows, width) = match matrix.is_transposed {
        true => (transposed(a, inputs), transposed(b, rank), matrix.outputs),
        false => (b.to_vec(), a.to_vec(), inputs),
    };
    let mut added = weights.chunks_exact(rank).flat_map(|weights| {
        let mut total = vec![0f64; width];
        for (&weight, row) in weights.iter().zip(rows.chunks_exact(width)) {
            let weight = update.scale * f64::from(weight);
            total.iter_mut().zip(row).for_each(|(total, &value)| *total += weight * f64::from(value));
        }
        total
    });
    let sums = old.scalars().map(|value| value.to_f64() + added.next().unwrap_or(0.0));
    match matrix.dtype {
        DType::F32 => Tensor::new(old.shape(), collect(sums.map(|sum| sum as f32))?),
        dtype => Tensor::from_scalars(dtype, old.shape(), &collect(sums.map(Scalar::Float))?),
    }
}

fn transposed(matrix: &[f32], width: usize) -> Vec<f32> {
    (0..width).flat_map(|column| matrix[column..].iter().step_by(width).copied()).collect()
}
