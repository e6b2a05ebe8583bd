//! Common layers, with params named and laid out as PyTorch's, so that its checkpoints load as they are.
//!
//! A layer is a function that declares its params in the [`Scope`] `p`, and takes its input's width from the wire.
//!
//! ```
//! use marline::{Builder, nn};
//!
//! let g = Builder::new();
//! let hidden = nn::linear(g.scope("hidden"), g.input("x", "f32[batch, 64]"), 32).relu();
//! let logits = nn::linear(g.scope("head"), hidden, 10);
//! let diagram = g.finish([("loss", nn::cross_entropy(logits, g.input("label", "i64[batch]")))])?;
//! assert_eq!(diagram.params()[0].name(), "hidden.weight");
//! assert_eq!(diagram.params()[0].ty().to_string(), "f32[32, 64]");
//! # Ok::<(), marline::Error>(())
//! ```

mod loss;

pub use loss::{cross_entropy, cross_entropy_with};

use crate::{Conv, Dim, Scope, Wire};

/// `x @ weight.T + bias`, with `weight` of `[outputs, inputs]`.
#[track_caller]
pub fn linear<'g>(p: Scope<'g>, x: Wire<'g>, outputs: impl Into<Dim>) -> Wire<'g> {
    let outputs = outputs.into();
    linear_no_bias(p, x, outputs) + p.param("bias", [outputs])
}

/// `x @ weight.T`, with `weight` of `[outputs, inputs]`.
#[track_caller]
pub fn linear_no_bias<'g>(p: Scope<'g>, x: Wire<'g>, outputs: impl Into<Dim>) -> Wire<'g> {
    x.matmul(p.param("weight", (outputs.into(), x.dim(-1))).t())
}

/// The rows that `ids` name in a `weight` of `[count, width]`.
#[track_caller]
pub fn embedding<'g>(p: Scope<'g>, ids: Wire<'g>, count: impl Into<Dim>, width: impl Into<Dim>) -> Wire<'g> {
    p.param("weight", [count.into(), width.into()]).gather(ids, 0)
}

/// [`Wire::layer_norm`] with a `weight` and a `bias`.
#[track_caller]
pub fn layer_norm<'g>(p: Scope<'g>, x: Wire<'g>, eps: f64) -> Wire<'g> {
    x.layer_norm(p.param("weight", [x.dim(-1)]), p.param("bias", [x.dim(-1)]), eps)
}

/// [`Wire::rms_norm`] with a `weight`.
#[track_caller]
pub fn rms_norm<'g>(p: Scope<'g>, x: Wire<'g>, eps: f64) -> Wire<'g> {
    x.rms_norm(p.param("weight", [x.dim(-1)]), eps)
}

/// [`Wire::batch_norm`] with a `weight`, a `bias`, a `running_mean` and a `running_var`, and a momentum of 0.1.
#[track_caller]
pub fn batch_norm<'g>(p: Scope<'g>, x: Wire<'g>, eps: f64) -> Wire<'g> {
    let channels = [x.dim(1)];
    let weight = p.param("weight", channels);
    let variance = p.param("running_var", channels);
    x.batch_norm(weight, p.param("bias", channels), p.param("running_mean", channels), variance, eps, 0.1)
}

/// Convolves `[batch, inputs, height, width]` with a `weight` of `[outputs, inputs, size, size]`, and adds a `bias`.
///
/// `padding` zeros go on each of the four sides. For groups, dilation or other ranks, use [`Wire::conv`].
#[track_caller]
pub fn conv2d<'g>(
    p: Scope<'g>,
    x: Wire<'g>,
    outputs: impl Into<Dim>,
    size: usize,
    stride: usize,
    padding: usize,
) -> Wire<'g> {
    let outputs = outputs.into();
    let filters = p.param("weight", (outputs, x.dim(1), size, size));
    x.conv(filters, Some(p.param("bias", [outputs])), square(stride, padding))
}

/// [`conv2d`] without the bias, as before a [`batch_norm`].
#[track_caller]
pub fn conv2d_no_bias<'g>(
    p: Scope<'g>,
    x: Wire<'g>,
    outputs: impl Into<Dim>,
    size: usize,
    stride: usize,
    padding: usize,
) -> Wire<'g> {
    x.conv(p.param("weight", (outputs.into(), x.dim(1), size, size)), None, square(stride, padding))
}

fn square(stride: usize, padding: usize) -> Conv {
    Conv::default().strides([stride as i64; 2]).padding([[padding as i64; 2]; 2])
}

/// From `[batch, length, heads * width]` to the `[batch, heads, length, width]` that [`Wire::attention`] takes.
#[track_caller]
pub fn split_heads(x: Wire<'_>, heads: impl Into<Dim>) -> Wire<'_> {
    let [batch, length, all] = x.shape_n();
    let heads = heads.into();
    x.reshape((batch, length, heads, all.floor_div(heads))).swap_axes(1, 2)
}

/// Undoes [`split_heads`].
#[track_caller]
pub fn merge_heads(x: Wire<'_>) -> Wire<'_> {
    let [batch, heads, length, width] = x.shape_n();
    x.swap_axes(1, 2).reshape((batch, length, heads * width))
}
