//! The probabilities that logits stand for.

use super::argmax;
use crate::pretrained::{Logprob, TopLogprob};

const LANES: usize = 16;

/// The logarithm of the sum of their exponentials. A beam search takes it of every row, so it is written in lanes.
pub(crate) fn log_total(logits: &[f32]) -> f32 {
    let Some(top) = argmax(logits).map(|best| logits[best]) else { return f32::NEG_INFINITY };
    let mut total = 0.0;
    for block in logits.chunks(32 * LANES) {
        let (rows, tail) = block.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        for row in rows {
            for lane in 0..LANES {
                sums[lane] += weight(row[lane] - top);
            }
        }
        total += sums.into_iter().chain(tail.iter().map(|logit| weight(logit - top))).map(f64::from).sum::<f64>();
    }
    top + libm::log(total) as f32
}

/// The exponential of a number that is not positive, with no branch or call. NaN gives next to nothing.
#[inline(always)]
fn weight(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // The logarithm of 2 in two parts, the first so short that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = if x > -80.0 { x } else { -80.0 };
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let r = x - (rounded - ROUNDER) * LN_2[0] - (rounded - ROUNDER) * LN_2[1];
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    series * f32::from_bits((rounded.to_bits() << 23).wrapping_add(1f32.to_bits()))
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
    let top = best.into_iter().map(|(token, logprob)| TopLogprob { token, logprob }).collect();
    Logprob { token, logprob: logits[token as usize] - total, top }
}

#[test]
fn the_total_is_as_exact_as_an_f32() {
    let mut random = fastrand::Rng::with_seed(3);
    for (length, spread) in [(1, 1.0), (17, 200.0), (600, 3.0), (50_000, 30.0)] {
        let mut logits = Vec::from_iter((0..length).map(|_| (random.f32() - 0.5) * spread));
        let want = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
        logits.extend([f32::NEG_INFINITY, f32::NAN]);
        assert!((f64::from(log_total(&logits)) - want).abs() < 3e-7 * want.abs().max(1.0), "{length}");
    }
}
