//! Convolution over one, two or three spatial axes.

use super::prelude::*;
use super::window::Window;

op! {
    /// The settings of a [`conv`](Wire::conv): `Conv::default().strides([2, 2]).padding([[1, 1], [1, 1]])`.
    #[must_use]
    pub Conv "conv" {
        strides: Option<Vec<i64>> = None,
        dilation: Option<Vec<i64>> = None,
        padding: Option<Vec<[i64; 2]>> = None,
        groups: i64 = 1,
    }
}

impl Default for Conv {
    fn default() -> Conv {
        Conv { strides: None, dilation: None, padding: None, groups: 1 }
    }
}

impl Conv {
    /// The distance between windows, for each spatial axis.
    pub fn strides(self, strides: impl Into<Vec<i64>>) -> Conv {
        Conv { strides: Some(strides.into()), ..self }
    }

    /// The distance between a window's elements, for each spatial axis.
    pub fn dilation(self, dilation: impl Into<Vec<i64>>) -> Conv {
        Conv { dilation: Some(dilation.into()), ..self }
    }

    /// `[before, after]` zeros for each spatial axis.
    pub fn padding(self, padding: impl Into<Vec<[i64; 2]>>) -> Conv {
        Conv { padding: Some(padding.into()), ..self }
    }

    /// Splits the channels into this many groups, each with filters of its own.
    pub fn groups(self, groups: i64) -> Conv {
        Conv { groups, ..self }
    }

    /// How filters of this shape slide. A symbolic size comes out as 0, which no window accepts.
    pub(crate) fn window(&self, filters: &[Dim]) -> Window {
        let Conv { strides, dilation, padding, .. } = self.clone();
        let sizes = filters.iter().skip(2).map(|size| size.constant().unwrap_or(0)).collect();
        Window { sizes, strides, dilation, padding }
    }
}

impl Rule for Conv {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let taps: Dim = operands[1].shape()[1..].iter().copied().product();
        let biases = operands.len() - 2;
        results[0].count() * (taps * 2 + biases)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, w, groups) = (operands[0].shape(), operands[1].shape(), self.groups);
        ensure!((3..=5).contains(&x.len()), Shape, "needs an input [n, c, ...] with 1, 2 or 3 spatial axes");
        ensure!(w.len() == x.len(), Shape, "needs filters of rank {}, not {}", x.len(), w.len());
        ensure!(w[2..].iter().all(|size| size.constant().is_some()), Shape, "needs filters of a fixed size");
        ensure!(groups >= 1, Attribute, "cannot have {groups} groups");
        ensure!(w[1] * groups == x[1], Shape, "has filters for {} channels, but the input has {}", w[1] * groups, x[1]);
        check.require(groups.into(), Relation::Divides, w[0], "a number of groups that divides the filters")?;
        if let Some(bias) = operands.get(2) {
            ensure!(bias.shape() == [w[0]], Shape, "needs a bias of shape [{}], not {bias}", w[0]);
        }
        let positions = Type::new(check::floating(operands)?, self.window(w).positions(check, x)?);
        Ok(vec![positions.with_dim(1, w[0])])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, w, result) = (operands[0], operands[1], site.result().shape());
        if let Some(bias) = operands.get(2) {
            let per_channel = [vec![w.dim(0)], vec![Dim::ONE; result.len() - 2]].concat();
            return vec![x.conv(w, None, self.clone()) + bias.reshape(per_channel)];
        }
        let (batch, groups, channels) = (x.dim(0), self.groups, w.dim(1));
        let places: Dim = result[2..].iter().copied().product();
        let taps: Dim = w.shape().into_iter().skip(2).product();
        let patches = x.unfold(self.window(&w.shape())).reshape((batch, groups, channels, places, taps));
        let patches = patches.t().reshape((batch, groups, channels * taps, places));
        vec![w.reshape((groups, w.dim(0).floor_div(groups), channels * taps)).matmul(patches).reshape(result)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, y, dy), w) = (at.first(), at.operands[1]);
        let (batch, groups, channels, window) = (x.dim(0), self.groups, w.dim(1), self.window(&w.shape()));
        let [places, taps] = [y, w].map(|wire| wire.shape().into_iter().skip(2).product::<Dim>());
        let (filters, patches) = (w.dim(0).floor_div(groups), x.unfold(window.clone()));
        // A row for every place of every image, so that each gradient is one product for each group.
        let rows = patches.reshape((batch, groups, channels, places, taps)).transpose([1, 0, 3, 2, 4]);
        let rows = rows.reshape((groups, batch * places, channels * taps));
        let d_rows = dy.reshape((batch, groups, filters, places)).transpose([1, 0, 3, 2]);
        let d_rows = d_rows.reshape((groups, batch * places, filters));
        let d_patches = d_rows.matmul(w.reshape((groups, filters, channels * taps)));
        let d_patches = d_patches.reshape((groups, batch, places, channels, taps)).transpose([1, 0, 3, 2, 4]);
        Derivative::of([
            d_patches.reshape(patches.shape()).fold(window, x.shape()),
            d_rows.t().matmul(rows).reshape(w.shape()),
            d_rows.sum(1).reshape([w.dim(0)]),
        ])
    }
}

impl<'g> Wire<'g> {
    /// Convolves `[n, c, ...]` with filters `[out, c / groups, ...]`, and adds a bias `[out]`.
    #[track_caller]
    pub fn conv(self, filters: Wire<'g>, bias: Option<Wire<'g>>, settings: Conv) -> Wire<'g> {
        self.then(settings, &[&[filters], bias.as_slice()].concat())
    }
}
