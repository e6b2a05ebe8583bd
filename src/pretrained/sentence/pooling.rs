//! From tokens' states to one vector for a text.

use serde::Deserialize;

use crate::pretrained::config::Config;
use crate::{DType, Result, Wire};

pub(super) struct Pooling {
    first: Mode,
    /// Their results follow the first's, end to end.
    others: Vec<Mode>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Cls,
    Max,
    Mean,
    #[serde(rename = "mean_sqrt_len_tokens")]
    SumOverRoot,
    /// Each token weighs as much as its position, counted from one.
    WeightedMean,
    LastToken,
}

/// Older checkpoints have a flag for each mode.
const FLAGS: [(&str, Mode); 6] = [
    ("pooling_mode_cls_token", Mode::Cls),
    ("pooling_mode_max_tokens", Mode::Max),
    ("pooling_mode_mean_tokens", Mode::Mean),
    ("pooling_mode_mean_sqrt_len_tokens", Mode::SumOverRoot),
    ("pooling_mode_weightedmean_tokens", Mode::WeightedMean),
    ("pooling_mode_lasttoken", Mode::LastToken),
];

impl Pooling {
    pub(super) fn read(config: &Config) -> Result<Pooling> {
        config.only("include_prompt", true)?;
        config.ignore(&["embedding_dimension", "word_embedding_dimension"]);
        let mut modes = Vec::new();
        for (flag, mode) in FLAGS {
            modes.extend(config.get_or(flag, false)?.then_some(mode));
        }
        if config.raw("pooling_mode").is_some() {
            let supported = "cls, max, mean, mean_sqrt_len_tokens, weightedmean, lasttoken";
            modes = config.list("pooling_mode").map_err(|_| config.unsupported("pooling_mode", supported))?;
        }
        let mut modes = modes.into_iter();
        Ok(Pooling { first: modes.next().unwrap_or(Mode::Mean), others: modes.collect() })
    }

    /// From `f32[batch, length, width]` and `bool[batch, length]` to `f32[batch, dimensions]`.
    pub(super) fn apply<'g>(&self, states: Wire<'g>, is_token: Wire<'g>) -> Wire<'g> {
        let is_token = is_token.unsqueeze(2);
        let tokens = || is_token.select(states, 0.0);
        let count = || is_token.cast(DType::F32).sum(1).maximum(1.0);
        let places = || {
            let places = states.builder().arange(DType::I64, 0, states.dim(1), 1) + 1;
            is_token.cast(DType::F32) * places.cast(DType::F32).unsqueeze(1)
        };
        let pool = |mode: &Mode| match mode {
            Mode::Cls => states.slice(1, 0),
            Mode::Max => is_token.select(states, f64::NEG_INFINITY).max(1),
            Mode::Mean => tokens().sum(1) / count(),
            Mode::SumOverRoot => tokens().sum(1) / count().sqrt(),
            Mode::WeightedMean => (tokens() * places()).sum(1) / places().sum(1).maximum(1.0),
            Mode::LastToken => places().lt(places().max(1).unsqueeze(1)).select(0.0, tokens()).sum(1),
        };
        self.others.iter().fold(pool(&self.first), |all, mode| all.concat(pool(mode), 1))
    }
}
