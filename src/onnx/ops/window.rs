//! The attributes that convolutions and pools share.

use super::prelude::*;
use super::slice::padded;
use crate::ops::window::Window;

/// How a window slides over the spatial axes of `[n, c, ...]`. Every list has an entry for each such axis.
#[derive(Clone)]
pub(super) struct Geometry {
    pub kernel: Vec<i64>,
    pub strides: Vec<i64>,
    pub dilation: Vec<i64>,
    /// As stated; zero when `auto_pad` is to choose.
    pub padding: Vec<[Dim; 2]>,
    pub auto_pad: &'static str,
}

/// An attribute with `count` entries, none less than `least`, which is also their default.
pub(super) fn per_axis(n: &Node, name: &str, count: usize, least: i64) -> Result<Vec<i64>> {
    let values = n.ints(name).unwrap_or_else(|| vec![least; count]);
    ensure!(values.len() == count, Attribute, "needs {count} numbers in `{name}`, not {}", values.len());
    ensure!(values.iter().all(|&value| value >= least), Attribute, "needs `{name}` to be at least {least}");
    Ok(values)
}

impl Geometry {
    pub fn of(n: &Node, kernel: Vec<i64>) -> Result<Geometry> {
        let rank = kernel.len();
        let auto_pad = match n.text("auto_pad").as_deref() {
            Some("") => "NOTSET",
            _ => n.word("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?,
        };
        let pads = per_axis(n, "pads", 2 * rank, 0)?;
        let pair = |axis: usize| {
            [pads[axis], pads[rank + axis]].map(|pad| Dim::from(if auto_pad == "NOTSET" { pad } else { 0 }))
        };
        let strides = per_axis(n, "strides", rank, 1)?;
        let dilation = per_axis(n, "dilations", rank, 1)?;
        Ok(Geometry { kernel, strides, dilation, padding: (0..rank).map(pair).collect(), auto_pad })
    }

    /// The geometry of a window that slides over `x`, with the padding that `auto_pad` asks for.
    pub fn over(n: &Node, x: Wire, kernel: Vec<i64>) -> Result<Geometry> {
        ensure!(x.rank() == kernel.len() + 2, Shape, "has a window of {} axes for {}", kernel.len(), x.ty());
        let mut geometry = Geometry::of(n, kernel)?;
        if geometry.auto_pad.starts_with("SAME") {
            for (axis, size) in fit::split_shape(x, 2).1.into_iter().enumerate() {
                let last_start = (size - 1).floor_div(geometry.strides[axis]) * geometry.strides[axis];
                geometry.padding[axis] = geometry.halves(last_start + geometry.span(axis) - size);
            }
        }
        Ok(geometry)
    }

    /// The distance that a window covers.
    pub fn span(&self, axis: usize) -> Dim {
        (Dim::from(self.kernel[axis]) - 1) * self.dilation[axis] + 1
    }

    /// Some padding shared between the two ends.
    pub fn halves(&self, total: Dim) -> [Dim; 2] {
        let (total, half) = (total.max(0), total.max(0).floor_div(2));
        if self.auto_pad == "SAME_UPPER" { [half, total - half] } else { [total - half, half] }
    }

    /// The padding as numbers, if it is the same for all sizes.
    pub fn fixed_padding(&self) -> Option<Vec<[i64; 2]>> {
        self.padding.iter().map(|[before, after]| Some([before.constant()?, after.constant()?])).collect()
    }

    pub fn pad<'g>(&self, x: Wire<'g>, value: Scalar) -> Wire<'g> {
        padded(x, &[&[[Dim::ZERO; 2]; 2], &self.padding[..]].concat(), value)
    }

    /// The window over the spatial axes, without padding.
    pub fn window(&self) -> Window {
        Window::new(&self.kernel[..]).strides(&self.strides[..]).dilation(&self.dilation[..])
    }
}
