//! The Rust type of each dtype's elements.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use half::{bf16, f16};

use crate::types::{DType, Scalar};

/// An element of dtype `c64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Complex {
    /// The real part.
    pub re: f32,
    /// The imaginary part.
    pub im: f32,
}

/// A Rust type that tensors hold: `bool`, the integers, [`f16`](struct@f16), [`bf16`], `f32`, `f64` and [`Complex`].
pub trait Element: Literal + NoUninit + CheckedBitPattern + Default + PartialEq + Send + Sync {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

/// Conversion to and from literals. Unnameable outside the crate, which seals [`Element`].
pub trait Literal: Sized {
    /// The nearest element to a value that fits the dtype.
    fn from_scalar(value: Scalar) -> Self;
    fn to_scalar(self) -> Scalar;
}

/// An f32 from which a second rounding, to a half, gives what one rounding of `value` would.
pub(crate) fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

macro_rules! elements {
    ($($dtype:ident $rust:ty: |$value:ident| $from:expr, $to:expr;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl Literal for $rust {
            fn from_scalar($value: Scalar) -> Self {
                $from
            }

            fn to_scalar(self) -> Scalar {
                let $value = self;
                $to
            }
        }
    )*};
}

macro_rules! integer_elements {
    ($($dtype:ident $rust:ty),*) => { elements!($($dtype $rust: |x| x.to_integer().unwrap_or(0) as $rust, x.into();)*); };
}

integer_elements!(U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64);
elements! {
    Bool bool: |x| x.to_f64() != 0.0, x.into();
    F16 f16: |x| f16::from_f32(round_to_odd(x.to_f64())), x.to_f64().into();
    BF16 bf16: |x| bf16::from_f32(round_to_odd(x.to_f64())), x.to_f64().into();
    F32 f32: |x| if let Scalar::Int(whole) = x { whole as f32 } else { x.to_f64() as f32 }, x.into();
    F64 f64: |x| x.to_f64(), x.into();
    C64 Complex: |x| Complex { re: x.to_f64() as f32, im: if let Scalar::Complex(_, im) = x { im as f32 } else { 0.0 } },
        Scalar::Complex(x.re.into(), x.im.into());
}

/// Evaluates `$body` with `$element` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        $crate::tensor::with_element!(@arms $dtype, $element, $body,
            Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64, C64 $crate::Complex)
    };
    (@arms $dtype:expr, $element:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $element = $rust;
                $body
            })*
        }
    };
}

pub(crate) use with_element;

impl Scalar {
    /// The value that an element of `dtype` stores for this one. An integer must fit; a float may become infinite.
    pub(crate) fn rounded_to(self, dtype: DType) -> Scalar {
        with_element!(dtype, T => T::from_scalar(self).to_scalar())
    }
}
