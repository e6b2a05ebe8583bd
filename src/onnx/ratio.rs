//! Arithmetic on one element of a shape that has symbols.

use crate::ops::elementwise::{BinaryFn, UnaryFn};
use crate::types::{DType, Dim, Scalar};

/// The finest binary fraction that counts as exact, beside a size, in an `f32`.
const FINEST: i64 = 1 << 8;

/// A quotient of dims, since exporters scale sizes as floats. `under` is never negative; a truth value is 0 or 1.
#[derive(Clone, Copy)]
pub(super) struct Ratio {
    over: Dim,
    under: Dim,
}

impl From<Dim> for Ratio {
    fn from(size: Dim) -> Ratio {
        Ratio { over: size, under: Dim::ONE }
    }
}

/// 1 where `size` is positive, else 0.
fn is_positive(size: Dim) -> Dim {
    size.max(0).min(1)
}

fn is_nonzero(size: Dim) -> Dim {
    is_positive(size) + is_positive(-size)
}

impl Ratio {
    fn new(over: Dim, under: Dim) -> Option<Ratio> {
        let (over, under) = (over.validate().ok()?, under.validate().ok()?);
        if under == Dim::ONE {
            return Some(over.into());
        }
        let is_usable = under.is_at_least(0) && under != Dim::ZERO;
        is_usable.then(|| over.exact_div(under).map_or(Ratio { over, under }, Ratio::from))
    }

    /// An integer or a short binary fraction.
    pub fn of(number: Scalar) -> Option<Ratio> {
        let dim = |number: Scalar| Some(Dim::from(i64::try_from(number.to_integer()?).ok()?));
        match number {
            Scalar::Float(real) if real.fract() != 0.0 => {
                Ratio::new(dim((real * FINEST as f64).into())?, FINEST.into())
            }
            _ => dim(number).map(Ratio::from),
        }
    }

    pub fn whole(&self) -> Option<Dim> {
        (self.under == Dim::ONE).then_some(self.over)
    }

    pub fn symbols(&self) -> Vec<&'static str> {
        [self.over.symbols(), self.under.symbols()].concat()
    }

    pub fn constant(&self) -> Option<Scalar> {
        let (over, under) = (self.over.constant()?, self.under.constant()?);
        Some(if under == 1 { over.into() } else { (over as f64 / under as f64).into() })
    }

    pub fn floor(self) -> Dim {
        self.over.floor_div(self.under)
    }

    /// Floats round any other quotient, so that arithmetic on it is not that of ratios. Rounding it is still right.
    fn exact(self) -> Option<Ratio> {
        self.under.constant().is_some_and(|under| FINEST % under == 0).then_some(self)
    }

    pub fn cast(self, dtype: DType) -> Option<Ratio> {
        match dtype {
            DType::Bool => Ratio::new(is_nonzero(self.over), Dim::ONE),
            _ if dtype.is_float() || self.whole().is_some() => Some(self),
            _ => self.over.is_at_least(0).then(|| self.floor().into()),
        }
    }

    pub fn unary(self, kind: UnaryFn, dtype: DType) -> Option<Ratio> {
        let Ratio { over, under } = self;
        match kind {
            UnaryFn::Neg => Ratio::new(-over, under),
            UnaryFn::Abs => Ratio::new(over.max(-over), under),
            UnaryFn::Floor => Ratio::new(self.floor(), Dim::ONE),
            UnaryFn::Ceil => Ratio::new(-(-over).floor_div(under), Dim::ONE),
            UnaryFn::Not if dtype == DType::Bool => Ratio::new(Dim::ONE - over, under),
            _ => None,
        }
    }

    /// `dtype` is the result's.
    pub fn binary(self, kind: BinaryFn, other: Ratio, dtype: DType) -> Option<Ratio> {
        use BinaryFn::*;
        let (left, right) = (self.exact()?, other.exact()?);
        let under = left.under.max(right.under);
        let [a, b] = [left, right].map(|side| side.over * under.floor_div(side.under));
        let whole = |size: Dim| Ratio::new(size, Dim::ONE);
        match (kind, dtype == DType::Bool) {
            (Add, false) => Ratio::new(a + b, under),
            (Sub, false) => Ratio::new(a - b, under),
            (Mul, _) | (And, true) => Ratio::new(left.over * right.over, left.under * right.under),
            (Div, _) => Ratio::new(a, b),
            (FloorDiv, _) => whole(a.floor_div(b)),
            (Mod, _) => Ratio::new(a - a.floor_div(b) * b, under),
            (Maximum, _) | (Or, true) => Ratio::new(a.max(b), under),
            (Minimum, _) => Ratio::new(a.min(b), under),
            (Ne | Xor, true) => whole(is_nonzero(a - b)),
            (Eq, _) => whole(Dim::ONE - is_nonzero(a - b)),
            (Lt, _) => whole(is_positive(b - a)),
            (Gt, _) => whole(is_positive(a - b)),
            (Le, _) => whole(is_positive(b - a + 1)),
            (Ge, _) => whole(is_positive(a - b + 1)),
            _ => None,
        }
    }

    /// `if_true` where this truth value is 1.
    pub fn select(self, if_true: Ratio, if_false: Ratio) -> Option<Ratio> {
        match self.over.constant() {
            Some(0) => Some(if_false),
            Some(_) => Some(if_true),
            None => Ratio::new(if_false.whole()? + self.over * (if_true.whole()? - if_false.whole()?), Dim::ONE),
        }
    }
}
