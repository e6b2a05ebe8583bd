//! Four bits that choose among levels which lie closer near zero.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane};

pub(super) const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

pub static FORMAT: Format = Format {
    name: "iq4_nl",
    gguf_type: 20,
    weights: 32,
    bytes: 18,
    run: 32,
    codes: Integers {
        planes: &[Plane { bits: 4, place: |k| (2 + k % 16, k / 16 * 4) }],
        meaning: Meaning::Table(&LEVELS),
    },
    scale: Factor::f16(0),
    minimum: None,
};
