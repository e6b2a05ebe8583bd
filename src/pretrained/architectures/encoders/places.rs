//! Where tokens lie, in the forms that attention takes.

use serde_json::json;

use super::Config;
use crate::pretrained::State;
use crate::pretrained::architectures::rotary::Rotary;
use crate::{DType, Result, Wire};

/// `0, 1, ..` for each token of `[batch, length, ..]`.
pub(super) fn positions(x: Wire<'_>) -> Wire<'_> {
    x.builder().arange(DType::I64, 0, x.dim(1), 1)
}

/// How far each query lies after each key, `i64[length, length]`.
pub(super) fn offsets(x: Wire<'_>) -> Wire<'_> {
    let positions = positions(x);
    positions.unsqueeze(1) - positions
}

/// From one section of rotary settings. `base` applies if the section is absent or names none.
pub(super) fn read_rotary(section: Option<Config>, base: f64, context: usize) -> Result<Rotary> {
    Rotary::of_section(&Config::default(), &section.unwrap_or_default().or(json!({"rope_theta": base})), context)
}

/// Queries, keys and values, with the first two turned by their positions.
pub(super) fn turned<'g>(rotary: &Rotary, [q, k, v]: [Wire<'g>; 3]) -> [Wire<'g>; 3] {
    let mut whole_texts = State::of_whole_texts(q.builder(), None);
    [rotary.turn(q, &mut whole_texts), rotary.turn(k, &mut whole_texts), v]
}
