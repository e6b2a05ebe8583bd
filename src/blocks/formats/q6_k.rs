//! Six bits around zero, in sixteen runs whose scales are signed bytes.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane, Unit};

pub static FORMAT: Format = Format {
    name: "q6_k",
    gguf_type: 14,
    weights: 256,
    bytes: 210,
    run: 16,
    codes: Integers {
        planes: &[
            Plane { bits: 4, place: |k| (k / 128 * 64 + k % 64, k / 64 % 2 * 4) },
            Plane { bits: 2, place: |k| (128 + k / 128 * 32 + k % 32, k / 32 % 4 * 2) },
        ],
        meaning: Meaning::Less(32),
    },
    scale: Factor {
        unit: Unit::F16(208),
        multiples: Some(Integers {
            planes: &[Plane { bits: 8, place: |run| (192 + run, 0) }],
            meaning: Meaning::Signed,
        }),
    },
    minimum: None,
};
