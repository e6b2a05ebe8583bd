//! Four bits above a minimum, in eight runs whose scales and minimums have six bits.

use crate::blocks::{Factor, Format, Integers, Meaning, Plane, Unit};

/// The first four runs have a byte each for the scale and the minimum, whose top two bits belong to the last four.
pub(super) const SCALE: Factor = Factor {
    unit: Unit::F16(0),
    multiples: Some(Integers {
        planes: &[
            Plane { bits: 4, place: |run| if run < 4 { (4 + run, 0) } else { (8 + run, 0) } },
            Plane { bits: 2, place: |run| if run < 4 { (4 + run, 4) } else { (run, 6) } },
        ],
        meaning: Meaning::Less(0),
    }),
};

pub(super) const MINIMUM: Factor = Factor {
    unit: Unit::F16(2),
    multiples: Some(Integers {
        planes: &[
            Plane { bits: 4, place: |run| if run < 4 { (8 + run, 0) } else { (8 + run, 4) } },
            Plane { bits: 2, place: |run| if run < 4 { (8 + run, 4) } else { (4 + run, 6) } },
        ],
        meaning: Meaning::Negated,
    }),
};

pub static FORMAT: Format = Format {
    name: "q4_k",
    gguf_type: 12,
    weights: 256,
    bytes: 144,
    run: 32,
    codes: Integers {
        planes: &[Plane { bits: 4, place: |k| (16 + k / 64 * 32 + k % 32, k / 32 % 2 * 4) }],
        meaning: Meaning::Less(0),
    },
    scale: SCALE,
    minimum: Some(MINIMUM),
};
