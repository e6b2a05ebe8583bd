//! Losses for training.

use crate::Wire;

/// The mean over rows of `-log(softmax(logits)[label])`, for logits `[.., classes]` and integer labels `[..]`.
///
/// A label that is no class is an error when the program runs. So is a negative one: no label means "ignore".
#[track_caller]
pub fn cross_entropy<'g>(logits: Wire<'g>, labels: Wire<'g>) -> Wire<'g> {
    // As an index, a negative label would count from the end.
    let positions = labels.check_index(logits.dim(-1));
    -logits.log_softmax(-1).take_along_axis(positions.unsqueeze(-1), -1).mean(..)
}
