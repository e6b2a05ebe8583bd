//! Pooling over windows, and over whole images.

use super::prelude::*;
use super::reduce::range_of;
use super::window::Geometry;
use crate::ops::reduce::Axes;
use crate::ops::window::{Pool, Window};

pub(super) const OPS: Family = &[
    ("MaxPool", Many(max_pool)),
    ("AveragePool", Float(average_pool)),
    ("LpPool", Float(|n, x| lp(n, x, &|powers| Ok(pool(powers, Pool::Sum, &geometries(n, x)?.1))))),
    ("GlobalMaxPool", Map(|x| x.max(spatial_axes(x)))),
    ("GlobalAveragePool", Map(|x| x.mean(spatial_axes(x)))),
    ("GlobalLpPool", Float(|n, x| lp(n, x, &|powers| Ok(powers.sum(spatial_axes(x)))))),
];

pub(super) fn spatial_axes(x: Wire) -> Axes {
    keepdims((2..x.rank() as i64).collect::<Vec<_>>())
}

/// The geometry as stated, and with the padding that `ceil_mode` adds for a last window that hangs over the end.
fn geometries(n: &Node, x: Wire) -> Result<(Geometry, Geometry)> {
    let stated = Geometry::over(n, x, n.ints("kernel_shape").ok_or_else(|| lacks("kernel_shape"))?)?;
    let mut whole = stated.clone();
    if n.flag("ceil_mode") && stated.auto_pad == "NOTSET" {
        for (axis, size) in fit::split_shape(x, 2).1.into_iter().enumerate() {
            let [before, after] = stated.padding[axis];
            let stride = stated.strides[axis];
            let span = stated.span(axis);
            // No window may start in the padding after the axis.
            let last = (-(span - size - before - after).floor_div(stride)).min((size + before - 1).floor_div(stride));
            whole.padding[axis][1] = (last * stride + span - size - before).max(after);
        }
    }
    Ok((stated, whole))
}

/// The window over every axis, with its padding if that is fixed.
fn window(geometry: &Geometry) -> Window {
    let all = |spatial: &[i64]| [&[1, 1], spatial].concat();
    let window = Window::new(all(&geometry.kernel)).strides(all(&geometry.strides)).dilation(all(&geometry.dilation));
    match geometry.fixed_padding() {
        Some(padding) => window.padding([vec![[0, 0]; 2], padding].concat()),
        None => window,
    }
}

/// Padding takes no part in a maximum, and counts as zeros otherwise.
fn pool<'g>(x: Wire<'g>, kind: Pool, geometry: &Geometry) -> Wire<'g> {
    let identity = if kind == Pool::Max { range_of(x.dtype())[0] } else { 0.into() };
    let x = if geometry.fixed_padding().is_some() { x } else { geometry.pad(x, identity) };
    x.reduce_window(kind, window(geometry))
}

pub(super) fn average_pool<'g>(n: &Node<'_, 'g>, x: Wire<'g>) -> Result<Wire<'g>> {
    let (stated, whole) = geometries(n, x)?;
    let counts_padding = n.flag("count_include_pad");
    if counts_padding && whole.padding == stated.padding {
        return Ok(pool(x, Pool::Mean, &whole));
    }
    if !counts_padding && whole.fixed_padding().is_some() {
        return Ok(x.mean_window_unpadded(window(&whole)));
    }
    let ones = n.g.full(x.dtype(), [vec![Dim::ONE; 2], fit::split_shape(x, 2).1].concat(), 1);
    let counts = if counts_padding {
        // What `ceil_mode` hangs over the end never counts, as in PyTorch and ONNX Runtime.
        let overhang =
            whole.padding.iter().zip(&stated.padding).map(|(whole, stated)| [Dim::ZERO, whole[1] - stated[1]]);
        pool(stated.pad(ones, 1.into()), Pool::Sum, &Geometry { padding: overhang.collect(), ..whole.clone() })
    } else {
        pool(ones, Pool::Sum, &whole)
    };
    let sums = pool(x, Pool::Sum, &whole);
    Ok(sums / fit::stretchable(counts, &sums.shape()))
}

fn lp<'g>(n: &Node<'_, 'g>, x: Wire<'g>, sum: &dyn Fn(Wire<'g>) -> Result<Wire<'g>>) -> Result<Wire<'g>> {
    // In `f64`, where the powers have room.
    let p = n.int("p", 2) as f64;
    let total = sum(x.cast(DType::F64).abs().pow(p))?;
    // The root is infinitely steep at zero.
    let is_zero = total.eq(0);
    Ok(is_zero.select(0, is_zero.select(1, total).pow(1.0 / p)))
}

fn max_pool<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    let (x, by_columns) = (n.input(0), n.flag("storage_order"));
    let (_, geometry) = geometries(n, x)?;
    let peaks = pool(x, Pool::Max, &geometry);
    if !n.wants(1) {
        return Ok(vec![peaks]);
    }
    let mut perm: Vec<i64> = (0..x.rank() as i64).collect();
    if by_columns {
        perm[2..].reverse();
    }
    let positions = fit::counting(x, x.ty().count()).reshape(x.transpose(&perm[..]).shape()).transpose(perm);
    let windows = |x: Wire<'g>, padding: i64| {
        let taps: Dim = geometry.kernel.iter().map(|&size| Dim::from(size)).product();
        fit::reshape(geometry.pad(x, padding.into()).unfold(geometry.window()), [peaks.shape(), vec![taps]].concat())
    };
    let (values, positions) = (windows(x, 0), windows(positions, -1));
    let is_peak = positions.ge(0) & (values.eq(peaks.unsqueeze(-1)) | values.is_nan());
    Ok(vec![peaks, positions.take_along_axis(is_peak.argmax(keepdims(-1)), -1).squeeze(-1)])
}
