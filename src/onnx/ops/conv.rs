//! Convolutions and their adjoints.

use super::prelude::*;
use super::slice::padded;
use super::window::{Geometry, per_axis};
use crate::ops::conv::Conv;

pub(super) const OPS: Family = &[
    ("Conv", One(|n| conv(n, n.input(0), n.input(1), n.optional(2)))),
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

pub(super) fn conv<'g>(n: &Node<'_, 'g>, x: Wire<'g>, filters: Wire<'g>, bias: Option<Wire<'g>>) -> Result<Wire<'g>> {
    let geometry = Geometry::over(n, x, kernel_of(n, filters)?)?;
    let groups = n.int("group", 1);
    let settings = Conv::default().strides(&geometry.strides[..]).dilation(&geometry.dilation[..]).groups(groups);
    let x = fit::sized(x, 1, filters.dim(1) * groups);
    Ok(match geometry.fixed_padding() {
        Some(padding) => x.conv(filters, bias, settings.padding(padding)),
        None => geometry.pad(x, 0.into()).conv(filters, bias, settings),
    })
}

/// Each input position gives a window of products, and `fold` adds the windows up.
fn conv_transpose<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let (filters, groups) = (n.input(1), Dim::from(n.int("group", 1)));
    let geometry = Geometry::of(n, kernel_of(n, filters)?)?;
    let (spatial, kernel) = (fit::split_shape(x, 2).1, fit::split_shape(filters, 2).1);
    ensure!(spatial.len() == kernel.len(), Shape, "cannot apply filters of {} to {}", filters.ty(), x.ty());
    let batch = x.dim(0);
    let inputs = filters.dim(0).floor_div(groups);
    let outputs = filters.dim(1);
    let (places, taps) = (fit::product(&spatial), fit::product(&kernel));
    let rows = fit::sized(x, 1, filters.dim(0)).reshape((batch, groups, inputs, places)).t();
    let windows = rows.matmul(filters.reshape((groups, inputs, outputs * taps)));
    let windows = windows.reshape((batch, groups, places, outputs, taps)).swap_axes(2, 3);

    let extra = per_axis(n, "output_padding", spatial.len(), 0)?;
    let stated = n.ints("output_shape");
    let mut shape = vec![batch, groups * outputs];
    let mut padding = vec![[Dim::ZERO; 2]; 2];
    let windows = windows.reshape([&shape[..], &spatial, &kernel].concat());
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
        shape.push(covered);
        padding.push([-before, -after + extra[axis]]);
    }
    let y = padded(windows.fold(geometry.window(), shape), &padding, 0.into());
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
