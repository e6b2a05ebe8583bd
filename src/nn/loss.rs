//! Losses for training.

use crate::Wire;

/// The mean over rows of `-log(softmax(logits)[label])`, for logits `[.., classes]` and integer labels `[..]`.
#[track_caller]
pub fn cross_entropy<'g>(logits: Wire<'g>, labels: Wire<'g>) -> Wire<'g> {
    -logits.log_softmax(-1).take_along_axis(labels.unsqueeze(-1), -1).mean(..)
}
