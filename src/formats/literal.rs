//! Numbers as text, both ways, with no value changed in silence.

use super::memory;
use crate::error::{Result, ensure};
use crate::tensor::{Literal, Tensor, with_element};
use crate::types::{DType, Scalar};

/// A number, `true`, `false`, `nan` or `inf`, in any case. One too large for an f64 is not a number.
pub(super) fn parse(text: &str) -> Option<Scalar> {
    for (word, truth) in [("false", false), ("true", true)] {
        if text.eq_ignore_ascii_case(word) {
            return Some(Scalar::Bool(truth));
        }
    }
    // Spreadsheets write whole numbers as `7.00`, and the long ones must not pass through an f64.
    let whole =
        text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|b| b == b'0')).map_or(text, |(whole, _)| whole);
    match whole.parse::<i128>() {
        Ok(0) if text.starts_with('-') => Some(Scalar::Float(-0.0)),
        Ok(value) => Some(Scalar::Int(value)),
        Err(_) => {
            let value = text.parse::<f64>().ok()?;
            (value.is_finite() || !text.contains(|c: char| c.is_ascii_digit())).then_some(Scalar::Float(value))
        }
    }
}

/// Refuses a value that `dtype` would change by more than a float's rounding.
fn check_fit(value: Scalar, dtype: DType) -> Result<()> {
    const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let is_overflow = dtype.is_float() && !matches!(value, Scalar::Complex(..));
    let misfit = if is_overflow { "is too large for" } else { "does not fit" };
    ensure!(value.fits(dtype), Value, "{value} {misfit} {dtype}");
    let is_inexact = dtype.is_integer() && matches!(value, Scalar::Float(real) if real.abs() >= LARGEST_EXACT);
    ensure!(!is_inexact, Value, "{value} may have lost digits; write it in full to read it as {dtype}");
    Ok(())
}

/// A tensor's elements as a reader gathers them.
pub(super) struct Elements {
    dtype: DType,
    bytes: Vec<u8>,
}

impl Elements {
    pub fn new(dtype: DType) -> Elements {
        Elements { dtype, bytes: Vec::new() }
    }

    pub fn push(&mut self, value: Scalar) -> Result<()> {
        check_fit(value, self.dtype)?;
        with_element!(self.dtype, T => memory::extend(&mut self.bytes, bytemuck::bytes_of(&T::from_scalar(value))))
    }

    pub fn finish(self, shape: Vec<usize>) -> Result<Tensor> {
        Tensor::from_bytes(self.dtype, shape, &self.bytes)
    }
}

/// The JSON for an element of `dtype`, which reads back to the same bits.
pub(super) fn to_json(value: Scalar, dtype: DType) -> String {
    let real = |value: f64| {
        if !value.is_finite() {
            return format!("\"{}\"", value.to_string().to_lowercase());
        }
        let short = format!("{:?}", value as f32);
        // Readers round twice, to f64 and then to f32, which very rarely misses.
        let survives = dtype != DType::F64 && short.parse().is_ok_and(|read: f64| f64::from(read as f32) == value);
        if survives { short } else { format!("{value:?}") }
    };
    match value {
        Scalar::Bool(_) | Scalar::Int(_) => value.to_string(),
        Scalar::Float(value) => real(value),
        Scalar::Complex(re, im) => format!("[{}, {}]", real(re), real(im)),
    }
}
