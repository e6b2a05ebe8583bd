//! Mamba 2 (Dao and Gu, 2024): a state space whose steps depend on the token, which is linear attention with decay.

use serde_json::Value;

use super::{Norm, by_head, short_conv, softplus};
use crate::pretrained::DecoderState;
use crate::pretrained::architectures::{Activation, Config, dense, output_of, project};
use crate::{Result, Scope, Wire};

#[derive(Clone, Copy)]
pub(crate) struct Mamba {
    pub heads: usize,
    pub head_width: usize,
    /// Of heads that share their `B` and `C`, and of channels that are normed together.
    pub groups: usize,
    pub state_width: usize,
    pub taps: usize,
    pub has_conv_bias: bool,
    pub has_bias: bool,
    pub activation: Activation,
    pub step_limits: [f64; 2],
    pub norm: Norm,
}

impl Mamba {
    /// Transformers writes an infinite limit as an object.
    pub fn read_step_limits(config: &Config) -> Result<[f64; 2]> {
        let limits: Option<(f64, Value)> = config.get(config.either("mamba_dt_limit", "time_step_limit"))?;
        let finite = |limit: Value| limit.as_f64().filter(|&limit| limit < f32::MAX.into()).unwrap_or(f64::INFINITY);
        Ok(limits.map_or([0.0, f64::INFINITY], |(least, most)| [least, finite(most)]))
    }

    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>, state: &mut DecoderState<'g>) -> Wire<'g> {
        let Mamba { heads, groups, step_limits: [least, most], .. } = *self;
        let inner = heads * self.head_width;
        let shared = groups * self.state_width;
        let projected = dense(p.at("in_proj"), x, 2 * (inner + shared) + heads, self.has_bias);
        let parts = projected.split(-1, [inner, inner + 2 * shared, heads]);
        let mixed = (self.activation)(short_conv(p.at("conv1d"), parts[1], self.taps, self.has_conv_bias, state));
        let mixed = mixed.split(-1, [inner, shared, shared]);
        let (input, b, c) = (by_head(mixed[0], heads), by_head(mixed[1], groups), by_head(mixed[2], groups));

        let steps = softplus(parts[2] + p.param("dt_bias", [heads])).maximum(least).minimum(most);
        let decays = (-p.param("A_log", [heads]).exp() * steps).exp();
        let found = state.recur([c, b, input * steps.unsqueeze(-1)], decays, None);
        let y = (found + input * p.param("D", [heads]).unsqueeze(-1)).reshape(parts[0].shape()) * parts[0].silu();
        let normed = self.norm.scaled(by_head(y, groups), 1.0).reshape(y.shape()) * p.param("norm.weight", [inner]);
        let width = x.dim(-1).constant().unwrap_or(0) as usize;
        output_of(p, project(p.at("out_proj"), normed, width, self.has_bias))
    }
}
