//! Sliding windows: pooling, and the windows themselves.

use super::prelude::*;
use super::primitive::{ReduceOp, Sliding};
use super::reduce::shared_by;

/// Keeps every sum and product of a window's numbers within 64 bits.
pub(super) const LARGEST_EXTENT: i64 = 1 << 30;

/// A window's size along each axis, and how it slides: `Window::new([3, 3]).strides([2, 2])`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Window {
    pub(crate) sizes: Vec<i64>,
    pub(crate) strides: Option<Vec<i64>>,
    pub(crate) dilation: Option<Vec<i64>>,
    pub(crate) padding: Option<Vec<[i64; 2]>>,
}

impl Window {
    /// A window of these sizes that moves one position at a time, without padding.
    pub fn new(sizes: impl Into<Vec<i64>>) -> Window {
        Window { sizes: sizes.into(), strides: None, dilation: None, padding: None }
    }

    /// The distance between windows, for each axis.
    pub fn strides(self, strides: impl Into<Vec<i64>>) -> Window {
        Window { strides: Some(strides.into()), ..self }
    }

    /// The distance between a window's elements, for each axis.
    pub fn dilation(self, dilation: impl Into<Vec<i64>>) -> Window {
        Window { dilation: Some(dilation.into()), ..self }
    }

    /// `[before, after]` for each axis.
    pub fn padding(self, padding: impl Into<Vec<[i64; 2]>>) -> Window {
        Window { padding: Some(padding.into()), ..self }
    }

    pub(crate) fn slidings(&self) -> Result<Vec<Sliding>> {
        let rank = self.sizes.len();
        let per_axis = |key: &str, values: Option<Vec<i64>>, least: i64| {
            let values = values.unwrap_or_else(|| vec![least; rank]);
            ensure!(values.len() == rank, Attribute, "needs `{key}` for each of {rank} axes, not {}", values.len());
            let fits = values.iter().all(|value| (least..=LARGEST_EXTENT).contains(value));
            ensure!(fits, Attribute, "needs `{key}` between {least} and {LARGEST_EXTENT}, not {values:?}");
            Ok(values.into_iter().map(|value| value as usize).collect::<Vec<_>>())
        };
        let side = |side: usize| self.padding.as_ref().map(|pairs| pairs.iter().map(|pair| pair[side]).collect());
        let sizes = per_axis("window", Some(self.sizes.clone()), 1)?;
        let (strides, dilation) =
            (per_axis("strides", self.strides.clone(), 1)?, per_axis("dilation", self.dilation.clone(), 1)?);
        let (before, after) = (per_axis("padding", side(0), 0)?, per_axis("padding", side(1), 0)?);
        let sliding = |i: usize| Sliding {
            size: sizes[i],
            stride: strides[i],
            dilation: dilation[i],
            before: before[i],
            after: after[i],
        };
        Ok((0..rank).map(sliding).collect())
    }

    /// `shape` with its last axes replaced by the number of places that the window takes along each.
    pub(crate) fn positions(&self, check: &mut Check, shape: &[Dim]) -> Result<Vec<Dim>> {
        let (slidings, mut shape) = (self.slidings()?, shape.to_vec());
        ensure!(slidings.len() <= shape.len(), Shape, "has a window of {} axes for {}", slidings.len(), shape.len());
        for (size, axis) in shape.iter_mut().rev().zip(slidings.iter().rev()) {
            let (padded, span) = (*size + axis.before + axis.after, Dim::from(axis.dilation * (axis.size - 1) + 1));
            if axis.size > 1 || axis.before + axis.after > 0 {
                check.require(padded, Relation::AtLeast, span, "a window that fits the padded axis")?;
            }
            *size = (padded - span).floor_div(axis.stride) + 1;
        }
        Ok(shape)
    }

    /// The same window without the leading axes, such as batch and channels, along which it changes nothing.
    fn without_idle_axes(mut self) -> Window {
        let is_idle = |axis: &&Sliding| (axis.size, axis.stride, axis.before, axis.after) == (1, 1, 0, 0);
        let idle = self.slidings().unwrap_or_default().iter().take_while(is_idle).count();
        for list in [Some(&mut self.sizes), self.strides.as_mut(), self.dilation.as_mut()].into_iter().flatten() {
            list.drain(..idle);
        }
        self.padding = self.padding.map(|pairs| pairs[idle..].to_vec());
        self
    }

