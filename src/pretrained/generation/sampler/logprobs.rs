//! The probabilities that logits stand for.

use crate::pretrained::Logprob;

/// A token this far below the best has under 1e-13 of its probability.
const NEGLIGIBLE: f32 = 30.0;

/// The logarithm of the sum of their exponentials.
pub(super) fn log_total(logits: &[f32]) -> f32 {
    let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let terms =
        logits.iter().filter(|&&logit| logit > top - NEGLIGIBLE).map(|logit| f64::from(libm::expf(logit - top)));
    top + libm::log(terms.sum()) as f32
}

/// That of one token, with those of the `top` likeliest.
pub(crate) fn logprob(logits: &[f32], token: u32, top: usize) -> Logprob {
    let total = log_total(logits);
    let mut best = Vec::new();
    if top > 0 {
        best.extend((0..).zip(logits).map(|(token, logit)| (token, logit - total)));
        let by_rank = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        best.select_nth_unstable_by(top.min(logits.len()) - 1, by_rank);
        best = best[..top.min(logits.len())].to_vec();
        best.sort_by(by_rank);
    }
    Logprob { token, logprob: logits[token as usize] - total, top: best }
}
