//! Normalisation over the last axis, or over groups of channels.

use super::prelude::*;
use super::reduce::keepdims;
use crate::diagram::Operand;

pub(super) fn check_eps(eps: Scalar) -> Result<()> {
    ensure!(eps.fits(DType::F64) && eps.to_f64() >= 0.0, Attribute, "needs an `eps` that is not negative, not {eps}");
    Ok(())
}

fn normalized(operands: &[Type], eps: Scalar) -> Result<Vec<Type>> {
    let x = &operands[0];
    ensure!(x.rank() > 0, Shape, "does not take a scalar");
    check_eps(eps)?;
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
        let dx = x.then(NormGradient { kind: NormFn::Layer, eps: self.eps }, &[weight, dy]);
        Derivative::of([dx, dy * x.layer_norm(weight.full_like(1), weight.full_like(0), self.eps.to_f64()), dy])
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
        let ((x, _, dy), weight) = (at.first(), at.operands[1]);
        let dx = x.then(NormGradient { kind: NormFn::Rms, eps: self.eps }, &[weight, dy]);
        Derivative::of([dx, dy * x.rms_norm(weight.full_like(1), self.eps.to_f64())])
    }
}

words!(pub(crate) NormFn { Layer "layer_norm_gradient", Rms "rms_norm_gradient" });
op!(pub(crate) NormGradient(NormFn) { eps: Scalar = Scalar::Float(1e-5) });

impl NormGradient {
    pub fn centres(&self) -> bool {
        self.kind == NormFn::Layer
    }
}

impl Rule for NormGradient {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * if self.centres() { 13 } else { 9 }
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, dy) = (&operands[0], &operands[2]);
        normalized(&operands[..2], self.eps)?;
        ensure!(dy.shape() == x.shape(), Shape, "needs a gradient of the shape of {x}, not {dy}");
        Ok(vec![x.with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let centre = |x| if self.centres() { centred(x) } else { x };
        let (x, d_unit) = (centre(operands[0]), operands[2] * operands[1]);
        let factor = inverse_rms(x, self.eps);
        let unit = x * factor;
        vec![centre(factor * (d_unit - unit * (d_unit * unit).mean(keepdims(-1))))]
    }
}

op!(pub(crate) GroupNorm "group_norm" { groups: Dim, eps: Scalar = Scalar::Float(1e-5) });

impl Rule for GroupNorm {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 7
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = &operands[0];
        ensure!(x.rank() >= 2, Shape, "needs an input [n, c, ...], not {x}");
        check_eps(self.eps)?;
        let channels = x.shape()[1];
        check.require(self.groups, Relation::AtLeast, Dim::ONE, "at least one group")?;
        check.require(self.groups, Relation::Divides, channels, "a number of groups that divides the channels")?;
        for scale in &operands[1..] {
            ensure!(scale.shape() == [channels], Shape, "needs its scales to have the shape [{channels}], not {scale}");
        }
        Ok(vec![x.with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    /// From each channel's own moments, which need no reshape of `x` and so suit any layout.
    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, weight, bias) = (operands[0], operands[1], operands[2]);
        let (batch, channels, spatial) = (x.dim(0), x.dim(1), Vec::from_iter(2..x.rank() as i64));
        let by_groups = [batch, self.groups, channels.floor_div(self.groups)];
        let (means, variances) = (x.mean(spatial.clone()).reshape(by_groups), x.var(spatial, 0).reshape(by_groups));
        let offsets = centred(means);
        let factor = ((variances + offsets * offsets).mean(keepdims(-1)) + self.eps.to_f64()).rsqrt();
        let ones = vec![Dim::ONE; x.rank() - 2];
        let for_x = |moment: Wire<'g>| moment.broadcast(by_groups).reshape([&[batch, channels], &ones[..]].concat());
        let along = |vector: Wire<'g>| vector.reshape([&[channels], &ones[..]].concat());
        vec![(x - for_x(means.mean(keepdims(-1)))) * (for_x(factor) * along(weight)) + along(bias)]
    }
}

impl<'g> Wire<'g> {
    /// Brings the last axis to mean zero and variance one, then scales and shifts it.
    #[track_caller]
    pub fn layer_norm(self, weight: Wire<'g>, bias: Wire<'g>, eps: f64) -> Wire<'g> {
        self.then(LayerNorm { eps: eps.into() }, &[weight, bias])
    }

    /// Brings each of so many groups of the channels of `[n, c, ...]` to mean zero and variance one, then scales and
    /// shifts each channel. With a group for each channel it is an instance norm.
    #[track_caller]
    pub fn group_norm(self, weight: Wire<'g>, bias: Wire<'g>, groups: impl Into<Dim>, eps: f64) -> Wire<'g> {
        self.then(GroupNorm { groups: groups.into(), eps: eps.into() }, &[weight, bias])
    }

    /// Divides the last axis by its root mean square, then scales it.
    #[track_caller]
    pub fn rms_norm(self, weight: Wire<'g>, eps: f64) -> Wire<'g> {
        self.then(RmsNorm { eps: eps.into() }, &[weight])
    }
}
