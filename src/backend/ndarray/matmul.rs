//! Batched matrix products.

use bytemuck::Pod;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, LinalgScalar};

use super::array::{Array, filled, misfit};
use super::elements::{generate, load};
use super::number::Number;
use crate::error::Result;
use crate::interpreter::Call;
use crate::tensor::Tensor;

/// ndarray's own product, which reads views in place.
pub(super) fn floats<T: LinalgScalar + Pod>(a: &Array, b: &Array, call: &Call) -> Result<Tensor> {
    filled::<T>(call.dtype, call.shape, |result| multiply(a.view()?, b.view()?, result))
}

fn multiply<T: LinalgScalar>(a: ArrayViewD<T>, b: ArrayViewD<T>, mut result: ArrayViewMutD<T>) -> Result<()> {
    if result.ndim() > 2 {
        let mut batch = result.axis_iter_mut(Axis(0)).enumerate();
        return batch.try_for_each(|(i, result)| multiply(a.index_axis(Axis(0), i), b.index_axis(Axis(0), i), result));
    }
    let (a, b) = (a.into_dimensionality().map_err(misfit)?, b.into_dimensionality().map_err(misfit)?);
    general_mat_mul(T::one(), &a, &b, T::zero(), &mut result.into_dimensionality().map_err(misfit)?);
    Ok(())
}

/// The definition, for integers and complex numbers.
pub(super) fn sums<N: Number>(a: &Array, b: &Array, call: &Call) -> Result<Tensor> {
    let last = call.shape.len() - 1;
    let (m, k, n) = (call.shape[last - 1], a.shape()[last], call.shape[last]);
    let (a, b) = (load::<N>(a)?, load::<N>(b)?);
    generate(call, |position| {
        let (row, column) = (position / n, position % n);
        (0..k).fold(N::ZERO, |sum, i| sum.add(a[row * k + i].mul(b[(row / m * k + i) * n + column])))
    })
}
