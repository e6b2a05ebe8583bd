//! A language model's table of embeddings, and its head.

use crate::nn::linear_no_bias;
use crate::pretrained::architectures::{Config, require_head};
use crate::{Result, Scope, Weights, Wire};

/// The map from states to logits, which may be the table of embeddings over again.
#[derive(Clone, Copy)]
pub(super) struct Head {
    tied: Option<bool>,
    /// What logits are multiplied by, and then how far from zero they are kept.
    pub scale: f64,
    pub cap: Option<f64>,
}

/// A model's table of embeddings, `f32[vocabulary, width]`.
pub(crate) struct Words<'g> {
    pub(super) table: Wire<'g>,
    is_head: bool,
    head: Head,
}

const HEAD: &str = "lm_head.weight";

impl Head {
    pub(super) fn read(config: &Config) -> Result<Head> {
        require_head(config, "ForCausalLM")?;
        config.only("is_causal", true)?;
        Ok(Head { tied: config.get("tie_word_embeddings")?, scale: 1.0, cap: None })
    }

    /// The table that has this name in the model's body. A tied model may store it, the head, or both; and a head that
    /// was trained apart from it counts, whatever the settings say.
    pub(super) fn words<'g>(
        &self,
        p: Scope<'g>,
        name: &str,
        shape: [usize; 2],
        weights: &Weights,
    ) -> Result<Words<'g>> {
        let is_table = |stored: &&str| *stored == name || stored.split_once('.').is_some_and(|(_, rest)| rest == name);
        let is_head = match (self.tied, weights.names().find(is_table)) {
            (Some(false), _) => false,
            _ if !weights.contains(HEAD) => true,
            (_, None) => return Ok(Words { table: p.builder().root().param(HEAD, shape), is_head: true, head: *self }),
            (Some(true), Some(table)) => weights.get(table)? == weights.get(HEAD)?,
            (None, Some(_)) => false,
        };
        Ok(Words { table: p.param(name, shape), is_head, head: *self })
    }
}

impl<'g> Words<'g> {
    pub(super) fn logits(&self, x: Wire<'g>) -> Wire<'g> {
        let logits = match self.is_head {
            true => x.matmul(self.table.t()),
            false => linear_no_bias(x.builder().scope("lm_head"), x, self.table.dim(0)),
        };
        let logits = if self.head.scale == 1.0 { logits } else { logits * self.head.scale };
        self.head.cap.map_or(logits, |cap| (logits / cap).tanh() * cap)
    }
}
