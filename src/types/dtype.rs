//! The fourteen element types and how they promote.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, error, listed};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// `true` or `false`, in one byte.
    Bool,
    /// Unsigned, 8 bits.
    U8,
    /// Unsigned, 16 bits.
    U16,
    /// Unsigned, 32 bits.
    U32,
    /// Unsigned, 64 bits.
    U64,
    /// Signed, 8 bits.
    I8,
    /// Signed, 16 bits.
    I16,
    /// Signed, 32 bits.
    I32,
    /// Signed, 64 bits.
    I64,
    /// IEEE half precision.
    F16,
    /// Brain float: the upper half of an f32.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A complex number of two f32.
    C64,
}

use DType::*;

impl DType {
    /// Every dtype.
    pub const ALL: &[DType] = &[Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64];

    /// The name in graph files, such as `bf16`.
    pub fn name(self) -> &'static str {
        ["bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "c64"]
            [self as usize]
    }

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 | C64 => 8,
        }
    }

    /// One of the four real floating-point types.
    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// One of the eight integer types; `bool` is not.
    pub fn is_integer(self) -> bool {
        (U8..=I64).contains(&self)
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        (I8..=I64).contains(&self)
    }

    pub(crate) fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    /// The dtype in which an op on `self` and `other` computes.
    pub fn promote(self, other: DType) -> DType {
        match (self.min(other), self.max(other)) {
            (F16, BF16) => F32,
            (U64, signed) if signed.is_signed_integer() => F32,
            (unsigned @ (U8 | U16 | U32), signed) if signed.is_signed_integer() => {
                signed.max([I16, I32, I64][unsigned as usize - U8 as usize])
            }
            (_, wider) => wider,
        }
    }

    /// What a float-valued op makes of this dtype.
    pub(crate) fn float_valued(self) -> DType {
        if self < F16 { F32 } else { self }
    }

    /// The dtype in which this one computes and accumulates.
    pub(crate) fn widened(self) -> DType {
        if self.is_half() { F32 } else { self }
    }

    /// The least and greatest values of `bool` or an integer type.
    pub(crate) fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            Bool => Some((0, 1)),
            U8 | U16 | U32 | U64 => Some((0, (1 << bits) - 1)),
            I8 | I16 | I32 | I64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = Self::ALL.iter().copied();
        let unknown = || error!(Format, "unknown dtype `{name}`; the dtypes are {}", listed(all.clone()));
        all.clone().find(|dtype| dtype.name() == name).ok_or_else(unknown)
    }
}
