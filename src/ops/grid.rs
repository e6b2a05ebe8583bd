//! Reading a picture between its pixels, at places that a tensor gives.

use super::prelude::*;

words! {
    /// How [`grid_sample`](Wire::grid_sample) reads between pixels.
    #[non_exhaustive]
    pub Interpolation {
        /// From the two nearest pixels along each axis.
        Linear "linear",
        /// The nearest pixel; of two, the even one.
        Nearest "nearest",
        /// From the four nearest along each axis, by the cubic convolution with `a = -0.75`.
        Cubic "cubic",
    }
}

words! {
    /// What [`grid_sample`](Wire::grid_sample) finds beyond the picture.
    #[non_exhaustive]
    pub GridPadding {
        /// Zeros.
        Zeros "zeros",
        /// The nearest pixel.
        Border "border",
        /// The picture, mirrored.
        Reflection "reflection",
    }
}

op! {
    /// The settings of a [`grid_sample`](Wire::grid_sample): `GridSample::default().padding(GridPadding::Border)`.
    #[must_use]
    pub GridSample "grid_sample" {
        mode: Interpolation = Interpolation::Linear,
        padding: GridPadding = GridPadding::Zeros,
        align_corners: bool = false,
    }
}

/// The weight of a pixel at a distance, in a cubic convolution with the coefficient `a`.
pub(crate) fn cubic_weight(distance: Wire, a: f64) -> Wire {
    let near = ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0;
    let far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a;
    distance.le(1).select(near, distance.lt(2).select(far, 0))
}

impl Default for GridSample {
    fn default() -> GridSample {
        GridSample { mode: Interpolation::Linear, padding: GridPadding::Zeros, align_corners: false }
    }
}

impl GridSample {
    /// How to read between pixels. By default it is linear.
    pub fn mode(self, mode: Interpolation) -> GridSample {
        GridSample { mode, ..self }
    }

    /// What lies beyond the picture. By default zeros do.
    pub fn padding(self, padding: GridPadding) -> GridSample {
        GridSample { padding, ..self }
    }

    /// With `true`, -1 and 1 are the middles of the outer pixels. By default they are their edges.
    pub fn align_corners(self, align_corners: bool) -> GridSample {
        GridSample { align_corners, ..self }
    }

    /// For coordinates `[n, 1, places]` along an axis of `size`, the pixels and their weights, `[n, taps, places]`.
    fn taps<'g>(&self, coordinates: Wire<'g>, size: Dim) -> [Wire<'g>; 2] {
        let (g, extent) = (coordinates.builder(), coordinates.size_as_value(size));
        let places = match self.align_corners {
            true => (coordinates + 1.0) * 0.5 * (extent - 1.0),
            false => ((coordinates + 1.0) * extent - 1.0) * 0.5,
        };
        let (below, offsets) = (places.floor(), |from, to| g.arange(places.dtype(), from, to, 1).unsqueeze(1));
        let fraction = places - below;
        let (pixels, weights) = match self.mode {
            Interpolation::Nearest => (places.round(), places.full_like(1)),
            Interpolation::Linear => (below + offsets(0, 2), (1.0 - fraction).concat(fraction, 1)),
            Interpolation::Cubic => (below + offsets(-1, 3), cubic_weight((fraction - offsets(-1, 3)).abs(), -0.75)),
        };
        let pixels = pixels.cast(DType::I64);
        let clamped = pixels.maximum(0).minimum(g.dim(size - 1));
        match self.padding {
            GridPadding::Zeros => [clamped, pixels.eq(clamped).select(weights, 0)],
            GridPadding::Border => [clamped, weights],
            GridPadding::Reflection => {
                // The mirror stands on the last pixel, or just behind it.
                let period = if self.align_corners { (size * 2 - 2).max(1) } else { size * 2 };
                let within = pixels % g.dim(period);
                [within.minimum(g.dim(period - i64::from(!self.align_corners)) - within), weights]
            }
        }
    }
}

