//! Pooling regions of pictures to one size, as two-stage detectors do.

use super::prelude::*;
use crate::diagram::Definition;

op! {
    /// The settings of a [`roi_align`](Wire::roi_align): `RoiAlign::new([7, 7]).scale(0.25).samples(2)`.
    #[must_use]
    pub RoiAlign "roi_align" {
        size: [i64; 2],
        scale: Scalar = Scalar::Float(1.0),
        samples: i64 = 0,
        aligned: bool = true,
        max: bool = false,
    }
}

impl RoiAlign {
    /// Pools each region to this height and width.
    pub fn new(size: [i64; 2]) -> RoiAlign {
        RoiAlign { size, scale: Scalar::Float(1.0), samples: 0, aligned: true, max: false }
    }

    /// Multiplies the regions' coordinates by this, to have them in pixels.
    pub fn scale(self, scale: f64) -> RoiAlign {
        RoiAlign { scale: scale.into(), ..self }
    }

    /// Samples along each axis of a bin. With 0, the default, there is one for each pixel that it spans.
    pub fn samples(self, samples: i64) -> RoiAlign {
        RoiAlign { samples, ..self }
    }

    /// With `false`, coordinates are not moved by half a pixel, and a region spans at least one.
    pub fn aligned(self, aligned: bool) -> RoiAlign {
        RoiAlign { aligned, ..self }
    }

    /// The pixels that each bin reads along an axis of `size`, and their weights, both `[bins, taps]`.
    fn taps<'g>(&self, [from, to]: [Wire<'g>; 2], bins: i64, size: Dim) -> [Wire<'g>; 2] {
        let (g, dtype) = (from.builder(), from.dtype());
        let step = (if self.aligned { to - from } else { (to - from).maximum(1) }) / bins as f64;
        let (samples, is_empty) = match self.samples {
            0 => (step.ceil().cast(DType::I64).maximum(1).bind(), step.le(0)),
            fixed => (fixed.into(), g.full(DType::Bool, (), false)),
        };
        let (count, extent) = (from.size_as_value(samples), from.size_as_value(size));
        let starts = from + g.arange(dtype, 0, bins, 1).unsqueeze(1) * step;
        let places = starts + (g.arange(dtype, 0, samples, 1) + 0.5) * step / count;
        let counts = places.ge(-1) & places.le(extent) & !is_empty;
        let places = places.maximum(0).minimum(extent - 1.0);
        let (below, fraction) = (places.floor().cast(DType::I64), places - places.floor());
        let weights = [1.0 - fraction, fraction].map(|weight| counts.select(weight, 0));
        let weights = weights[0].concat(weights[1], 1);
        [below.concat((below + 1).minimum(g.dim(size - 1)), 1), if self.max { weights } else { weights / count }]
    }

    /// One region at a time, since the samples of all would not fit in memory.
    fn pooling(&self, dtype: DType) -> Result<Definition> {
        let g = Builder::new();
        let pictures = g.input("pictures", Type::new(dtype, ("n", "h", "w", "c")));
        let region = g.input("region", Type::new(dtype, [4]));
        let picture = g.input("picture", "i64[]");
        let ([count, height, width, channels], [rows, columns]) = (pictures.shape_n(), self.size);
        let corners = region * self.scale.to_f64() - if self.aligned { 0.5 } else { 0.0 };
        let down = self.taps([corners.index(1), corners.index(3)], rows, height);
        let across = self.taps([corners.index(0), corners.index(2)], columns, width);
        let [y, y_weights] = down.map(|x| x.reshape((rows, 1, x.dim(1), 1)));
        let [x, x_weights] = across.map(|x| x.unsqueeze(1));
        let by_bin = |x: Wire<'_>| (rows, columns, x.dim(2) * x.dim(3));
        let positions = (picture.check_index(count) * g.dim(height) + y) * g.dim(width) + x;
        let weights = (y_weights * x_weights).reshape(by_bin(positions));
        let read = pictures.reshape((count * height * width, channels)).gather(positions.reshape(by_bin(positions)), 0);
        let pooled =
            if self.max { (read * weights.unsqueeze(3)).max(2) } else { weights.unsqueeze(2).matmul(read).squeeze(2) };
        Ok(g.finish_unnamed(&[pictures, pooled])?.define("pool_region"))
    }
}

impl Rule for RoiAlign {
    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, regions, pictures) = (&operands[0], &operands[1], &operands[2]);
        let &[_, channels, height, width] = x.shape() else { bail!(Shape, "needs [n, c, h, w], not {x}") };
        let count = pictures.count();
        let fits = pictures.rank() == 1 && regions.shape() == [count, 4.into()];
        ensure!(fits, Shape, "needs regions [r, 4] and their pictures [r], not {regions} and {pictures}");
        ensure!(pictures.dtype().is_integer(), DType, "needs integers to name pictures, not {}", pictures.dtype());
        ensure!(self.size.iter().all(|&bins| bins > 0), Attribute, "cannot pool to {:?}", self.size);
        ensure!(self.samples >= 0, Attribute, "cannot take {} samples", self.samples);
        check::literal(self.scale, DType::F32)?;
        for size in [height, width] {
            check.require(size, Relation::AtLeast, Dim::ONE, "an axis that is not empty")?;
        }
        Ok(vec![Type::new(check::floating(&operands[..2])?, (count, channels, self.size[0], self.size[1]))])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(&operands[..2]))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let Some(body) = site.g.attempt(self.pooling(operands[0].dtype())) else { return Vec::new() };
        let sequences = [operands[1], operands[2].cast(DType::I64)];
        vec![site.g.root().scan(&body, &[operands[0].transpose([0, 2, 3, 1])], &sequences)[1].transpose([0, 3, 1, 2])]
    }
}

impl<'g> Wire<'g> {
    /// Pools regions `[r, 4]` of these pictures `[n, c, h, w]` to `[r, c, height, width]`, each bin to the mean of its
    /// bilinear samples. A region is `[left, top, right, bottom]`, and `pictures` says which one each lies in.
    #[track_caller]
    pub fn roi_align(self, regions: Wire<'g>, pictures: Wire<'g>, settings: RoiAlign) -> Wire<'g> {
        self.then(settings, &[regions, pictures])
    }
}
