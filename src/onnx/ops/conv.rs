//! Convolutions and their adjoints.

use super::prelude::*;
use super::slice::padded;
use super::window::{Geometry, per_axis};
use crate::ops::conv::Conv;

pub(super) const OPS: Family = &[
    ("Conv", One(conv)),
    ("ConvTranspose", Float(conv_transpose)),
    ("Col2Im", One(col2im)),
    ("CausalConvWithState", Many(causal_conv)),
];

fn kernel_of(n: &Node, filters: Wire) -> Result<Vec<i64>> {
    let kernel: Option<Vec<i64>> = fit::split_shape(filters, 2).1.iter().map(|size| size.constant()).collect();
    let Some(kernel) = kernel else { bail!(Unsupported, "needs filters of a fixed size, not {}", filters.ty()) };
    let agrees = n.ints("kernel_shape").is_none_or(|stated| stated == kernel);
    ensure!(agrees, Attribute, "has a `kernel_shape` that is not that of its filters, {}", filters.ty());
    Ok(kernel)
}

/// The input, padded with `fill` if the padding depends on its size, and the settings to convolve it with.
pub(super) fn prepared<'g>(
    n: &Node<'_, 'g>,
    x: Wire<'g>,
    filters: Wire<'g>,
    fill: Option<Wire<'g>>,
) -> Result<(Wire<'g>, Conv)> {
    let geometry = Geometry::over(n, x, kernel_of(n, filters)?)?;
    let settings = settings(n, &geometry);
    let x = fit::sized(x, 1, filters.dim(1) * settings.groups);
    Ok(match (geometry.fixed_padding(), fill) {
        (Some(padding), _) => (x, settings.padding(padding)),
        (None, None) => (geometry.pad(x, 0.into()), settings),
        // Integers wrap, so this is exact.
        (None, Some(fill)) => (geometry.pad(x - fill, 0.into()) + fill, settings),
    })
}

fn settings(n: &Node, geometry: &Geometry) -> Conv {
    Conv::default().strides(&geometry.strides[..]).dilation(&geometry.dilation[..]).groups(n.int("group", 1))
}

fn conv<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, settings) = prepared(n, n.input(0), n.input(1), None)?;
    Ok(x.conv(n.input(1), n.optional(2), settings))
}

fn conv_transpose<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let filters = n.input(1);
    let geometry = Geometry::of(n, kernel_of(n, filters)?)?;
    let spatial = fit::split_shape(x, 2).1;
    ensure!(spatial.len() == geometry.kernel.len(), Shape, "cannot apply filters of {} to {}", filters.ty(), x.ty());
    let extra = per_axis(n, "output_padding", spatial.len(), 0)?;
    let stated = n.ints("output_shape");
    // What the op itself can cut off or add, and what is left for afterwards.
    let (mut padding, mut sizes, mut rest) = (Vec::new(), Vec::new(), vec![[Dim::ZERO; 2]; 2]);
    for (axis, &size) in spatial.iter().enumerate() {
        let covered = (size - 1) * geometry.strides[axis] + geometry.span(axis);
        let wanted = match &stated {
            Some(stated) => stated.iter().nth_back(spatial.len() - 1 - axis).map(|&size| Dim::from(size)),
            None => geometry.auto_pad.starts_with("SAME").then(|| size * geometry.strides[axis]),
        };
        let [before, after] = wanted.map_or(geometry.padding[axis], |wanted| {
            let total = covered + extra[axis] - wanted;
            [geometry.halves(total)[0], total - geometry.halves(total)[0]]
        });
        let after = after - extra[axis];
        let own_before = before.constant().unwrap_or(0).max(0);
        let own_after = after.constant().unwrap_or(0).max(1 - geometry.strides[axis]);
        padding.push([own_before, own_after.max(0)]);
        sizes.push(covered - own_before - own_after);
        rest.push([-before + own_before, -after + own_after]);
    }
    let x = fit::sized(x, 1, filters.dim(0));
    let y = padded(x.conv_transpose(filters, settings(n, &geometry).padding(padding), Some(&sizes)), &rest, 0.into());
    Ok(n.optional(2).map_or(y, |bias| y + fit::along(bias, y, 1)))
}

fn col2im<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (x, image, block) = (n.input(0), n.sizes(1), n.integers(2));
    let (image, geometry) = (image?, Geometry::of(n, block?)?);
    ensure!(image.len() == geometry.kernel.len(), Shape, "needs a block of {} axes", image.len());
    let kernel: Vec<Dim> = geometry.kernel.iter().map(|&size| size.into()).collect();
    let ([batch, rows, places], taps) = (x.shape_n(), fit::product(&kernel));
    let shape = [&[batch, rows.floor_div(taps)], &image[..]].concat();
    let window = geometry.window().padding(geometry.fixed_padding().unwrap_or_default());
    let unfolded = n.g.full(x.dtype(), &shape[..], 0).unfold(window.clone()).shape();
    Ok(fit::reshape(x.reshape((batch, shape[1], taps, places)).t(), unfolded).fold(window, shape))
}

/// A depthwise convolution that sees only the past, which it takes from a state and leaves in one.
fn causal_conv<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (x, filters, dilation) = (n.input(0), n.input(1), n.int("dilation", 1));
    let [batch, channels, length] = x.shape_n();
    let reach = (filters.dim(2) - 1) * dilation;
    let past = n
        .optional(3)
        .map_or_else(|| n.g.full(x.dtype(), (batch, channels, reach), 0), |past| fit::sized(past, 2, reach));
    let history = fit::sized(fit::concat(&[past, x], 2), 1, filters.dim(0));
    let Some(groups) = filters.dim(0).constant() else { bail!(Unsupported, "needs a fixed number of channels") };
    let y = widened(history).conv(filters, n.optional(2), Conv::default().dilation([dilation]).groups(groups));
    let y = if n.word("activation", &["none", "silu", "swish"])? == "none" { y } else { y.silu() };
    Ok(vec![y.cast(x.dtype()), history.narrow(2, length, reach)])
}
