//! How far one tensor is from another.

use crate::error::listed;
use crate::tensor::Tensor;
use crate::types::Scalar;

/// The largest error in a tensor.
#[derive(Clone)]
pub(in crate::backend) struct Gap {
    pub error: f64,
    /// Where it is, in words.
    pub place: String,
}

impl Gap {
    pub fn between(got: &Tensor, wanted: &Tensor, least_scale: f64) -> Gap {
        if got.ty() != wanted.ty() {
            return Gap { error: f64::INFINITY, place: format!("it is {}, not {}", got.ty(), wanted.ty()) };
        }
        let sizes = wanted.scalars().flat_map(parts).map(f64::abs);
        let mut sizes: Vec<f64> = sizes.filter(|size| size.is_finite() && *size > 0.0).collect();
        let middle = sizes.len() / 2;
        let median = if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 };
        let mut largest = 0.0;
        let mut worst = None;
        for (position, (a, b)) in got.scalars().zip(wanted.scalars()).enumerate() {
            let error = relative_error(a, b, median.max(least_scale));
            if error > largest {
                largest = error;
                worst = Some((position, a, b));
            }
        }
        let place = worst.map(|(position, a, b)| {
            let shape = got.shape();
            let index =
                (0..shape.len()).map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
            format!("element [{}] is {a}, not {b}", listed(index))
        });
        Gap { error: largest, place: place.unwrap_or_default() }
    }
}

fn parts(value: Scalar) -> [f64; 2] {
    if let Scalar::Complex(re, im) = value { [re, im] } else { [value.to_f64(), 0.0] }
}

pub(in crate::backend) fn relative_error(got: Scalar, wanted: Scalar, least_scale: f64) -> f64 {
    if matches!(wanted, Scalar::Bool(_) | Scalar::Int(_)) {
        return if got == wanted { 0.0 } else { f64::INFINITY };
    }
    let scale = parts(wanted).map(f64::abs).into_iter().filter(|size| size.is_finite()).fold(least_scale, f64::max);
    let error = |(a, b): (f64, f64)| match (a - b).abs() {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        distance if distance.is_finite() => distance / scale,
        _ => f64::INFINITY,
    };
    parts(got).into_iter().zip(parts(wanted)).map(error).fold(0.0, f64::max)
}
