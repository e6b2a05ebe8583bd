//! Winograd's F(4×4, 3×3), at the points 0, ±1, ±2 and ∞: 36 products give the 16 results that directly take 144.

mod band;
mod filters;
mod gradient;
#[cfg(target_arch = "x86_64")]
mod integers;

use std::ops::Range;

use self::band::Band;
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
/// The same for a part that one thread keeps to itself, and the largest group whose filters fit in its cache beside that.
const OWN_WORKING_SET: usize = 1 << 16;
const SMALL_FILTERS: usize = 40 * 40;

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

/// One convolution, as [`Cpu::winograd`] is given it.
struct Job<'a> {
    x: &'a Value,
    points: Points<'a>,
    /// The padding above and to the left.
    before: [usize; 2],
    shape: &'a [usize],
    output: &'a Output<'a>,
    groups: usize,
    /// Tiles in a column and in a row of one image.
    down: usize,
    across: usize,
}

impl Job<'_> {
    /// The channels and the filters of one group.
    fn group_sizes(&self) -> [usize; 2] {
        [self.x.width() / self.groups, self.shape[3] / self.groups]
    }
}

impl Cpu {
    /// Convolves a row-major `[n, height, width, channels]`.
    ///
    /// # Safety
    /// The output is fresh, and has a row for each place of `shape`, which is the one that these filters and axes give.
    pub(super) unsafe fn winograd(
        &self,
        x: &Value,
        points: Points,
        axes: &[Sliding],
        shape: &[usize],
        output: &Output,
    ) -> Result<()> {
        let groups = points.parts().0.len() / (IN * IN);
        let (down, across) = (shape[1].div_ceil(OUT), shape[2].div_ceil(OUT));
        let job = Job { x, points, before: [axes[0].before, axes[1].before], shape, output, groups, down, across };
        let [channels, count] = job.group_sizes();
        let bands = x.shape[0] * down;
        let each_group = bands * across * IN * IN * (channels + count);
        let bands_within = |elements: usize, working_set: usize| bands.div_ceil(elements.div_ceil(working_set));

        // With small filters a part stays in one thread's cache through all three stages.
        let at_once = bands_within(each_group, OWN_WORKING_SET);
        let tasks = bands.div_ceil(at_once) * groups;
        if channels * count <= SMALL_FILTERS && tasks >= 2 * self.pool.threads() {
            return self.pool.try_for_each(tasks, each_group * groups, |task| {
                let (first, group) = (task / groups * at_once, task % groups);
                // SAFETY: the caller's promise; each task has its own bands of its own group.
                unsafe { self.winograd_part(&job, first..bands.min(first + at_once), group..group + 1) }
            });
        }

        // Each part reads all the filters.
        let at_once = bands_within(each_group * groups, WORKING_SET.max(IN * IN * channels * count * groups / 4));
        (0..bands).step_by(at_once).try_for_each(|first| {
            // SAFETY: the caller's promise.
            unsafe { self.winograd_part(&job, first..bands.min(first + at_once), 0..groups) }
        })
    }

    /// Transforms, multiplies and transforms back. Each stage is shared among the threads, unless they are busy.
    ///
    /// # Safety
    /// As for [`winograd`](Self::winograd). No other thread uses these bands of these groups.
    unsafe fn winograd_part(&self, job: &Job, bands: Range<usize>, groups: Range<usize>) -> Result<()> {
        let &Job { x, points, before, shape, down, across, .. } = job;
        let (filters, point_dtype, sum_dtype) = points.parts();
        let (height, width) = (shape[1], shape[2]);
        let [own_channels, own_filters] = job.group_sizes();
        let channels = groups.start * own_channels..groups.end * own_channels;
        let count = groups.len() * own_filters;
        let output = job.output.from(0, groups.start * own_filters);
        let tiles = bands.len() * across;
        // One more cache line keeps the 36 points out of one another's cache sets.
        let stage = |dtype: DType, size: usize| Value::new(dtype, &[IN * IN, tiles * size + 64 / dtype.size()]);
        let (inputs, outputs) = (stage(point_dtype, channels.len())?, stage(sum_dtype, count)?);
        let product = |index: usize| {
            let (point, group) = (index / groups.len(), index % groups.len());
            let panels = &filters[point * job.groups + groups.start + group];
            let matrix = |stage: &Value, size: usize| {
                let start = Grid::of(stage).from(point, group * size).start;
                Grid::of_floats(start.cast(), groups.len() * size * stage.dtype.size() / 4)
            };
            Product {
                rows: tiles,
                depth: panels.depth,
                columns: own_filters,
                factors: Factors::Float(Lhs::matrix(matrix(&inputs, own_channels), panels.depth), Rhs::Packed(panels)),
                output: Output::plain(matrix(&outputs, own_filters)),
            }
        };
        // SAFETY: each band has its own tiles of the stages and its own rows of the result, and each product a point.
        unsafe {
            self.pool.for_each(bands.len(), tiles * channels.len() * 20, &|index| {
                let band = Band::of(x, channels.clone(), (bands.start + index, [down, across]), before, &inputs, index);
                points.transform_input(self.isa, &band);
            });
            self.multiply(&Vec::from_iter((0..IN * IN * groups.len()).map(product)))?;
            self.pool.try_for_each(bands.len(), tiles * count * 20, |index| {
                let (image, top) = ((bands.start + index) / down * height, (bands.start + index) % down * OUT);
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
            })
        }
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
