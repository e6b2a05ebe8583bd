//! Where tokens lie, in the forms that attention takes.

use serde_json::{Map, json};

use super::Config;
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
    let section = section.unwrap_or_default();
    if section.raw("rope_theta").is_some() {
        return Rotary::read(&section, context);
    }
    section.only(section.either("rope_type", "type"), "default")?;
    let plain = Map::from_iter([("rope_theta".to_owned(), json!(base))]);
    Rotary::read(&Config::new("the rotary settings".into(), plain), context)
}

/// The cosines and sines that turn the queries and keys of `[batch, length, ..]`.
pub(super) fn turns<'g>(rotary: &Rotary, x: Wire<'g>, head_width: usize) -> [Wire<'g>; 2] {
    let angles = rotary.angles(positions(x), head_width);
    [angles.cos(), angles.sin()]
}
