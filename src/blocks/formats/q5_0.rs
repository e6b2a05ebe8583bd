//! Five bits around zero.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q5_0",
    gguf_type: 6,
    weights: 32,
    bytes: 22,
    run: 32,
    codes: Integers {
        planes: &[
            Plane { bits: 4, place: |k| (6 + k % 16, k / 16 * 4) },
            Plane { bits: 1, place: |k| (2 + k / 8, k % 8) },
        ],
        meaning: Meaning::Less(16),
    },
    scale: Factor::f16(0),
    minimum: None,
};
