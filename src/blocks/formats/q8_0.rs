//! Signed bytes.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q8_0",
    gguf_type: 8,
    weights: 32,
    bytes: 34,
    run: 32,
    codes: Integers { planes: &[Plane { bits: 8, place: |k| (2 + k, 0) }], meaning: Meaning::Signed },
    scale: Factor::f16(0),
    minimum: None,
};
