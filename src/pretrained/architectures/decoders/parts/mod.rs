//! What the layers of language models are made of. Each part keeps the width of what it is given.

mod attention;
mod delta;
mod experts;
mod feed_forward;
mod kinds;
mod mamba;

pub(super) use attention::{AttentionNames, HeadNorms, SelfAttention};
pub(super) use delta::{DeltaNames, DeltaNet};
pub(super) use experts::{Experts, Router, Routes};
pub(super) use feed_forward::{FeedForward, FeedForwardNames};
pub(super) use kinds::{Kind, kinds, window};
pub(super) use mamba::Mamba;

use crate::pretrained::DecoderState;
use crate::pretrained::architectures::output_of;
use crate::{DType, Scope, Wire};

/// A root-mean-square norm.
#[derive(Clone, Copy)]
pub(super) struct Norm {
    pub eps: f64,
    /// Whether its weights are stored less one.
    pub is_centred: bool,
}

impl Norm {
    pub fn new(eps: f64) -> Norm {
        Norm { eps, is_centred: false }
    }

    pub fn of<'g>(self, p: Scope<'g>, x: Wire<'g>) -> Wire<'g> {
        let weight = p.param("weight", [x.dim(-1)]);
        output_of(p, x.rms_norm(if self.is_centred { weight + 1.0 } else { weight }, self.eps))
    }

    /// With one fixed weight for all channels.
    pub fn scaled(self, x: Wire, weight: f64) -> Wire {
        x.rms_norm(x.builder().full(DType::F32, [x.dim(-1)], weight), self.eps)
    }
}

/// Llama's layer: a mixer of tokens and then a feed-forward block, each added to the states after a norm of them.
pub(super) fn pre_normed<'g>(
    p: Scope<'g>,
    x: Wire<'g>,
    norm: Norm,
    mix: impl FnOnce(Wire<'g>) -> Wire<'g>,
    feed_forward: impl FnOnce(Wire<'g>) -> Wire<'g>,
) -> Wire<'g> {
    let x = x + mix(norm.of(p.at("input_layernorm"), x));
    x + feed_forward(norm.of(p.at("post_attention_layernorm"), x))
}

/// A causal convolution of each channel, with filters as PyTorch stores them.
pub(super) fn short_conv<'g>(
    p: Scope<'g>,
    x: Wire<'g>,
    taps: usize,
    has_bias: bool,
    state: &mut DecoderState<'g>,
) -> Wire<'g> {
    let y = state.convolve(x, p.param("weight", (x.dim(-1), 1, taps)).squeeze(1).t());
    if has_bias { y + p.param("bias", [x.dim(-1)]) } else { y }
}

/// From `[batch, length, heads * width]` to `[batch, length, heads, width]`.
pub(super) fn by_head(x: Wire, heads: usize) -> Wire {
    x.reshape((x.dim(0), x.dim(1), heads, x.dim(2).floor_div(heads)))
}

fn softplus(x: Wire) -> Wire {
    x.relu() + (-x.abs()).exp().log1p()
}