impl Rule for GridSample {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        let taps = [2, 1, 4][self.mode as usize];
        (2..operands[0].rank()).fold(results[0].count() * 2, |flops, _| flops * taps)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, grid) = (&operands[0], &operands[1]);
        let [batch, channels, sizes @ ..] = x.shape() else { bail!(Shape, "needs [n, c, ..], not {x}") };
        ensure!((1..=3).contains(&sizes.len()), Shape, "samples along 1, 2 or 3 axes, not {}", sizes.len());
        let places = grid.shape().strip_prefix(&[*batch]).and_then(|rest| rest.strip_suffix(&[sizes.len().into()]));
        let Some(places) = places else { bail!(Shape, "needs a grid [{batch}, .., {}], not {grid}", sizes.len()) };
        for &size in sizes {
            check.require(size, Relation::AtLeast, Dim::ONE, "an axis that is not empty")?;
        }
        Ok(vec![Type::new(check::floating(operands)?, [&[*batch, *channels], places].concat())])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, shape) = (operands[0], operands[0].shape());
        let (batch, channels, sizes) = (shape[0], shape[1], &shape[2..]);
        let places: Dim = site.result().shape()[2..].iter().copied().product();
        let grid = operands[1].reshape((batch, 1, places, sizes.len()));
        // The grid lists the last axis first.
        let along = |axis: usize| self.taps(grid.slice(3, sizes.len() - 1 - axis), sizes[axis]);
        let [positions, weights] = (1..sizes.len()).fold(along(0), |[positions, weights], axis| {
            let [own, own_weights] = along(axis).map(|x| x.unsqueeze(1));
            let combined = [positions.unsqueeze(2) * site.g.dim(sizes[axis]) + own, weights.unsqueeze(2) * own_weights];
            combined.map(|x| x.reshape((batch, x.dim(1) * x.dim(2), places)))
        });
        let (taps, pixels) = (positions.dim(1), sizes.iter().copied().product::<Dim>());
        let read =
            x.reshape((batch, channels, pixels)).take_along_axis(positions.reshape((batch, 1, taps * places)), 2);
        vec![
            (read.reshape((batch, channels, taps, places)) * weights.unsqueeze(1))
                .sum(2)
                .reshape(site.result().shape()),
        ]
    }
}

op!(pub(crate) AffineGrid "affine_grid" { sizes: Vec<Dim>, align_corners: bool = false });

impl Rule for AffineGrid {
    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (theta, rank) = (&operands[0], Dim::from(self.sizes.len()));
        let fits = theta.rank() == 3 && theta.shape()[1..] == [rank, rank + 1];
        ensure!(fits, Shape, "needs matrices [n, {rank}, {}], not {theta}", rank + 1);
        check.sizes(&self.sizes)?;
        Ok(vec![Type::new(check::floating(operands)?, [&theta.shape()[..1], &self.sizes, &[rank]].concat())])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (theta, rank) = (operands[0], self.sizes.len());
        let column = |index: usize| {
            theta.slice(2, index).reshape([vec![theta.dim(0)], vec![Dim::ONE; rank], vec![rank.into()]].concat())
        };
        let moved = self.sizes.iter().enumerate().fold(column(rank), |sum, (axis, &size)| {
            let places = site.g.arange(theta.dtype(), 0, size, 1);
            let coordinates = match self.align_corners {
                true => (places * 2.0 - theta.size_as_value(size - 1)) / theta.size_as_value((size - 1).max(1)),
                false => (places * 2.0 + 1.0) / theta.size_as_value(size) - 1.0,
            };
            sum + coordinates.reshape([vec![size], vec![Dim::ONE; rank - axis]].concat()) * column(rank - 1 - axis)
        });
        vec![moved]
    }
}

impl<'g> Wire<'g> {
    /// Reads `[n, c, ..]` at the coordinates `[n, places.., axes]`, which list the last axis first and run from -1
    /// to 1.
    #[track_caller]
    pub fn grid_sample(self, grid: Wire<'g>, settings: GridSample) -> Wire<'g> {
        self.then(settings, &[grid])
    }

    /// The coordinates of the pixels of a picture of these sizes, for [`grid_sample`](Self::grid_sample), moved by each
    /// of these affine matrices `[n, axes, axes + 1]`.
    #[track_caller]
    pub fn affine_grid(self, sizes: impl Into<Shape>, align_corners: bool) -> Wire<'g> {
        self.then(AffineGrid { sizes: sizes.into().0, align_corners }, &[])
    }
}
