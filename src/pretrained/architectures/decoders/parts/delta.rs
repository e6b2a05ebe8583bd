//! The gated delta net (Yang et al., 2024): linear attention that forgets at a learned rate, and overwrites what it
//! holds for a key.

use super::{Norm, by_head, short_conv, softplus};
use crate::nn::linear_no_bias;
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::{Activation, Config, activation, dense, output_of};
use crate::{Result, Scope, Wire};

const LENGTH_EPS: f64 = 1e-6;

#[derive(Clone, Copy)]
pub(crate) struct DeltaNet {
    pub key_heads: usize,
    pub key_width: usize,
    pub value_heads: usize,
    pub value_width: usize,
    pub taps: usize,
    pub activation: Activation,
    /// Whether value heads take the key heads in turn, as in a GGUF file, and not each for a run of neighbours.
    pub is_tiled: bool,
    /// At 2, a state can be reflected as well as erased.
    pub highest_rate: f64,
    pub norm: Norm,
    pub names: DeltaNames,
}

/// The modules whose names differ among checkpoints. All but the norm are projections.
#[derive(Clone, Copy)]
pub(crate) struct DeltaNames {
    pub decays: &'static str,
    pub rates: &'static str,
    pub gate: &'static str,
    pub norm: &'static str,
    pub output: &'static str,
}

impl DeltaNet {
    /// Qwen's.
    pub fn read(config: &Config, eps: f64) -> Result<DeltaNet> {
        let value_heads = config.size("linear_num_value_heads")?;
        Ok(DeltaNet {
            key_heads: config.divisor("linear_num_key_heads", value_heads)?,
            key_width: config.size("linear_key_head_dim")?,
            value_heads,
            value_width: config.size("linear_value_head_dim")?,
            taps: config.size_or("linear_conv_kernel_dim", 4)?,
            activation: activation(config, "hidden_act", "silu")?,
            is_tiled: config.get_or("_tiled_value_heads", false)?,
            highest_rate: 1.0,
            norm: Norm::new(eps),
            names: DeltaNames {
                decays: "in_proj_a",
                rates: "in_proj_b",
                gate: "in_proj_z",
                norm: "norm",
                output: "out_proj",
            },
        })
    }

    /// Of its queries, keys and values.
    pub fn widths(&self) -> [usize; 3] {
        [self.key_heads * self.key_width, self.key_heads * self.key_width, self.value_heads * self.value_width]
    }

    /// `qkv` are the projections of `x` to those, side by side.
    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>, qkv: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        let heads = self.value_heads;
        let size = self.key_width as f64;
        let mixed =
            (self.activation)(short_conv(p.at("conv1d"), qkv, self.taps, false, state)).split(-1, self.widths());
        // Keys have length one, and queries `1 / sqrt(size)`.
        let [q, k] = [(mixed[0], 1.0 / size), (mixed[1], size.sqrt().recip())].map(|(x, scale)| {
            let x = Norm::new(LENGTH_EPS / size).scaled(by_head(x, self.key_heads), scale);
            if self.is_tiled { self.for_each_value_head(x) } else { x }
        });
        let steps = softplus(dense(p.at(self.names.decays), x, heads, false) + p.param("dt_bias", [heads]));
        let decays = (-p.param("A_log", [heads]).exp() * steps).exp();
        let rates = dense(p.at(self.names.rates), x, heads, false).sigmoid() * self.highest_rate;
        let found = state.recur([q, k, by_head(mixed[2], heads)], decays, Some(rates));
        let gate = dense(p.at(self.names.gate), x, self.widths()[2], false);
        let gated = self.norm.of(p.at(self.names.norm), found).reshape(gate.shape()) * gate.silu();
        output_of(p, linear_no_bias(p.at(self.names.output), gated, x.dim(-1)))
    }

    fn for_each_value_head<'g>(&self, x: Wire<'g>) -> Wire<'g> {
        let [batch, length, heads, width] = x.shape_n();
        let tiles = x.unsqueeze(2).broadcast((batch, length, self.value_heads / self.key_heads, heads, width));
        tiles.reshape((batch, length, self.value_heads, width))
    }
}
