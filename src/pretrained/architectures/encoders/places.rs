//! Where tokens lie, in the forms that attention takes.

use serde_json::json;

use super::Config;
use crate::nn::split_heads;
use crate::pretrained::DecoderState;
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

/// Whether each key lies within `reach` of each query, `bool[length, length]`. It takes a byte for each pair, where
/// [`offsets`] would take eight.
pub(super) fn are_near(x: Wire<'_>, reach: usize) -> Wire<'_> {
    let keys = positions(x);
    let reach = reach as i64;
    let queries = keys.unsqueeze(1);
    keys.ge(queries - reach) & keys.le(queries + reach)
}

/// From one section of rotary settings. `base` applies if the section is absent or names none.
pub(super) fn read_rotary(section: Option<Config>, base: f64, context: usize) -> Result<Rotary> {
    Rotary::of_section(&Config::default(), &section.unwrap_or_default().or(json!({"rope_theta": base})), context)
}

/// Queries, keys and values from one projection that holds all three, with the first two turned by their positions.
pub(super) fn turned_heads<'g>(rotary: &Rotary, fused: Wire<'g>, heads: usize, head_width: usize) -> [Wire<'g>; 3] {
    let [q, k, v] = fused.split_n(-1).map(|part| split_heads(part, heads));
    let turn = rotary.turn(fused, head_width, &mut DecoderState::of_whole_texts(fused.builder(), None));
    [turn.of(q), turn.of(k), v]
}
