//! Operands for the cases.

use fastrand::Rng;

use crate::diagram::Wire;
use crate::error::Result;
use crate::ops::slice::step;
use crate::tensor::Tensor;
use crate::types::{DType, Scalar};

/// Small multiples of 1/4, or small integers: their sums and products are exact in any order.
pub(super) fn tame(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let mut element = || match dtype.integer_range() {
        Some((least, greatest)) => Scalar::Int(rng.i128(least.max(-8)..=greatest.min(8))),
        None => real_or_complex(dtype, || f64::from(rng.i32(-8..=8)) / 4.0),
    };
    Tensor::from_scalars(dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(|_: usize| element())))
}

/// Ordinary values mixed with the limits of an integer type, or with NaN, the infinities, ties and large reals.
pub(super) fn wild(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    const EDGES: [f64; 12] =
        [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 300.0, -3e9, 1e19, f64::INFINITY, -f64::INFINITY, f64::NAN];
    let mut element = || match dtype.integer_range() {
        Some((least, greatest)) => {
            let choices = [least, greatest, 0, rng.i128(least..=greatest), rng.i128(least.max(-8)..=greatest.min(8))];
            Scalar::Int(choices[rng.usize(..choices.len())])
        }
        None if dtype != DType::C64 && rng.u8(..4) == 0 => {
            Scalar::Float(EDGES[rng.usize(..EDGES.len())]).rounded_to(dtype)
        }
        None => real_or_complex(dtype, || rng.f64() * 8.0 - 4.0),
    };
    Tensor::from_scalars(dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(|_: usize| element())))
}

/// Floats between -1 and 1.
pub(super) fn uniform(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let elements = (0..shape.iter().product()).map(|_: usize| Scalar::Float(rng.f64() * 2.0 - 1.0));
    Tensor::from_scalars(dtype, shape, &Vec::from_iter(elements))
}

fn real_or_complex(dtype: DType, mut real: impl FnMut() -> f64) -> Scalar {
    if dtype == DType::C64 { Scalar::Complex(real(), real()) } else { Scalar::Float(real()) }
}

/// The same value, which a strided backend now holds transposed, backwards and at an offset.
pub(super) fn disguised(x: Wire) -> Wire {
    if x.rank() == 0 {
        return x;
    }
    let reversed: Vec<i64> = (0..x.rank() as i64).rev().collect();
    let backwards = x.transpose(reversed.clone()).slice(0, step(.., -1));
    let copied = backwards.concat(backwards, 0).narrow(0, backwards.dim(0), backwards.dim(0));
    copied.slice(0, step(.., -1)).transpose(reversed)
}
