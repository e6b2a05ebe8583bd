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

use super::norm::Norm;
use crate::pretrained::DecoderState;
use crate::{Scope, Wire};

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
