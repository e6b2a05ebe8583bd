//! Where a param starts.

use crate::diagram::Port;
use crate::error::{Result, bail, ensure};
use crate::tensor::{Literal, Tensor, with_element};
use crate::types::{DType, Scalar};
use crate::weights::Weights;

/// The last part of the name of a vector that multiplies, such as a norm's scale.
const SCALES: [&str; 3] = ["weight", "scale", "gamma"];

/// The param's value in `start`, or else a seeded one, in the dtype that it is trained in: halves are widened, so that
/// small steps are not rounded away.
pub(super) fn value(param: &Port, start: &Weights, rng: &mut fastrand::Rng) -> Result<Tensor> {
    let (name, ty) = (param.name(), param.ty());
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
    let (centre, reach) = match &shape[..] {
        // Glorot's bound, which is the same whichever of the first two axes is the input's.
        [a, b, window @ ..] => {
            let fans = (a + b) as f64 * window.iter().map(|&size| size as f64).product::<f64>();
            (0.0, (6.0 / fans).sqrt())
        }
        _ => (f64::from(is_scale), 0.0),
    };
    let values = std::iter::repeat_with(|| Scalar::Float(centre + reach * (2.0 * rng.f64() - 1.0)));
    filled(ty.dtype().widened(), shape, values)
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
