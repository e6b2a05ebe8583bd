//! Four-bit floats with a power of two for their scale.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane, Unit};

/// Twice each float's value, which is whole.
const DOUBLED: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

pub static FORMAT: Format = Format {
    name: "mxfp4",
    gguf_type: 39,
    weights: 32,
    bytes: 17,
    run: 32,
    codes: Integers {
        planes: &[Plane { bits: 4, place: |k| (1 + k % 16, k / 16 * 4) }],
        meaning: Meaning::Table(&DOUBLED),
    },
    scale: Factor { unit: Unit::Exponent(0), multiples: None },
    minimum: None,
};
