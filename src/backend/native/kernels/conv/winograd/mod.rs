//! Winograd's F(4×4, 3×3), at the points 0, ±1, ±2 and ∞: 36 products give the 16 results that directly take 144.

mod filters;
mod gradient;
#[cfg(target_arch = "x86_64")]
mod integers;

pub(super) use self::filters::transform_filters;
#[cfg(target_arch = "x86_64")]
pub(super) use self::integers::IntegerPoints;
use super::Reuse;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::kernels::matmul::{Factors, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{Isa, LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// A tile's side in the result, and in the input.
const OUT: usize = 4;
const IN: usize = 6;
/// With fewer channels the transforms cost more than they save.
const FEWEST_CHANNELS: usize = 16;
/// The transformed filters are four times as large. Past this, reading them takes longer than the direct sums over a
/// small image.
const MOST_FILTERS: usize = 256 * 256;
/// Elements of the transformed input and output to hold at a time.
const WORKING_SET: usize = 1 << 20;

pub(super) fn suits(axes: &[Sliding], channels: usize, filters: usize, reuse: Reuse) -> bool {
    let plain = axes.len() == 2 && axes.iter().all(|axis| (axis.size, axis.stride, axis.dilation) == (3, 1, 1));
    let needed = if channels * filters <= MOST_FILTERS { Reuse::Much } else { Reuse::Ample };
    plain && channels.min(filters) >= FEWEST_CHANNELS && reuse >= needed
}

/// Transformed filters, and with them the arithmetic.
#[derive(Clone, Copy)]
pub(super) enum Points<'a> {
    Floats(&'a [Panels]),
    /// For bytes with this zero point.
    #[cfg(target_arch = "x86_64")]
    Integers(&'a IntegerPoints, i32),
}

impl<'a> Points<'a> {
    /// The panels, and the dtypes of the input's points and of the sums.
    fn parts(self) -> (&'a [Panels], DType, DType) {
        match self {
            Points::Floats(panels) => (panels, DType::F32, DType::F32),
            #[cfg(target_arch = "x86_64")]
            Points::Integers(points, _) => (&points.0, DType::I16, DType::I32),
        }
    }

    unsafe fn transform_input(self, isa: Isa, band: &Band) {
        // SAFETY: the caller's band; integer points exist only with their instructions.
        unsafe {
            match self {
                Points::Floats(_) => transform_input(isa, band),
                #[cfg(target_arch = "x86_64")]
                Points::Integers(_, zero) => integers::transform_input(band, zero),
            }
        }
    }

    unsafe fn transform_output(self, isa: Isa, band: &Band) {
        // SAFETY: as above.
        unsafe {
            match self {
                Points::Floats(_) => transform_output(isa, band),
                #[cfg(target_arch = "x86_64")]
                Points::Integers(..) => integers::transform_output(band),
            }
        }
    }
}

/// A row of tiles of one image, and the transformed values of its tiles.
struct Band {
    /// A row for each pixel of the image, or of the result.
    pixels: Grid,
    height: usize,
    width: usize,
    channels: usize,
    /// The pixel at the first tile's corner; in the padding if negative.
    corner: [isize; 2],
    tiles: usize,
    /// A row for each tile, at the first point.
    points: Grid,
    /// Elements from one point to the next.
    point: usize,
}

impl Cpu {
    /// Convolves a row-major `[n, height, width, channels]`.
    ///
    /// # Safety
    /// The output is fresh, and has a row for each place of `shape`, which is the one that these filters and axes give.
    pub(super) unsafe fn winograd<'p>(
        &self,
        x: &Value,
        points: Points<'p>,
        axes: &[Sliding],
        shape: &[usize],
        output: &Output,
    ) -> Result<()> {
        let (filters, point_dtype, sum_dtype) = points.parts();
        let (channels, count, groups) = (x.width(), shape[3], filters.len() / (IN * IN));
        let (height, width) = (shape[1], shape[2]);
        let (down, across) = (height.div_ceil(OUT), width.div_ceil(OUT));
        let bands = x.shape[0] * down;
        // Each part reads all the filters.
        let working_set = WORKING_SET.max(IN * IN * channels * count / groups / 4);
        let at_once = bands.div_ceil((bands * across * IN * IN * (channels + count)).div_ceil(working_set));
        // One more cache line keeps the 36 points out of one another's cache sets.
        let stage =
            |dtype: DType, size: usize| Value::new(dtype, &[IN * IN, at_once * across * size + 64 / dtype.size()]);
        let (inputs, outputs) = (stage(point_dtype, channels)?, stage(sum_dtype, count)?);
        for first in (0..bands).step_by(at_once) {
            let bands = at_once.min(bands - first);
            let before = [axes[0].before, axes[1].before];
            let input_band = |index: usize| Band::of(x, (first + index, [down, across]), before, &inputs, index);
            let product = |(index, panels): (usize, &'p Panels)| {
                let (point, group) = (index / groups, index % groups);
                let matrix = |stage: &Value, size: usize| {
                    let start = Grid::of(stage).from(point, group * size / groups).start;
                    Grid::of_floats(start.cast(), size * stage.dtype.size() / 4)
                };
                Product {
                    rows: bands * across,
                    depth: panels.depth,
                    columns: count / groups,
                    factors: Factors::Float(Lhs::matrix(matrix(&inputs, channels), panels.depth), Rhs::Packed(panels)),
                    output: Output::plain(matrix(&outputs, count)),
                }
            };
            // SAFETY: each band has its own tiles of the stages and its own rows of the result, and each product a point.
            unsafe {
                self.pool.for_each(bands, bands * across * channels * 20, &|index| {
                    points.transform_input(self.isa, &input_band(index));
                });
                self.multiply(&filters.iter().enumerate().map(product).collect::<Vec<_>>())?;
                self.pool.try_for_each(bands, bands * across * count * 20, |index| {
                    let (image, top) = ((first + index) / down * height, (first + index) % down * OUT);
                    let rows = (image + top) * width..(image + height.min(top + OUT)) * width;
                    let stage = output.stage(sum_dtype, rows.len(), count)?;
                    let sums = stage.sums_from(rows.start, 0);
                    let band = Band {
                        pixels: sums.from(rows.start, 0),
                        height: height - top,
                        width,
                        channels: count,
                        corner: [0, 0],
                        tiles: across,
                        points: Grid::of_floats(outputs.start(), count).from(index * across, 0),
                        point: outputs.width(),
                    };
                    points.transform_output(self.isa, &band);
                    output.finish(self.isa, sums, rows, 0..count)
                })?;
            }
        }
        Ok(())
    }
}

impl Band {
    /// The row of tiles `index`, counted through all the row-major images, which have so many tiles down and across and
    /// this much padding before them. Its points are the band `staged` of a stage that has a row for each point.
    fn of(
        images: &Value,
        (index, [down, across]): (usize, [usize; 2]),
        before: [usize; 2],
        stage: &Value,
        staged: usize,
    ) -> Band {
        let (height, width, channels) = (images.shape[1], images.shape[2], images.shape[3]);
        let rows_of = |x: &Value| Grid { dtype: x.dtype, ..Grid::of_floats(x.start(), channels) };
        Band {
            pixels: rows_of(images).from(index / down * height * width, 0),
            height,
            width,
            channels,
            corner: [(index % down * OUT) as isize - before[0] as isize, -(before[1] as isize)],
            tiles: across,
            points: rows_of(stage).from(staged * across, 0),
            point: stage.width(),
        }
    }

    /// Up to 16 channels of the first pixels of a tile's row, with zeros for those outside the image.
    #[inline(always)]
    unsafe fn line<V: Lanes, const N: usize>(&self, tile: usize, row: usize, channel: usize) -> [V; N] {
        let mut line = [V::zero(); N];
        for column in 0..N {
            if let Some(pixel) = self.pixel::<f32>(tile, row, column, channel) {
                // SAFETY: a pixel within the image, which the caller vouches for.
                line[column] = unsafe { V::load_up_to(pixel, self.channels - channel) };
            }
        }
        line
    }

    /// A channel of a tile's pixel, unless that lies outside the image.
    #[inline(always)]
    fn pixel<T>(&self, tile: usize, row: usize, column: usize, channel: usize) -> Option<*mut T> {
        let (y, x) =
            ((self.corner[0] + row as isize) as usize, (self.corner[1] + (tile * OUT + column) as isize) as usize);
        (y < self.height && x < self.width)
            .then(|| self.pixels.start.cast::<T>().wrapping_add((y * self.width + x) * self.channels + channel))
    }

    #[inline(always)]
    fn point<T>(&self, tile: usize, row: usize, column: usize, channel: usize) -> *mut T {
        self.points.start.cast::<T>().wrapping_add((row * IN + column) * self.point + tile * self.channels + channel)
    }
}

#[inline(always)]
fn times<V: Lanes>(factor: f32, x: V, plus: V) -> V {
    V::splat(factor).mul_add(x, plus)
}

#[inline(always)]
fn to_points<V: Lanes>([a, b, c, d, e, f]: [V; IN]) -> [V; IN] {
    let (even, odd, near, far) = (times(-4.0, c, e), times(-4.0, b, d), e - c, d - b);
    [
        times(4.0, a, times(-5.0, c, e)),
        even + odd,
        even - odd,
        times(2.0, far, near),
        times(-2.0, far, near),
        times(4.0, b, times(-5.0, d, f)),
    ]
}

#[inline(always)]
fn from_points<V: Lanes>([a, b, c, d, e, f]: [V; IN]) -> [V; OUT] {
    let (sum_1, difference_1, sum_2, difference_2) = (b + c, b - c, d + e, d - e);
    [
        a + sum_1 + sum_2,
        times(2.0, difference_2, difference_1),
        times(4.0, sum_2, sum_1),
        times(8.0, difference_2, difference_1) + f,
    ]
}

per_isa! {
    unsafe fn transform_input<V>(band: &Band) {
        let mut turned = [[V::zero(); IN]; IN];
        for tile in 0..band.tiles {
            for channel in (0..band.channels).step_by(LANES) {
                let left = band.channels - channel;
                // SAFETY: pixels within the image, and the band's own points.
                unsafe {
                    for row in 0..IN {
                        let line = band.line::<V, IN>(tile, row, channel);
                        for (column, value) in to_points(line).into_iter().enumerate() {
                            turned[column][row] = value;
                        }
                    }
                    for (column, &line) in turned.iter().enumerate() {
                        for (row, value) in to_points(line).into_iter().enumerate() {
                            value.store_up_to(band.point(tile, row, column, channel), left);
                        }
                    }
                }
            }
        }
    }
}

per_isa! {
    unsafe fn transform_output<V>(band: &Band) {
        let mut turned = [[V::zero(); IN]; OUT];
        for tile in 0..band.tiles {
            for channel in (0..band.channels).step_by(LANES) {
                let left = band.channels - channel;
                // SAFETY: the band's own points, and its pixels within the result.
                unsafe {
                    for column in 0..IN {
                        let mut line = [V::zero(); IN];
                        for (row, value) in line.iter_mut().enumerate() {
                            *value = V::load_up_to(band.point::<f32>(tile, row, column, channel), left);
                        }
                        for (row, value) in from_points(line).into_iter().enumerate() {
                            turned[row][column] = value;
                        }
                    }
                    for (row, &line) in turned.iter().enumerate() {
                        for (column, value) in from_points(line).into_iter().enumerate() {
                            if let Some(pixel) = band.pixel(tile, row, column, channel) {
                                value.store_up_to(pixel, left);
                            }
                        }
                    }
                }
            }
        }
    }
}
