//! From tokens' states to a sentence's embedding, as a Sentence Transformers checkpoint describes it.

use serde::Deserialize;

use super::architectures::Encoded;
use super::config::Config;
use crate::error::{Result, bail};
use crate::hub::{Files, read_json};
use crate::{DType, Wire, keepdims};

pub(super) struct Pooling {
    first: Mode,
    /// Their results follow the first's, end to end.
    others: Vec<Mode>,
    normalises: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Cls,
    Max,
    Mean,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

impl Pooling {
    pub(super) fn read(files: &Files) -> Result<Pooling> {
        let modules = files.find("modules.json")?.map(|path| read_json::<Vec<Module>>(&path)).transpose()?;
        let (mut config, mut normalises) = (None, false);
        for Module { path, r#type } in modules.unwrap_or_default() {
            match r#type.rsplit('.').next() {
                Some("Transformer") if path.is_empty() => {}
                Some("Pooling") => config = Some(Config::require(files, &format!("{path}/config.json"))?),
                Some("Normalize") => normalises = true,
                _ => bail!(
                    Unsupported,
                    "modules.json of {files} has {type} in `{path}`, which is not supported\n  \
                     supported: Transformer in the model's own folder, Pooling, Normalize"
                ),
            }
        }
        let config = config.map_or_else(|| Config::optional(files, "1_Pooling/config.json"), Ok)?;
        let mut modes = modes(&config)?.into_iter();
        Ok(Pooling { first: modes.next().unwrap_or(Mode::Mean), others: modes.collect(), normalises })
    }

    /// The length of an embedding made from states of this width.
    pub(super) fn dimensions(&self, width: usize) -> usize {
        (1 + self.others.len()) * width
    }

    /// `f32[batch, dimensions]`
    pub(super) fn apply<'g>(&self, Encoded { states, is_token }: Encoded<'g>) -> Wire<'g> {
        let is_token = is_token.unsqueeze(2);
        let pool = |mode: &Mode| match mode {
            Mode::Cls => states.slice(1, 0),
            Mode::Max => is_token.select(states, f64::NEG_INFINITY).max(1),
            Mode::Mean => is_token.select(states, 0.0).sum(1) / is_token.cast(DType::F32).sum(1).maximum(1.0),
        };
        let pooled = self.others.iter().fold(pool(&self.first), |all, mode| all.concat(pool(mode), 1));
        if self.normalises { pooled / pooled.norm(keepdims(1)).maximum(1e-12) } else { pooled }
    }
}

fn modes(config: &Config) -> Result<Vec<Mode>> {
    config.only("include_prompt", true)?;
    if config.raw("pooling_mode").is_some() {
        return config.list("pooling_mode").map_err(|_| config.unsupported("pooling_mode", "cls, max, mean"));
    }
    for other in ["pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"] {
        if config.get_or(other, false)? {
            return Err(config.unsupported(other, "CLS, max and mean pooling"));
        }
    }
    let mut modes = Vec::new();
    for (name, mode) in [("cls_token", Mode::Cls), ("max_tokens", Mode::Max), ("mean_tokens", Mode::Mean)] {
        modes.extend(config.get_or(&format!("pooling_mode_{name}"), false)?.then_some(mode));
    }
    Ok(modes)
}
