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

    pub(super) fn check_ranks(&self, x: &[Dim], w: &[Dim]) -> Result<()> {
        ensure!((3..=5).contains(&x.len()), Shape, "needs an input [n, c, ...] with 1, 2 or 3 spatial axes");
        ensure!(w.len() == x.len(), Shape, "needs filters of rank {}, not {}", x.len(), w.len());
        ensure!(w[2..].iter().all(|size| size.constant().is_some()), Shape, "needs filters of a fixed size");
        ensure!(self.groups >= 1, Attribute, "cannot have {} groups", self.groups);
        Ok(())
    }

    /// What an input and filters of these shapes give.
    pub(super) fn result_shape(&self, check: &mut Check, x: &[Dim], w: &[Dim]) -> Result<Vec<Dim>> {
        self.check_ranks(x, w)?;
        let channels = w[1] * self.groups;
        ensure!(channels == x[1], Shape, "has filters for {channels} channels, but the input has {}", x[1]);
        check.require(self.groups.into(), Relation::Divides, w[0], "a number of groups that divides the filters")?;
        let mut shape = self.window(w).positions(check, x)?;
        shape[1] = w[0];
        Ok(shape)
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
        let shape = self.result_shape(check, operands[0].shape(), operands[1].shape())?;
        if let Some(bias) = operands.get(2) {
            ensure!(bias.shape() == [shape[1]], Shape, "needs a bias of shape [{}], not {bias}", shape[1]);
        }
        Ok(vec![Type::new(check::floating(operands)?, shape)])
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
        let ((x, _, dy), w) = (at.first(), at.operands[1]);
        Derivative::of([
            dy.conv_transpose(w, self.clone(), Some(&x.shape()[2..])),
            x.conv_filter_gradient(dy, self.window(&w.shape()), self.groups),
            dy.sum(Vec::from_iter((0..dy.rank() as i64).filter(|&axis| axis != 1))),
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
