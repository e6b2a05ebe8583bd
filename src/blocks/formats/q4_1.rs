//! Four bits above a minimum.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q4_1",
    gguf_type: 3,
    weights: 32,
    bytes: 20,
    run: 32,
    codes: Integers { planes: &[Plane { bits: 4, place: |k| (4 + k % 16, k / 16 * 4) }], meaning: Meaning::Less(0) },
    scale: Factor::f16(0),
    minimum: Some(Factor::f16(2)),
};