    /// A wire with an element for each place, so that it broadcasts to the windows.
    fn for_each_tap<'g>(&self, places: Wire<'g>) -> Wire<'g> {
        places.reshape([places.shape(), vec![Dim::ONE; self.sizes.len()]].concat())
    }

    fn unfolded(&self, check: &mut Check, shape: &[Dim]) -> Result<Vec<Dim>> {
        Ok(self.positions(check, shape)?.into_iter().chain(self.sizes.iter().map(|&size| size.into())).collect())
    }
}

/// Declares an op whose attributes include a [`Window`].
macro_rules! window_op {
    ($op:ident $name:literal { $($before:tt)* } { $($after:tt)* }) => {
        op!(pub(crate) $op $name {
            $($before)* window: Vec<i64>, strides: Option<Vec<i64>> = None, dilation: Option<Vec<i64>> = None,
            padding: Option<Vec<[i64; 2]>> = None, $($after)*
        });

        impl $op {
            pub fn window(&self) -> Window {
                let $op { window: sizes, strides, dilation, padding, .. } = self.clone();
                Window { sizes, strides, dilation, padding }
            }
        }
    };
}

words! {
    /// What [`reduce_window`](Wire::reduce_window) makes of each window. Padding is the reduction's identity.
    #[non_exhaustive]
    pub Pool {
        /// The largest element.
        Max "max",
        /// The smallest element.
        Min "min",
        /// The sum.
        Sum "sum",
        /// The sum over the window's size, padding included.
        Mean "mean",
    }
}
window_op!(ReduceWindow "reduce_window" { pool as "kind": Pool, } { count_padding: bool = true });

impl Rule for ReduceWindow {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        self.window.iter().fold(results[0].count(), |count, &size| count * size)
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, given) = (&operands[0], self.window.len());
        ensure!(given == x.rank(), Attribute, "needs `window` for each of {} axes, not {given}", x.rank());
        let dtype = match self.pool {
            Pool::Max | Pool::Min => check::real(x.dtype())?,
            Pool::Sum if x.dtype() == DType::Bool => DType::I32,
            Pool::Sum => x.dtype(),
            Pool::Mean => x.dtype().float_valued(),
        };
        Ok(vec![Type::new(dtype, self.window().positions(check, x.shape())?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(match self.pool {
            Pool::Mean => Promotion::floating(operands),
            Pool::Sum => Promotion::of(operands).with_bool_as(DType::I32),
            Pool::Max | Pool::Min => Promotion::of(operands).with_bool_as(DType::U8),
        })
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0];
        let op = match self.pool {
            Pool::Max => ReduceOp::Max,
            Pool::Min => ReduceOp::Min,
            Pool::Sum => ReduceOp::Sum,
            Pool::Mean => return vec![x.reduce_window(Pool::Sum, self.window()) / self.counts(x)],
        };
        site.primitive(Primitive::Window { op, axes: self.window().slidings().unwrap_or_default() }, operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, y, dy), window) = (at.first(), self.window().without_idle_axes());
        let dy = match self.pool {
            Pool::Sum => dy,
            Pool::Mean => dy / self.counts(x),
            Pool::Max | Pool::Min => {
                let Window { sizes: window, strides, dilation, padding } = window;
                return Derivative::of(
                    [x.then(ExtremeWindowGradient { window, strides, dilation, padding }, &[y, dy])],
                );
            }
        };
        let windows = [dy.shape(), window.sizes.iter().map(|&size| size.into()).collect()].concat();
        Derivative::of([window.for_each_tap(dy).broadcast(windows).fold(window, x.shape())])
    }
}

impl ReduceWindow {
    pub fn has_equal_counts(&self) -> bool {
        self.count_padding || self.padding.iter().flatten().all(|pair| *pair == [0, 0])
    }

