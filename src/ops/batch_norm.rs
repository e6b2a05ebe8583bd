//! Normalising each channel by given moments: stored ones, or in training the batch's own.

use super::norm::check_eps;
use super::prelude::*;

op! {
    pub(crate) BatchNorm "batch_norm" { eps: Scalar = Scalar::Float(1e-5), momentum: Scalar = Scalar::Float(0.1) }
}

/// The axes of `[n, c, ..]` that a channel's moments are taken over.
pub(crate) fn other_axes(x: Wire) -> Vec<i64> {
    (0..x.rank() as i64).filter(|&axis| axis != 1).collect()
}

/// A vector as it broadcasts along the channels of `x`.
fn by_channel<'g>(vector: Wire<'g>, x: Wire<'g>) -> Wire<'g> {
    vector.reshape(Vec::from_iter((1..x.rank()).map(|axis| if axis == 1 { x.dim(1) } else { Dim::ONE })))
}

impl Rule for BatchNorm {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        5..=5
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, momentum) = (&operands[0], self.momentum);
        ensure!(x.rank() >= 2, Shape, "needs an input [n, c, ...], not {x}");
        check_eps(self.eps)?;
        let is_fraction = momentum.fits(DType::F64) && (0.0..=1.0).contains(&momentum.to_f64());
        ensure!(is_fraction, Attribute, "needs a `momentum` from 0 to 1, not {momentum}");
        let channels = x.shape()[1];
        for vector in &operands[1..] {
            ensure!(
                vector.shape() == [channels],
                Shape,
                "needs its vectors to have the shape [{channels}], not {vector}"
            );
        }
        Ok(vec![x.with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let [x, weight, bias, mean, variance] = std::array::from_fn(|index| operands[index]);
        let scale = weight / (variance + self.eps.to_f64()).sqrt();
        vec![x * by_channel(scale, x) + by_channel(bias - mean * scale, x)]
    }

    /// All five follow from two sums, and centring `x` first keeps the second from cancelling.
    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ([x, weight, _, mean, variance], dy) = (std::array::from_fn(|index| at.operands[index]), at.seeds[0]);
        let (total, along) = (dy.sum(other_axes(x)), (dy * (x - by_channel(mean, x))).sum(other_axes(x)));
        let square = variance + self.eps.to_f64();
        let scale = weight / square.sqrt();
        Derivative::of([
            dy * by_channel(scale, x),
            along / square.sqrt(),
            total,
            -total * scale,
            -0.5 * along * scale / square,
        ])
    }
}

impl<'g> Wire<'g> {
    /// Takes from each channel of `[n, c, ...]` its `mean`, divides by the root of its `variance`, then scales and shifts
    /// it. [In training](crate::Diagram::in_training), moments that are params give way to the batch's own, and move
    /// towards those by the `momentum`.
    #[track_caller]
    pub fn batch_norm(
        self,
        weight: Wire<'g>,
        bias: Wire<'g>,
        mean: Wire<'g>,
        variance: Wire<'g>,
        eps: f64,
        momentum: f64,
    ) -> Wire<'g> {
        self.then(BatchNorm { eps: eps.into(), momentum: momentum.into() }, &[weight, bias, mean, variance])
    }
}
