//! Four bits around zero.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q4_0",
    gguf_type: 2,
    weights: 32,
    bytes: 18,
    run: 32,
    codes: Integers { planes: &[Plane { bits: 4, place: |k| (2 + k % 16, k / 16 * 4) }], meaning: Meaning::Less(8) },
    scale: Factor::f16(0),
    minimum: None,
};
