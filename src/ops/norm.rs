//! Normalisation over the last axis.

use super::prelude::*;
use super::reduce::keepdims;
use crate::diagram::Operand;

fn normalized(operands: &[Type], eps: Scalar) -> Result<Vec<Type>> {
    let x = &operands[0];
    ensure!(x.rank() > 0, Shape, "does not take a scalar");
    ensure!(eps.fits(DType::F64) && eps.to_f64() >= 0.0, Attribute, "needs an `eps` that is not negative, not {eps}");
    for scale in &operands[1..] {
        let last = x.shape()[x.rank() - 1];
        ensure!(scale.shape() == [last], Shape, "needs its scales to have the last axis's shape [{last}], not {scale}");
    }
    Ok(vec![x.with_dtype(check::floating(operands)?)])
}

/// What an RMS norm takes the root of. Definitions and the rules that recognise them share this and [`centred`].
pub(crate) fn mean_square<'g>(x: Wire<'g>, eps: impl Operand<'g>) -> Wire<'g> {
    (x * x).mean(keepdims(-1)) + eps
}

pub(crate) fn centred(x: Wire) -> Wire {
    x - x.mean(keepdims(-1))
}

fn inverse_rms(x: Wire, eps: Scalar) -> Wire {
    mean_square(x, eps.to_f64()).rsqrt()
}

/// The gradients that `rms_norm` passes to `x` and to its weight.
fn through_scaling<'g>(x: Wire<'g>, weight: Wire<'g>, dy: Wire<'g>, eps: Scalar) -> [Wire<'g>; 2] {
    let factor = inverse_rms(x, eps);
    let (unit, d_unit) = (x * factor, dy * weight);
    [factor * (d_unit - unit * (d_unit * unit).mean(keepdims(-1))), dy * unit]
}

op!(pub(crate) LayerNorm "layer_norm" { eps: Scalar = Scalar::Float(1e-5) });

impl Rule for LayerNorm {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 7
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        normalized(operands, self.eps)
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, weight, bias) = (operands[0], operands[1], operands[2]);
        vec![centred(x).rms_norm(weight, self.eps.to_f64()) + bias]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, _, dy), weight) = (at.first(), at.operands[1]);
        let [dx, d_weight] = through_scaling(centred(x), weight, dy, self.eps);
        Derivative::of([centred(dx), d_weight, dy])
    }
}

op!(pub(crate) RmsNorm "rms_norm" { eps: Scalar = Scalar::Float(1e-5) });

impl Rule for RmsNorm {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 4
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        normalized(operands, self.eps)
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, weight) = (operands[0], operands[1]);
        vec![x * inverse_rms(x, self.eps) * weight]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of(through_scaling(at.operands[0], at.operands[1], at.seeds[0], self.eps))
    }
}

impl<'g> Wire<'g> {
    /// Brings the last axis to mean zero and variance one, then scales and shifts it.
    #[track_caller]
    pub fn layer_norm(self, weight: Wire<'g>, bias: Wire<'g>, eps: f64) -> Wire<'g> {
        self.then(LayerNorm { eps: eps.into() }, &[weight, bias])
    }

    /// Divides the last axis by its root mean square, then scales it.
    #[track_caller]
    pub fn rms_norm(self, weight: Wire<'g>, eps: f64) -> Wire<'g> {
        self.then(RmsNorm { eps: eps.into() }, &[weight])
    }
}
