//! As `q4_k`, with a fifth bit.

use super::q4_k::{MINIMUM, SCALE};
use crate::blocks::{Format, Integers, Meaning, Plane};

pub static FORMAT: Format = Format {
    name: "q5_k",
    gguf_type: 13,
    weights: 256,
    bytes: 176,
    run: 32,
    codes: Integers {
        planes: &[
            Plane { bits: 4, place: |k| (48 + k / 64 * 32 + k % 32, k / 32 % 2 * 4) },
            Plane { bits: 1, place: |k| (16 + k % 32, k / 32) },
        ],
        meaning: Meaning::Less(0),
    },
    scale: SCALE,
    minimum: Some(MINIMUM),
};
