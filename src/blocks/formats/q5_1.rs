//! Five bits above a minimum.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q5_1",
    gguf_type: 7,
    weights: 32,
    bytes: 24,
    run: 32,
    codes: Integers {
        planes: &[
            Plane { bits: 4, place: |k| (8 + k % 16, k / 16 * 4) },
            Plane { bits: 1, place: |k| (4 + k / 8, k % 8) },
        ],
        meaning: Meaning::Less(0),
    },
    scale: Factor::f16(0),
    minimum: Some(Factor::f16(2)),
};
