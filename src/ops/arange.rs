//! Evenly spaced numbers.

use serde_json::Value;

use super::prelude::*;
use super::{Attribute, Definitions, Substitution};

/// Where an [`arange`](Builder::arange) starts or stops: a number or a [`Dim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bound(Limit);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Limit {
    Number(Scalar),
    Size(Dim),
}

impl<T: Into<Scalar>> From<T> for Bound {
    fn from(number: T) -> Bound {
        Bound(Limit::Number(number.into()))
    }
}

impl From<Dim> for Bound {
    fn from(size: Dim) -> Bound {
        size.constant().map_or(Bound(Limit::Size(size)), Bound::from)
    }
}

impl Attribute for Bound {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        Scalar::read(value, definitions).map(Bound::from).or_else(|_| Dim::read(value, definitions).map(Bound::from))
    }

    fn write(&self) -> Value {
        match self.0 {
            Limit::Number(number) => number.write(),
            Limit::Size(size) => size.write(),
        }
    }

    fn substitute(&self, by: Substitution) -> Self {
        if let Limit::Size(size) = self.0 { size.substitute(by).into() } else { *self }
    }
}

impl Bound {
    /// This bound times `scale`, if that is whole.
    fn scaled(self, scale: i64) -> Option<Dim> {
        match self.0 {
            Limit::Size(size) => Some(size * scale),
            Limit::Number(Scalar::Float(real)) => whole(Scalar::Float(real * scale as f64)),
            Limit::Number(number) => Some(whole(number)? * scale),
        }
    }
}

fn whole(number: Scalar) -> Option<Dim> {
    Some(i64::try_from(number.to_integer()?).ok()?.into())
}

op!(pub(crate) Arange "arange" { dtype: DType, start: Bound = Bound::from(0), stop: Bound, step: Scalar = Scalar::Int(1) });

impl Arange {
    fn length(&self) -> Result<Dim> {
        let step = self.step.to_f64();
        let (Limit::Number(start), Limit::Number(stop)) = (self.start.0, self.stop.0) else {
            return self.symbolic_length();
        };
        let length = match (start.to_integer(), stop.to_integer(), self.step.to_integer()) {
            _ if step.is_infinite() => i128::from((stop.to_f64() - start.to_f64()) * step > 0.0),
            (Some(start), Some(stop), Some(step)) => {
                (stop.saturating_sub(start).saturating_mul(step.signum()).max(0) - 1).div_euclid(step.abs()) + 1
            }
            _ => ((stop.to_f64() - start.to_f64()) / step).ceil() as i128,
        };
        let Ok(length) = i64::try_from(length.max(0)) else { bail!(Limit, "has more elements than 64 bits can count") };
        Ok(length.into())
    }

    /// Dims are whole, so a fractional step is scaled until it is whole too.
    fn symbolic_length(&self) -> Result<Dim> {
        let scaled =
            |scale| Some((self.start.scaled(scale)?, self.stop.scaled(scale)?, Bound::from(self.step).scaled(scale)?));
        let Some((start, stop, step)) = (0..20).find_map(|power| scaled(1 << power)) else {
            bail!(Attribute, "with a symbolic bound needs numbers that are whole or binary fractions, such as 0.25")
        };
        Ok((stop - start).ceil_div(step.constant().unwrap_or(0)).max(0))
    }
}

impl Rule for Arange {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, _: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        check::real(self.dtype)?;
        let step = self.step;
        ensure!(step.fits(DType::F64) && step.to_f64().abs() > 0.0, Attribute, "cannot step by {step}");
        for bound in [self.start, self.stop] {
            if let Limit::Number(number) = bound.0 {
                let finite = number.fits(DType::F64) && number.to_f64().is_finite();
                ensure!(finite, Attribute, "needs finite real bounds, not {number}");
            }
        }
        Ok(vec![Type::new(self.dtype, [self.length()?])])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, _: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (g, length) = (site.g, site.result().shape()[0]);
        let step = if self.step.to_f64().is_finite() { self.step } else { Scalar::Int(0) };
        // Sums wrap, so an i64 iota also counts through the upper half of u64.
        let exact = |number: Scalar| match self.dtype.is_integer() {
            true => number.to_integer().map(|value| value as i64),
            false => number
                .to_integer()
                .and_then(|value| i64::try_from(value).ok().filter(|value| value.unsigned_abs() < 1 << 53)),
        };
        let (whole_start, start) = match self.start.0 {
            Limit::Size(size) => (Some(size), g.dim(size).cast(DType::F64)),
            Limit::Number(number) => (exact(number).map(Dim::from), g.full(DType::F64, (), number)),
        };
        vec![match whole_start.zip(exact(step)) {
            Some((start, step)) => g.iota(start, step, length),
            None => start + g.iota(Dim::ZERO, 1, length).cast(DType::F64) * step.to_f64(),
        }]
    }
}

impl Builder {
    /// `start`, `start + step` and so on, short of `stop`.
    #[track_caller]
    pub fn arange(
        &self,
        dtype: DType,
        start: impl Into<Bound>,
        stop: impl Into<Bound>,
        step: impl Into<Scalar>,
    ) -> Wire<'_> {
        self.push(Arange { dtype, start: start.into(), stop: stop.into(), step: step.into() }, &[])
    }
}
