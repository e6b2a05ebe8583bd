//! The three classes of number in which the plain backend computes, and each one's elementwise functions.

use super::elements::Convert;
use crate::error::{Result, ensure};
use crate::ops::primitive::MapOp;
use crate::types::DType;

/// Wide enough to hold every dtype of its class exactly.
pub(super) trait Number: Copy + PartialOrd + Convert {
    const ZERO: Self;
    const ONE: Self;

    fn narrow<T: Convert>(self) -> T;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn is_finite(self) -> bool;

    /// The functions of one element that this class has.
    fn unary(op: MapOp, dtype: DType) -> Option<fn(Self) -> Self>;

    /// The functions of two elements that this class has, besides those that all share.
    fn binary(op: MapOp) -> Option<fn(Self, Self) -> Self>;

    /// Refuses a right operand for which `op` has no result.
    fn admit(self, _op: MapOp) -> Result<()> {
        Ok(())
    }

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// NaN wins.
    fn maximum(self, other: Self) -> Self {
        if self >= other || self.is_nan() { self } else { other }
    }

    /// NaN wins.
    fn minimum(self, other: Self) -> Self {
        if self <= other || self.is_nan() { self } else { other }
    }
}

// Wrapping at 128 bits and then at the dtype's width is wrapping at the dtype's width.
impl Number for i128 {
    const ZERO: i128 = 0;
    const ONE: i128 = 1;

    fn narrow<T: Convert>(self) -> T {
        T::from_integer(self)
    }

    fn add(self, other: i128) -> i128 {
        self.wrapping_add(other)
    }

    fn sub(self, other: i128) -> i128 {
        self.wrapping_sub(other)
    }

    fn mul(self, other: i128) -> i128 {
        self.wrapping_mul(other)
    }

    fn is_finite(self) -> bool {
        true
    }

    fn unary(op: MapOp, dtype: DType) -> Option<fn(i128) -> i128> {
        Some(match op {
            MapOp::Neg => |x| -x,
            MapOp::Abs => i128::abs,
            MapOp::Sign => i128::signum,
            MapOp::Not if dtype == DType::Bool => |x| x ^ 1,
            MapOp::Not => |x| !x,
            _ => return None,
        })
    }

    fn binary(op: MapOp) -> Option<fn(i128, i128) -> i128> {
        Some(match op {
            MapOp::Pow => integer_power,
            MapOp::FloorDiv => floor_quotient,
            MapOp::Mod => |a, b| a - b * floor_quotient(a, b),
            MapOp::And => |a, b| a & b,
            MapOp::Or => |a, b| a | b,
            MapOp::Xor => |a, b| a ^ b,
            _ => return None,
        })
    }

    fn admit(self, op: MapOp) -> Result<()> {
        ensure!(self != 0 || !matches!(op, MapOp::FloorDiv | MapOp::Mod), Value, "divides an integer by zero");
        ensure!(self >= 0 || op != MapOp::Pow, Value, "raises an integer to the negative power {self}");
        Ok(())
    }
}

fn floor_quotient(a: i128, b: i128) -> i128 {
    if b < 0 { (-a).div_euclid(-b) } else { a.div_euclid(b) }
}

fn integer_power(base: i128, exponent: i128) -> i128 {
    let bits = (0..i128::BITS - exponent.leading_zeros()).rev().map(|bit| exponent >> bit & 1 == 1);
    bits.fold(1, |power: i128, set| power.wrapping_mul(power).wrapping_mul(if set { base } else { 1 }))
}

// An f64 has over twice the digits of an f32, so rounding its sum, product, quotient or root again is harmless.
impl Number for f64 {
    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    fn narrow<T: Convert>(self) -> T {
        T::from_real(self)
    }

    fn add(self, other: f64) -> f64 {
        self + other
    }

    fn sub(self, other: f64) -> f64 {
        self - other
    }

    fn mul(self, other: f64) -> f64 {
        self * other
    }

    fn is_finite(self) -> bool {
        f64::is_finite(self)
    }

