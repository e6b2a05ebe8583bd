//! The learning rate over a run.

use std::f64::consts::PI;

/// How the learning rate falls once it has warmed up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decay {
    /// It stays.
    #[default]
    None,
    /// Along a line, to zero at the end of the run.
    Linear,
    /// Along half a cosine, to zero at the end of the run.
    Cosine,
    /// As one over the root of the steps taken, which needs no end.
    InverseSqrt,
}

impl Decay {
    pub(super) fn name(self) -> &'static str {
        ["none", "linear", "cosine", "inverse-sqrt"][self as usize]
    }

    pub(super) fn needs_an_end(self) -> bool {
        matches!(self, Decay::Linear | Decay::Cosine)
    }

    /// The share of the full rate in the step after `taken`, in a run of `steps`.
    pub(super) fn share(self, warmup: u64, taken: u64, steps: u64) -> f64 {
        if taken < warmup {
            return (taken + 1) as f64 / warmup as f64;
        }
        let elapsed = ((taken - warmup) as f64 / steps.saturating_sub(warmup) as f64).min(1.0);
        match self {
            Decay::None => 1.0,
            Decay::Linear => 1.0 - elapsed,
            Decay::Cosine => 0.5 * (1.0 + libm::cos(PI * elapsed)),
            Decay::InverseSqrt => (warmup.max(1) as f64 / (taken + 1) as f64).sqrt(),
        }
    }
}
