//! The block that works on each token alone.

use super::super::transformer::Trunk;
use crate::pretrained::architectures::{Activation, Config, activation, dense, output_of, project};
use crate::{Result, Scope, Wire};

#[derive(Clone, Copy)]
pub(crate) struct FeedForward {
    pub width: usize,
    pub hidden: usize,
    pub activation: Activation,
    pub has_bias: bool,
    pub names: FeedForwardNames,
}

/// The modules that a checkpoint saves the projections under. A block that is fused or ungated has no `gate`.
#[derive(Clone, Copy)]
pub(crate) struct FeedForwardNames {
    pub gate: &'static str,
    pub up: &'static str,
    pub down: &'static str,
}

impl FeedForward {
    /// Llama's, with the setting of this name for its hidden width.
    pub fn read(config: &Config, trunk: &Trunk, hidden: &str) -> Result<FeedForward> {
        Ok(FeedForward {
            width: trunk.width,
            hidden: config.size(hidden)?,
            activation: activation(config, config.either("hidden_activation", "hidden_act"), "silu")?,
            has_bias: config.get_or("mlp_bias", false)?,
            names: FeedForwardNames { gate: "gate_proj", up: "up_proj", down: "down_proj" },
        })
    }

    /// Gated (Shazeer, 2020).
    pub fn of<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let gate =
            output_of(p.at("act_fn"), (self.activation)(dense(p.at(self.names.gate), x, self.hidden, self.has_bias)));
        self.down(p, gate * dense(p.at(self.names.up), x, self.hidden, self.has_bias))
    }

    /// The same, where one projection gives the gate and then the other half.
    pub fn fused<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let [gate, up] = dense(p.at(self.names.up), x, 2 * self.hidden, self.has_bias).split_n(-1);
        self.down(p, (self.activation)(gate) * up)
    }

    pub fn ungated<'g>(&self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        self.down(p, (self.activation)(dense(p.at(self.names.up), x, self.hidden, self.has_bias)))
    }

    fn down<'g>(&self, p: Scope<'g>, inner: Wire<'g>) -> Wire<'g> {
        output_of(p, project(p.at(self.names.down), inner, self.width, self.has_bias))
    }
}
