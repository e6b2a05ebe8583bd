//! One number of any dtype, as literals and attributes hold it.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::DType;

/// A literal that has no dtype yet. Equality is by bits, so NaN equals itself and `-0.0` differs from `0.0`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer; wide enough for both `i64` and `u64`.
    Int(i128),
    /// A real number.
    Float(f64),
    /// Real and imaginary parts.
    Complex(f64, f64),
}

impl Scalar {
    /// The nearest f64 to the real part.
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Bool(value) => f64::from(value),
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) | Scalar::Complex(value, _) => value,
        }
    }

    /// The value, if it is a whole number.
    pub(crate) fn to_integer(self) -> Option<i128> {
        match self {
            Scalar::Bool(value) => Some(value.into()),
            Scalar::Int(value) => Some(value),
            Scalar::Float(value) => (value.fract() == 0.0 && value.abs() < 1e38).then_some(value as i128),
            Scalar::Complex(..) => None,
        }
    }

    /// Whether `dtype` holds this value; a float type may round it, but not to infinity.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        match (dtype.integer_range(), self) {
            (Some((least, greatest)), _) => self.to_integer().is_some_and(|value| (least..=greatest).contains(&value)),
            (None, Scalar::Complex(re, im)) => dtype == DType::C64 && !overflows(re, dtype) && !overflows(im, dtype),
            (None, real) => !overflows(real.to_f64(), dtype),
        }
    }

    /// The dtype of this literal beside a wire of `neighbour`: the wire's own where it fits.
    pub(crate) fn dtype_beside(self, neighbour: DType) -> DType {
        let first_to_fit = |dtypes: &[DType]| {
            dtypes.iter().copied().find(|&dtype| dtype != DType::Bool && self.fits(dtype)).unwrap_or(DType::F64)
        };
        match self {
            Scalar::Bool(_) => neighbour,
            Scalar::Int(_) if neighbour.integer_range().is_some() => {
                first_to_fit(&[neighbour, DType::I32, DType::I64, DType::U64])
            }
            Scalar::Int(_) | Scalar::Float(_) => first_to_fit(&[neighbour.float_valued(), DType::F32]),
            Scalar::Complex(..) => DType::C64,
        }
    }

    fn bits(self) -> (u8, i128, u64) {
        match self {
            Scalar::Bool(value) => (0, value.into(), 0),
            Scalar::Int(value) => (1, value, 0),
            Scalar::Float(value) => (2, 0, value.to_bits()),
            Scalar::Complex(re, im) => (3, re.to_bits().into(), im.to_bits()),
        }
    }
}

/// Whether a finite number would round to infinity in a float dtype.
fn overflows(value: f64, dtype: DType) -> bool {
    let (digits, greatest_exponent) = match dtype {
        DType::F16 => (11, 15),
        DType::BF16 => (8, 127),
        DType::F32 | DType::C64 => (24, 127),
        _ => return false,
    };
    // Half way from the greatest number to the next power of two.
    value.is_finite() && value.abs() >= libm::scalbn(2.0 - libm::scalbn(1.0, -digits), greatest_exponent)
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Bool(value) => value.fmt(f),
            Scalar::Int(value) => value.fmt(f),
            Scalar::Float(value) => write!(f, "{value:?}"),
            Scalar::Complex(re, im) => write!(f, "{re:?}{im:+?}i"),
        }
    }
}

macro_rules! scalar_from {
    ($variant:ident as $wide:ty: $($narrow:ty),*) => {$(
        impl From<$narrow> for Scalar {
            fn from(value: $narrow) -> Scalar {
                Scalar::$variant(value as $wide)
            }
        }
    )*};
}

scalar_from!(Bool as bool: bool);
scalar_from!(Int as i128: u8, u16, u32, u64, usize, i8, i16, i32, i64);
scalar_from!(Float as f64: f32, f64);
