//! The two adjoints of a convolution: towards its input, and towards its filters.

use super::conv::Conv;
use super::prelude::*;
use super::window::Window;

op! {
    pub(crate) ConvTranspose "conv_transpose" {
        strides: Option<Vec<i64>> = None,
        dilation: Option<Vec<i64>> = None,
        padding: Option<Vec<[i64; 2]>> = None,
        groups: i64 = 1,
        sizes: Option<Vec<Dim>> = None,
    }
}

impl ConvTranspose {
    /// The convolution that this is the adjoint of.
    pub fn conv(&self) -> Conv {
        let ConvTranspose { strides, dilation, padding, groups, .. } = self.clone();
        Conv { strides, dilation, padding, groups }
    }
}

/// Requires `given` to be the shape that a convolution gives.
fn require_convolved(check: &mut Check, given: &Type, convolved: &[Dim]) -> Result<()> {
    let (need, wanted) = ("the shape that the convolution gives", given.with_shape(convolved));
    ensure!(given.rank() == wanted.rank(), Shape, "needs {need}, {wanted}, not {given}");
    given.shape().iter().zip(convolved).try_for_each(|(&has, &wants)| check.require(has, Relation::Equals, wants, need))
}

impl Rule for ConvTranspose {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count() * operands[1].shape()[1..].iter().copied().product::<Dim>() * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, w, conv) = (operands[0].shape(), operands[1].shape(), self.conv());
        conv.check_ranks(x, w)?;
        ensure!(w[0] == x[1], Shape, "has filters for {} channels, but the input has {}", w[0], x[1]);
        let covered = x[2..].iter().zip(conv.window(w).slidings()?).map(|(&places, axis)| {
            (places - 1) * axis.stride + (axis.dilation * (axis.size - 1) + 1) - (axis.before + axis.after)
        });
        let sizes = self.sizes.clone().unwrap_or_else(|| covered.collect());
        ensure!(
            sizes.len() + 2 == x.len(),
            Attribute,
            "needs `sizes` for each of {} axes, not {}",
            x.len() - 2,
            sizes.len()
        );
        check.sizes(&sizes)?;
        let shape = [vec![x[0], w[1] * self.groups], sizes].concat();
        let convolved = conv.result_shape(check, &shape, w)?;
        require_convolved(check, &operands[0], &convolved)?;
        Ok(vec![Type::new(check::floating(operands)?, shape)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    /// Each place gives a window of products, and `fold` adds the windows up.
    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, w, result) = (operands[0], operands[1], site.result().shape());
        let (batch, groups, channels, filters) = (x.dim(0), self.groups, w.dim(0).floor_div(self.groups), w.dim(1));
        let [places, taps] = [x, w].map(spatial_count);
        let rows = x.reshape((batch, groups, channels, places)).t();
        let windows = rows.matmul(w.reshape((groups, channels, filters * taps)));
        let windows = windows.reshape((batch, groups, places, filters, taps)).swap_axes(2, 3);
        let windows = windows.reshape([&result[..2], &x.shape()[2..], &w.shape()[2..]].concat());
        vec![windows.fold(self.conv().window(&w.shape()), result)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, _, dy), w, conv) = (at.first(), at.operands[1], self.conv());
        Derivative::of([
            dy.conv(w, None, conv.clone()),
            dy.conv_filter_gradient(x, conv.window(&w.shape()), self.groups),
        ])
    }
}

fn spatial_count(x: Wire) -> Dim {
    x.shape().into_iter().skip(2).product()
}

op! {
    pub(crate) ConvFilterGradient "conv_filter_gradient" {
        window: Vec<i64>,
        strides: Option<Vec<i64>> = None,
        dilation: Option<Vec<i64>> = None,
        padding: Option<Vec<[i64; 2]>> = None,
        groups: i64 = 1,
    }
}

impl ConvFilterGradient {
    pub fn conv(&self) -> Conv {
        let ConvFilterGradient { strides, dilation, padding, groups, .. } = self.clone();
        Conv { strides, dilation, padding, groups }
    }
}

impl Rule for ConvFilterGradient {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        operands[1].count() * results[0].shape()[1..].iter().copied().product::<Dim>() * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, dy, groups) = (operands[0].shape(), operands[1].shape(), self.groups);
        ensure!(x.len() > 2 && dy.len() > 2, Shape, "needs an input and a gradient of the form [n, c, ...]");
        ensure!(groups >= 1, Attribute, "cannot have {groups} groups");
        let taps = self.window.iter().map(|&size| size.into());
        let filters: Vec<Dim> = [dy[1], x[1].floor_div(groups)].into_iter().chain(taps).collect();
        let convolved = self.conv().result_shape(check, x, &filters)?;
        require_convolved(check, &operands[1], &convolved)?;
        Ok(vec![Type::new(check::floating(operands)?, filters)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    /// One product for each group, over every place of every image.
    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, dy, result) = (operands[0], operands[1], site.result().shape());
        let (batch, groups, filters, channels) = (x.dim(0), self.groups, result[0].floor_div(self.groups), result[1]);
        let (places, taps) = (spatial_count(dy), result[2..].iter().copied().product::<Dim>());
        let patches = x.unfold(self.conv().window(result)).reshape((batch, groups, channels, places, taps));
        let patches = patches.transpose([1, 0, 3, 2, 4]).reshape((groups, batch * places, channels * taps));
        let seeds = dy.reshape((batch, groups, filters, places)).transpose([1, 2, 0, 3]);
        vec![seeds.reshape((groups, filters, batch * places)).matmul(patches).reshape(result)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, _, seed), dy) = (at.first(), at.operands[1]);
        Derivative::of([dy.conv_transpose(seed, self.conv(), Some(&x.shape()[2..])), x.conv(seed, None, self.conv())])
    }
}

impl<'g> Wire<'g> {
    /// The adjoint of a [`conv`](Self::conv) with these filters `[c, out / groups, ...]` and settings: spreads
    /// `[n, c, ...]` over `[n, out, sizes...]`. Without `sizes`, the least that the convolution would take to this shape.
    #[track_caller]
    pub fn conv_transpose(self, filters: Wire<'g>, settings: Conv, sizes: Option<&[Dim]>) -> Wire<'g> {
        let Conv { strides, dilation, padding, groups } = settings;
        self.then(ConvTranspose { strides, dilation, padding, groups, sizes: sizes.map(<[Dim]>::to_vec) }, &[filters])
    }

    /// The gradient of the filters of a [`conv`](Self::conv) of this wire, from that of its result.
    #[track_caller]
    pub(crate) fn conv_filter_gradient(self, dy: Wire<'g>, window: Window, groups: i64) -> Wire<'g> {
        let Window { sizes: window, strides, dilation, padding } = window;
        self.then(ConvFilterGradient { window, strides, dilation, padding, groups }, &[dy])
    }
}