    /// What a mean divides each window's sum by.
    pub fn counts<'g>(&self, x: Wire<'g>) -> Wire<'g> {
        if self.has_equal_counts() {
            return x.builder().full(x.dtype(), (), self.window.iter().map(|&size| size as f64).product::<f64>());
        }
        let window = self.window().without_idle_axes();
        x.builder().full(x.dtype(), &x.shape()[x.rank() - window.sizes.len()..], 1).reduce_window(Pool::Sum, window)
    }
}

window_op!(ExtremeWindowGradient "extreme_window_gradient" {} {});

impl Rule for ExtremeWindowGradient {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        self.window.iter().fold(operands[1].count() * 4, |count, &size| count * size)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = operands[0].with_dtype(check::floating(operands)?);
        let pooled = x.with_shape(self.window().positions(check, x.shape())?);
        for given in &operands[1..] {
            ensure!(
                given.shape() == pooled.shape(),
                Shape,
                "needs extremes and their gradient like {pooled}, not {given}"
            );
        }
        Ok(vec![x])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, window, taps) = (operands[0], self.window(), self.window.len());
        let mut winners = x.unfold(window.clone()).eq(window.for_each_tap(operands[1]));
        if window.padding.is_some() {
            // `unfold` pads with zeros, which must not tie with a true zero.
            let ones = site.g.full(DType::U8, &x.shape()[x.rank() - taps..], 1);
            winners = winners & ones.unfold(window.clone()).ne(0);
        }
        let shares = shared_by(winners, window.for_each_tap(operands[2]), Vec::from_iter(-(taps as i64)..0).into());
        vec![shares.fold(window, x.shape())]
    }
}

window_op!(Unfold "unfold" {} {});

impl Rule for Unfold {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].with_shape(self.window().unfolded(check, operands[0].shape())?)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        site.primitive(Primitive::Unfold(self.window().slidings().unwrap_or_default()), operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0].fold(self.window(), at.operands[0].shape())])
    }
}

window_op!(Fold "fold" { shape: Vec<Dim>, } {});

impl Rule for Fold {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check.sizes(&self.shape)?;
        let (x, wanted) = (&operands[0], operands[0].with_shape(self.window().unfolded(check, &self.shape)?));
        ensure!(x.rank() == wanted.rank(), Shape, "needs the windows of its `shape`, {wanted}, not {x}");
        for (&has, &wants) in x.shape().iter().zip(wanted.shape()) {
            check.require(has, Relation::Equals, wants, "as many windows as its `shape` has")?;
        }
        Ok(vec![x.with_shape(&self.shape[..])])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::of(operands).with_bool_as(DType::I32))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        site.primitive(Primitive::Fold(self.window().slidings().unwrap_or_default()), operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0].unfold(self.window())])
    }
}

impl<'g> Wire<'g> {
    /// Pools each place of a window that has a size for every axis.
    #[track_caller]
    pub fn reduce_window(self, pool: Pool, window: Window) -> Wire<'g> {
        let Window { sizes: window, strides, dilation, padding } = window;
        self.then(ReduceWindow { pool, window, strides, dilation, padding, count_padding: true }, &[])
    }

    /// The mean of each window's elements, padding left out of the count.
    #[track_caller]
    pub fn mean_window_unpadded(self, window: Window) -> Wire<'g> {
        let Window { sizes: window, strides, dilation, padding } = window;
        self.then(ReduceWindow { pool: Pool::Mean, window, strides, dilation, padding, count_padding: false }, &[])
    }

    /// Every window over the last axes, padded with zeros: `[lead.., n..]` becomes `[lead.., places.., sizes..]`.
    #[track_caller]
    pub fn unfold(self, window: Window) -> Wire<'g> {
        let Window { sizes: window, strides, dilation, padding } = window;
        self.then(Unfold { window, strides, dilation, padding }, &[])
    }

    /// The adjoint of [`unfold`](Self::unfold): adds the windows back into a tensor of `shape`.
    #[track_caller]
    pub fn fold(self, window: Window, shape: impl Into<Shape>) -> Wire<'g> {
        let Window { sizes: window, strides, dilation, padding } = window;
        self.then(Fold { shape: shape.into().0, window, strides, dilation, padding }, &[])
    }
}
