//! One layout for the weights of experts, however a checkpoint stores them: `experts.gate_proj.weight`, and the same
//! for `up_proj` and `down_proj`, each `[experts, outputs, inputs]`. Nothing is read until it is needed.

use std::collections::BTreeMap;

use super::reshaping::{joined, sizes, some_rows};
use crate::Weights;
use crate::error::{Result, ensure};
use crate::weights::Stored;

const PROJECTIONS: [(&str, &str); 3] = [("w1", "gate_proj"), ("w3", "up_proj"), ("w2", "down_proj")];

/// From `PREFIX.experts.7.w1.weight`: the name of its stack, and 7.
fn place_in_stack(name: &str) -> Option<(String, usize)> {
    let (prefix, rest) = name.strip_suffix(".weight")?.split_once(".experts.")?;
    let (number, own) = rest.split_once('.')?;
    let (_, projection) = PROJECTIONS.iter().find(|(short, long)| [short, long].contains(&&own))?;
    Some((format!("{prefix}.experts.{projection}.weight"), number.parse().ok()?))
}

/// Stacks the matrices that are stored one by one, and parts the stacks that hold gates above their other halves.
pub(super) fn experts(mut weights: Weights) -> Result<Weights> {
    let mut stacks: BTreeMap<String, BTreeMap<usize, Stored>> = BTreeMap::new();
    for (name, stored) in weights.take_stored() {
        let is_stack = stored.ty().is_ok_and(|ty| ty.rank() == 3);
        let prefix =
            |endings: [&str; 2]| endings.into_iter().find_map(|end| name.strip_suffix(end)).filter(|_| is_stack);
        if let Some((stack, number)) = place_in_stack(&name) {
            stacks.entry(stack).or_default().insert(number, stored);
        } else if let Some(prefix) = prefix([".experts.gate_up_proj", ".input_linear.weight"]) {
            let rows = sizes(&stored)?[1] / 2;
            for (projection, first) in [("gate_proj", 0), ("up_proj", rows)] {
                weights.insert_stored(
                    format!("{prefix}.experts.{projection}.weight"),
                    some_rows(&stored, first, 1, rows)?,
                );
            }
        } else if let Some(prefix) = prefix([".experts.down_proj", ".output_linear.weight"]) {
            weights.insert_stored(format!("{prefix}.experts.down_proj.weight"), stored);
        } else {
            weights.insert_stored(name, stored);
        }
    }
    for (name, matrices) in stacks {
        let missing = matrices.keys().enumerate().find(|(place, number)| place != *number);
        ensure!(missing.is_none(), Weights, "the weights lack an expert's part of `{name}`");
        let stack =
            joined(matrices.into_values().collect(), true).map_err(|error| error.note(format!("in `{name}`")))?;
        weights.insert_stored(name, stack);
    }
    Ok(weights)
}
