//! The gradient of the filters, by the adjoint of each transform: at every point it is one product, over all tiles.

use std::ops::Range;

use super::{Band, IN, OUT, WORKING_SET, times, transform_input};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::kernels::matmul::float::Rhs;
use crate::backend::native::kernels::matmul::lhs::Lhs;
use crate::backend::native::kernels::matmul::{Factors, Part, Product};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// Each part adds to all the sums, so it needs this many tiles to pay for that.
const FEWEST_TILES: usize = 128;
/// Columns of the sums that are computed at a time, whose right factor then stays in the second-level cache.
const COLUMNS: usize = 256;

impl Cpu {
    /// From `[n, height, width, channels]` and the gradient of its convolution, to `[3, 3, channels, filters]`.
    pub fn winograd_filter_gradient(&self, x: Value, dy: Value, axes: &[Sliding]) -> Result<Value> {
        let (x, dy) = (self.contiguous(x)?, self.contiguous(dy)?);
        let (channels, count) = (x.width(), dy.width());
        let (down, across) = (dy.shape[1].div_ceil(OUT), dy.shape[2].div_ceil(OUT));
        let (bands, most_tiles) = (x.shape[0] * down, FEWEST_TILES.max(WORKING_SET / (IN * IN * (channels + count))));
        let at_once = bands.div_ceil((bands * across).div_ceil(most_tiles));
        let stage = |size: usize| Value::new(DType::F32, &[IN * IN, size + LANES]);
        let (inputs, seeds) = (stage(at_once * across * channels)?, stage(at_once * across * count)?);
        let sums = stage(channels * count)?;
        let at_point = |stage: &Value, point: usize, width: usize| Grid::of_floats(Grid::of(stage).at(point, 0), width);
        for first in (0..bands).step_by(at_once) {
            let bands = at_once.min(bands - first);
            self.pool.for_each(bands, bands * across * (channels + count) * 20, &|index| {
                let band = |of: &Value, stage, before| {
                    Band::of(of, 0..of.width(), (first + index, [down, across]), before, stage, index)
                };
                // SAFETY: each band has its own tiles of both stages.
                unsafe {
                    transform_input(self.isa, &band(&x, &inputs, [axes[0].before, axes[1].before]));
                    transform_seeds(self.isa, &band(&dy, &seeds, [0, 0]));
                }
            });
            let depth = bands * across;
            self.pool.try_for_each(IN * IN, depth * channels * count * 2, |point| {
                let left = Lhs::matrix(at_point(&inputs, point, channels).transposed(), depth);
                let factors = Factors::Float(left, Rhs::Strided(at_point(&seeds, point, count)));
                let output = Output::plain(at_point(&sums, point, count));
                let product = Product { rows: channels, depth, columns: count, factors, output };
                (0..count).step_by(COLUMNS).try_for_each(|column| {
                    let columns = column..count.min(column + COLUMNS);
                    let part = Part { rows: 0..channels, columns, next_column: 0, adds: first > 0 };
                    // SAFETY: each task has its own point of the sums, and the stages hold these tiles.
                    unsafe { product.compute(self.isa, &part) }
                })
            })?;
        }
        let result = Value::new(DType::F32, &[3, 3, channels, count])?;
        self.pool.for_ranges(channels, count * 10, &|range| {
            let taps = Grid::of_floats(result.start(), channels * count);
            // SAFETY: each task has its own channels of the fresh result.
            unsafe { gather_taps(self.isa, Grid::of(&sums), taps, range.start * count..range.end * count) };
        });
        Ok(result)
    }
}

/// The adjoint of `from_points`.
#[inline(always)]
fn seeds_to_points<V: Lanes>([a, b, c, d]: [V; OUT]) -> [V; IN] {
    let (even, odd, far_even, far_odd) = (a + c, b + d, times(4.0, c, a), times(4.0, d, b));
    [a, even + odd, even - odd, times(2.0, far_odd, far_even), times(-2.0, far_odd, far_even), d]
}

/// The adjoint of the filters' `spread`.
#[inline(always)]
fn to_taps<V: Lanes>([a, b, c, d, e, f]: [V; IN]) -> [V; 3] {
    let (near, far) = ((b + c) * V::splat(-1.0 / 6.0), d + e);
    [
        times(0.25, a, times(1.0 / 24.0, far, near)),
        times(1.0 / 12.0, d - e, (c - b) * V::splat(1.0 / 6.0)),
        times(1.0 / 6.0, far, near) + f,
    ]
}

per_isa! {
    unsafe fn transform_seeds<V>(band: &Band) {
        let mut turned = [[V::zero(); OUT]; IN];
        for tile in 0..band.tiles {
            for channel in (0..band.channels).step_by(LANES) {
                let left = band.channels - channel;
                // SAFETY: pixels within the image, and the band's own points.
                unsafe {
                    for row in 0..OUT {
                        for (column, value) in seeds_to_points(band.line::<V, OUT>(tile, row, channel)).into_iter().enumerate() {
                            turned[column][row] = value;
                        }
                    }
                    for (column, &line) in turned.iter().enumerate() {
                        for (row, value) in seeds_to_points(line).into_iter().enumerate() {
                            value.store_up_to(band.point(tile, row, column, channel), left);
                        }
                    }
                }
            }
        }
    }
}

per_isa! {
    /// From a row for each point to a row for each tap, in these columns.
    unsafe fn gather_taps<V>(points: Grid, taps: Grid, columns: Range<usize>) {
        let mut turned = [[V::zero(); IN]; 3];
        for at in columns.clone().step_by(LANES) {
            let left = columns.end - at;
            // SAFETY: the caller's columns.
            unsafe {
                for row in 0..IN {
                    let mut line = [V::zero(); IN];
                    for column in 0..IN {
                        line[column] = V::load_up_to(points.at(row * IN + column, at), left);
                    }
                    for (column, value) in to_taps(line).into_iter().enumerate() {
                        turned[column][row] = value;
                    }
                }
                for (column, &line) in turned.iter().enumerate() {
                    for (row, value) in to_taps(line).into_iter().enumerate() {
                        value.store_up_to(taps.at(3 * row + column, at), left);
                    }
                }
            }
        }
    }
}