    fn unary(op: MapOp, _: DType) -> Option<fn(f64) -> f64> {
        Some(match op {
            MapOp::Neg => |x| -x,
            MapOp::Abs => f64::abs,
            MapOp::Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
            MapOp::Floor => libm::floor,
            MapOp::Ceil => libm::ceil,
            MapOp::Round => libm::roundeven,
            MapOp::Exp => libm::exp,
            MapOp::Expm1 => libm::expm1,
            MapOp::Log => libm::log,
            MapOp::Log1p => libm::log1p,
            MapOp::Sqrt => libm::sqrt,
            MapOp::Sin => libm::sin,
            MapOp::Cos => libm::cos,
            MapOp::Tanh => libm::tanh,
            MapOp::Erf => libm::erf,
            MapOp::Atan => libm::atan,
            _ => return None,
        })
    }

    fn binary(op: MapOp) -> Option<fn(f64, f64) -> f64> {
        Some(match op {
            MapOp::Div => |a, b| a / b,
            MapOp::Pow => libm::pow,
            MapOp::FloorDiv => floor_divide,
            MapOp::Mod => modulo,
            _ => return None,
        })
    }
}

/// The remainder that has the divisor's sign.
fn modulo(a: f64, b: f64) -> f64 {
    let remainder = libm::fmod(a, b);
    if remainder == 0.0 {
        0.0f64.copysign(b)
    } else if (remainder < 0.0) != (b < 0.0) {
        remainder + b
    } else {
        remainder
    }
}

/// The quotient that goes with [`modulo`]. Flooring `a / b` would be one too high when that rounds up to a whole number.
fn floor_divide(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let remainder = libm::fmod(a, b);
    let quotient = libm::round((a - remainder) / b) - f64::from(remainder != 0.0 && (remainder < 0.0) != (b < 0.0));
    if quotient == 0.0 { 0.0f64.copysign(a / b) } else { quotient }
}

/// A complex number. The checker keeps it from every op that would order it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Pair {
    pub re: f64,
    pub im: f64,
}

impl Number for Pair {
    const ZERO: Pair = Pair { re: 0.0, im: 0.0 };
    const ONE: Pair = Pair { re: 1.0, im: 0.0 };

    fn narrow<T: Convert>(self) -> T {
        T::from_pair(self)
    }

    fn add(self, other: Pair) -> Pair {
        Pair { re: self.re + other.re, im: self.im + other.im }
    }

    fn sub(self, other: Pair) -> Pair {
        Pair { re: self.re - other.re, im: self.im - other.im }
    }

    fn mul(self, other: Pair) -> Pair {
        Pair { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }

    fn is_finite(self) -> bool {
        self.re.is_finite() && self.im.is_finite()
    }

    fn unary(op: MapOp, _: DType) -> Option<fn(Pair) -> Pair> {
        Some(match op {
            MapOp::Neg => |z| Pair { re: -z.re, im: -z.im },
            MapOp::Abs => |z| Pair::from_real(libm::hypot(z.re, z.im)),
            _ => return None,
        })
    }

    fn binary(op: MapOp) -> Option<fn(Pair, Pair) -> Pair> {
        Some(match op {
            MapOp::Div => Pair::divide,
            MapOp::Pow => Pair::power,
            _ => return None,
        })
    }
}

impl Pair {
    /// The squares of an f32's parts cannot overflow here.
    fn divide(self, by: Pair) -> Pair {
        let scale = by.re * by.re + by.im * by.im;
        let turned = if scale == 0.0 { self } else { self.mul(Pair { re: by.re, im: -by.im }) };
        Pair { re: turned.re / scale, im: turned.im / scale }
    }

    fn power(self, exponent: Pair) -> Pair {
        if exponent == Pair::ZERO {
            return Pair::ONE;
        }
        if self == Pair::ZERO && exponent.re > 0.0 {
            return Pair::ZERO;
        }
        let logarithm = Pair { re: libm::log(libm::hypot(self.re, self.im)), im: libm::atan2(self.im, self.re) };
        let Pair { re, im } = exponent.mul(logarithm);
        Pair { re: libm::exp(re) * libm::cos(im), im: libm::exp(re) * libm::sin(im) }
    }
}
