//! Losses for training.

use crate::{CrossEntropy, DType, Wire};

/// The mean over rows of `-log(softmax(logits)[label])`, for logits `[.., classes]` and integer labels `[..]`.
///
/// A label that is no class is an error when the program runs. So is a negative one.
#[track_caller]
pub fn cross_entropy<'g>(logits: Wire<'g>, labels: Wire<'g>) -> Wire<'g> {
    cross_entropy_with(logits, labels, CrossEntropy::default())
}

/// [`cross_entropy`] with an ignored label or smoothing. The mean is over the rows that count, and zero if none does.
#[track_caller]
pub fn cross_entropy_with<'g>(logits: Wire<'g>, labels: Wire<'g>, settings: CrossEntropy) -> Wire<'g> {
    let losses = logits.cross_entropy(labels, settings.clone());
    let Some(counted) = settings.counted(labels) else { return losses.mean(..) };
    let count = counted.broadcast(losses.shape()).cast(DType::I64).sum(..);
    let wide = losses.dtype().widened();
    (losses.cast(wide).sum(..) / count.maximum(1).cast(wide)).cast(losses.dtype())
}
