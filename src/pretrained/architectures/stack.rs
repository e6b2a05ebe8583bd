//! The settings that every stack of transformer layers has.

use super::{Activation, Config, activation};
use crate::Result;

#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub(super) layers: usize,
    /// Of the state that passes from layer to layer.
    pub(super) width: usize,
    pub(super) heads: usize,
    /// The width inside a feed-forward block.
    pub(super) hidden: usize,
    pub(super) activation: Activation,
    /// Of the norms.
    pub(super) eps: f64,
}

impl Stack {
    /// Under the names and defaults that BERT brought in, and later encoders kept.
    pub(super) fn read_encoder(config: &Config) -> Result<Stack> {
        let width = config.size("hidden_size")?;
        Ok(Stack {
            layers: config.layers("num_hidden_layers")?,
            width,
            heads: config.divisor("num_attention_heads", width)?,
            hidden: config.size("intermediate_size")?,
            activation: activation(config, "hidden_act", "gelu")?,
            eps: config.get_or("layer_norm_eps", 1e-12)?,
        })
    }
}
