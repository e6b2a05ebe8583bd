//! The five types in which all fourteen dtypes compute, so that most kernels are compiled five times, not fourteen.
//! Those that reduce or sort also take the narrow integers as they are, since a wide copy would dwarf their result.

use bytemuck::Pod;

use crate::ops::primitive::ReduceOp;
use crate::tensor::{Complex, Element};
use crate::types::DType;

pub trait Class: Element + Pod {
    const ONE: Self;
    /// What running sums are kept in.
    type Wide: Class + From<Self>;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// False with a NaN on either side.
    fn exceeds(self, other: Self) -> bool;
    /// The least and the greatest value of `dtype`.
    fn limits(dtype: DType) -> (Self, Self);
    fn narrowed(wide: Self::Wide) -> Self;

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_nan(self) -> bool {
        self != self
    }

    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        if self.exceeds(other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        if other.exceeds(self) | self.is_nan() { self } else { other }
    }

    /// The element that changes nothing, for operands that came from `dtype`.
    fn identity(op: ReduceOp, dtype: DType) -> Self {
        match op {
            ReduceOp::Sum => Self::default(),
            ReduceOp::Prod => Self::ONE,
            ReduceOp::Max | ReduceOp::ArgMax(_) => Self::limits(dtype).0,
            ReduceOp::Min | ReduceOp::ArgMin(_) => Self::limits(dtype).1,
        }
    }
}

macro_rules! real_classes {
    ($($class:ty: $wide:ty, $plus:path, $times:path, $limits:expr;)*) => {$(
        impl Class for $class {
            const ONE: Self = 1 as $class;
            type Wide = $wide;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            #[inline(always)]
            fn exceeds(self, other: Self) -> bool {
                self > other
            }

            fn limits(dtype: DType) -> (Self, Self) {
                dtype.integer_range().map_or($limits, |(least, greatest)| (least as $class, greatest as $class))
            }

            #[inline(always)]
            fn narrowed(wide: $wide) -> Self {
                wide as $class
            }
        }
    )*};
}

real_classes! {
    f32: f64, std::ops::Add::add, std::ops::Mul::mul, (f32::NEG_INFINITY, f32::INFINITY);
    f64: f64, std::ops::Add::add, std::ops::Mul::mul, (f64::NEG_INFINITY, f64::INFINITY);
    i64: i64, i64::wrapping_add, i64::wrapping_mul, (i64::MIN, i64::MAX);
    u64: u64, u64::wrapping_add, u64::wrapping_mul, (0, u64::MAX);
    u8: u8, u8::wrapping_add, u8::wrapping_mul, (u8::MIN, u8::MAX);
    u16: u16, u16::wrapping_add, u16::wrapping_mul, (u16::MIN, u16::MAX);
    u32: u32, u32::wrapping_add, u32::wrapping_mul, (u32::MIN, u32::MAX);
    i8: i8, i8::wrapping_add, i8::wrapping_mul, (i8::MIN, i8::MAX);
    i16: i16, i16::wrapping_add, i16::wrapping_mul, (i16::MIN, i16::MAX);
    i32: i32, i32::wrapping_add, i32::wrapping_mul, (i32::MIN, i32::MAX);
}

/// The checker lets no op order complex numbers.
impl Class for Complex {
    const ONE: Self = Complex { re: 1.0, im: 0.0 };
    type Wide = Complex;

    fn plus(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }

    fn times(self, other: Self) -> Self {
        let [a, b, c, d] = [self.re, self.im, other.re, other.im].map(f64::from);
        Complex { re: (a * c - b * d) as f32, im: (a * d + b * c) as f32 }
    }

    fn exceeds(self, _: Self) -> bool {
        false
    }

    fn limits(_: DType) -> (Self, Self) {
        Default::default()
    }

    fn narrowed(wide: Complex) -> Self {
        wide
    }
}

/// Evaluates `$body` with `$class` as the type in which `$dtype` computes.
macro_rules! with_class {
    ($dtype:expr, $class:ident => $body:expr) => {{
        use $crate::DType::*;
        match $dtype {
            F16 | BF16 | F32 => {
                type $class = f32;
                $body
            }
            F64 => {
                type $class = f64;
                $body
            }
            I8 | I16 | I32 | I64 => {
                type $class = i64;
                $body
            }
            Bool | U8 | U16 | U32 | U64 => {
                type $class = u64;
                $body
            }
            C64 => {
                type $class = $crate::Complex;
                $body
            }
        }
    }};
}

/// As [`with_class`], but a narrow integer is its own class.
macro_rules! with_number {
    ($dtype:expr, $class:ident => $body:expr) => {
        with_number!(@arms $dtype, $class, $body, U8 u8, U16 u16, U32 u32, I8 i8, I16 i16, I32 i32)
    };
    (@arms $dtype:expr, $class:ident, $body:expr, $($narrow:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$narrow => {
                type $class = $rust;
                $body
            })*
            other => with_class!(other, $class => $body),
        }
    };
}

/// Evaluates `$body` with `$combine` as the function of a `ReduceOp`, known to the compiler.
macro_rules! with_combine {
    ($op:expr, $class:ty, $combine:ident => $body:expr) => {{
        use $crate::ReduceOp::*;
        use $crate::backend::native::kernels::class::Class;
        match $op {
            Sum => {
                let $combine = <$class as Class>::plus;
                $body
            }
            Prod => {
                let $combine = <$class as Class>::times;
                $body
            }
            Max | ArgMax(_) => {
                let $combine = <$class as Class>::maximum;
                $body
            }
            Min | ArgMin(_) => {
                let $combine = <$class as Class>::minimum;
                $body
            }
        }
    }};
}

pub(in crate::backend::native) use {with_class, with_combine, with_number};
