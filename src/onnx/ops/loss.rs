//! Classification losses.

use super::prelude::*;

pub(super) const OPS: Family =
    &[("NegativeLogLikelihoodLoss", Float(negative_log_likelihood)), ("SoftmaxCrossEntropyLoss", Many(cross_entropy))];

fn negative_log_likelihood<'g>(n: &Node<'_, 'g>, log_probabilities: Wire<'g>) -> Result<Wire<'g>> {
    let labels = fit::shaped(n.input(1).unsqueeze(1), &fit::shape_with(log_probabilities, 1, 1));
    let counts = n.optional_int("ignore_index").map_or_else(|| labels.eq(labels), |ignored| labels.ne(ignored));
    let labels = counts.select(labels, 0);
    let weights = n.optional(2).map_or(counts, |weights| counts.select(weights.gather(labels, 0), 0));
    let weights = weights.cast(log_probabilities.dtype());
    let losses = counts.select(-log_probabilities.take_along_axis(labels, 1) * weights, 0);
    Ok(match n.word("reduction", &["mean", "sum", "none"])? {
        "mean" => losses.sum(..) / weights.sum(..),
        "sum" => losses.sum(..),
        _ => losses.squeeze(1),
    })
}

fn cross_entropy<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let log_probabilities = widened(n.input(0)).log_softmax(1);
    Ok([negative_log_likelihood(n, log_probabilities)?, log_probabilities].map(|y| y.cast(n.input(0).dtype())).into())
}
