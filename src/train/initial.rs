//! Where a param starts.

use std::f64::consts::TAU;

use indexmap::IndexMap;

use crate::diagram::{Diagram, Port};
use crate::error::{Result, bail, ensure};
use crate::ops::initial::{Initial, Law};
use crate::tensor::{Literal, Tensor, with_element};
use crate::types::{DType, Scalar};
use crate::weights::Weights;

/// The last part of the name of a vector that multiplies or divides, such as a norm's scale.
const SCALES: [&str; 4] = ["weight", "scale", "gamma", "running_var"];

/// The first [`value`] of each param, by its name.
pub(super) fn values<'a>(
    diagram: &Diagram,
    params: impl Iterator<Item = &'a Port>,
    start: &Weights,
    rng: &mut fastrand::Rng,
) -> Result<IndexMap<String, Tensor>> {
    let lacking = diagram.lacking_params(start);
    let declared = |param: &Port| lacking.get(param.name())?.initial;
    params.map(|param| Ok((param.name().to_owned(), value(param, declared(param), start, &mut rng.fork())?))).collect()
}

/// The param's value in `start`, or else a seeded one, in the dtype that it is trained in: halves are widened, so that
/// small steps are not rounded away.
fn value(param: &Port, declared: Option<Initial>, start: &Weights, rng: &mut fastrand::Rng) -> Result<Tensor> {
    let name = param.name();
    let ty = param.ty();
    if start.contains(name) {
        let stored = start.get(name)?;
        let dtype_fits = stored.dtype() == ty.dtype() || stored.dtype().widened() == ty.dtype();
        let shape_fits = stored.shape().len() == ty.rank() && ty.sizes().is_none_or(|sizes| sizes == stored.shape());
        ensure!(dtype_fits && shape_fits, Weights, "the param `{name}` is {ty}, but the weights hold {}", stored.ty());
        return converted(&stored, ty.dtype().widened());
    }
    let Some(shape) = ty.sizes() else {
        bail!(Weights, "the starting weights lack {param}, whose size is symbolic, so it cannot be made up")
    };
    let is_scale = name.rsplit('.').next().is_some_and(|last| SCALES.contains(&last));
    let (centre, reach) = match (declared.map(|initial| initial.0), &shape[..]) {
        (Some(Law::Normal(deviation)), _) => {
            let values = std::iter::repeat_with(|| Scalar::Float(deviation.to_f64() * normal(rng)));
            return filled(ty.dtype().widened(), shape, values);
        }
        (Some(Law::Constant(value)), _) => (value.to_f64(), 0.0),
        (Some(Law::Uniform([low, high])), _) => {
            (low.to_f64().midpoint(high.to_f64()), (high.to_f64() - low.to_f64()) / 2.0)
        }
        // Glorot's bound, which is the same whichever of the first two axes is the input's.
        (None, [a, b, window @ ..]) => {
            let fans = (a + b) as f64 * window.iter().map(|&size| size as f64).product::<f64>();
            (0.0, (6.0 / fans).sqrt())
        }
        (None, _) => (f64::from(is_scale), 0.0),
    };
    let values = std::iter::repeat_with(|| Scalar::Float(centre + reach * (2.0 * rng.f64() - 1.0)));
    filled(ty.dtype().widened(), shape, values)
}

/// Box and Muller's transform.
fn normal(rng: &mut fastrand::Rng) -> f64 {
    (-2.0 * libm::log(1.0 - rng.f64())).sqrt() * libm::cos(TAU * rng.f64())
}

/// A float tensor rounded or widened to `dtype`.
pub(super) fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype { Ok(tensor.clone()) } else { filled(dtype, tensor.shape().to_vec(), tensor.scalars()) }
}

fn filled(dtype: DType, shape: Vec<usize>, values: impl Iterator<Item = Scalar>) -> Result<Tensor> {
    Tensor::filled_by(dtype, shape, |bytes| {
        for (place, value) in bytes.chunks_exact_mut(dtype.size()).zip(values) {
            with_element!(dtype, T => place.copy_from_slice(bytemuck::bytes_of(&T::from_scalar(value))));
        }
        Ok(())
    })
}
