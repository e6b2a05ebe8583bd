//! The levels of `iq4_nl`, in eight runs whose scales have six bits.

use super::iq4_nl::LEVELS;
use crate::blocks::{Factor, Format, Integers, Meaning, Plane, Unit};

pub static FORMAT: Format = Format {
    name: "iq4_xs",
    gguf_type: 23,
    weights: 256,
    bytes: 136,
    run: 32,
    codes: Integers {
        planes: &[Plane { bits: 4, place: |k| (8 + k / 32 * 16 + k % 16, k / 16 % 2 * 4) }],
        meaning: Meaning::Table(&LEVELS),
    },
    scale: Factor {
        unit: Unit::F16(0),
        multiples: Some(Integers {
            planes: &[
                Plane { bits: 4, place: |run| (4 + run / 2, run % 2 * 4) },
                Plane { bits: 2, place: |run| (2 + run / 4, run % 4 * 2) },
            ],
            meaning: Meaning::Less(32),
        }),
    },
    minimum: None,
};
