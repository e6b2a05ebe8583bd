//! One filter for each channel: the lanes lie along the channels.
//!
//! A tile is a few neighbouring places of one line by 16 channels. It reads its pixels through a table of pointers, in
//! which those outside the image lead to zeros, so the input needs no padded copy. With registers to spare, the common
//! filters load the pixels under all the places of a tile just once instead.

use std::ops::Range;

use smallvec::SmallVec;

use super::Target;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::tile::{self, with_rows};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// Places of a tile that keeps its pixels in registers.
const WIDE_TILE: usize = 7;
/// Elements of a line between runs of the epilogue.
const SEGMENT: usize = 4096;

/// A row of the filters, and the line of the input that it lies on.
#[derive(Clone, Copy)]
struct Row {
    pixels: *const f32,
    weights: *const f32,
}

/// What one line of the result is made from.
struct Line<'a> {
    rows: &'a [Row],
    sliding: Sliding,
    /// Pixels in a line of the input, and elements from one to the next.
    length: usize,
    pitch: isize,
    channels: usize,
    /// A pixel of zeros.
    zeros: *const f32,
    sums: Grid,
}

impl Cpu {
    /// # Safety
    /// See [`conv_into`](Self::conv_into). The channels of `x` are adjacent.
    pub(super) unsafe fn depthwise(&self, x: &Value, weights: &Value, axes: &[Sliding], target: &Target) -> Result<()> {
        let (channels, places) = (weights.width(), target.line_length());
        let longest = (SEGMENT / channels).max(1).next_multiple_of(WIDE_TILE * tile::ROWS);
        let zeros = self.zeroed(DType::F32, &[channels], &[0])?;
        let segments = places.div_ceil(longest);
        let cycles = places.min(longest) * channels.div_ceil(LANES) * (weights.shape[0] + 8);
        self.pool.try_for_ranges(target.lines() * segments, cycles, |tasks| {
            for task in tasks {
                let (index, first) = (task / segments, task % segments * longest);
                let range = first..places.min(first + longest);
                let output = target.line(index);
                let stage = output.stage(DType::F32, range.len(), channels)?;
                let line = Line {
                    rows: &rows_of_line(x, weights, axes, target.shape(), index),
                    sliding: axes[axes.len() - 1],
                    length: x.shape[axes.len()],
                    pitch: x.strides[axes.len()],
                    channels,
                    zeros: zeros.start(),
                    sums: stage.sums_from(first, 0),
                };
                // SAFETY: the rows lie within `x` and the weights, and each task has its own places.
                unsafe {
                    filter(self.isa, &line, range.clone())?;
                    output.finish(self.isa, line.sums, range, 0..channels)?;
                }
            }
            Ok(())
        })
    }
}

/// The rows of the filters that do not lie in the padding, for one line of a result of this shape.
fn rows_of_line(x: &Value, weights: &Value, axes: &[Sliding], shape: &[usize], mut line: usize) -> SmallVec<[Row; 9]> {
    let (last, outer) = axes.split_last().expect("a convolution has a spatial axis");
    let mut rows = SmallVec::<[Row; 9]>::from_elem(Row { pixels: x.start(), weights: weights.start() }, 1);
    let mut weights_per_tap = last.size * weights.width();
    for (axis, sliding) in outer.iter().enumerate().rev() {
        let place = line % shape[axis + 1];
        line /= shape[axis + 1];
        let inner = std::mem::take(&mut rows);
        for tap in sliding.taps_inside(place, x.shape[axis + 1]) {
            let offset = sliding.position(place, tap) as isize * x.strides[axis + 1];
            let moved = |row: &Row| Row {
                pixels: row.pixels.wrapping_offset(offset),
                weights: row.weights.wrapping_add(tap * weights_per_tap),
            };
            rows.extend(inner.iter().map(moved));
        }
        weights_per_tap *= sliding.size;
    }
    rows.iter_mut().for_each(|row| row.pixels = row.pixels.wrapping_offset(line as isize * x.strides[0]));
    rows
}

per_isa! {
    unsafe fn filter<V>(line: &Line, places: Range<usize>) -> Result<()> {
        let Sliding { size, stride, dilation, .. } = line.sliding;
        // SAFETY: the caller's promises pass through.
        unsafe {
            if const { V::PLENTIFUL } && line.channels >= LANES && (stride == 1 || dilation == 1) {
                match (size, stride) {
                    (3, 1) => return wide_tiles::<V, 3, 1>(line, places),
                    (3, 2) => return wide_tiles::<V, 3, 2>(line, places),
                    (5, 1) => return wide_tiles::<V, 5, 1>(line, places),
                    (5, 2) => return wide_tiles::<V, 5, 2>(line, places),
                    (7, 1) => return wide_tiles::<V, 7, 1>(line, places),
                    _ => {}
                }
            }
            through_pointers::<V>(line, places)
        }
    }
}

/// Where the pointers of a tile's places lie: `[rows, taps, places]`, of which neighbouring taps may be the same.
#[derive(Clone, Copy)]
struct Table {
    start: *const *const f32,
    row: usize,
    tap: usize,
}

#[inline(always)]
unsafe fn through_pointers<V: Lanes>(line: &Line, places: Range<usize>) -> Result<()> {
    let Sliding { size, stride, dilation, before, .. } = line.sliding;
    let count = places.len();
    let (runs, run, tap) = if stride == 1 && dilation <= count {
        (1, count + (size - 1) * dilation, dilation)
    } else {
        (size, count, count)
    };
    let scratch = Scratch::of::<*const f32>(line.rows.len() * runs * run)?;
    let mut entry = scratch.start::<*const f32>();
    // SAFETY: the scratch has room for every entry; then the caller's places.
    unsafe {
        for row in line.rows {
            for index in 0..runs {
                let first = (places.start * stride + index * dilation).wrapping_sub(before);
                for place in 0..run {
                    let position = first.wrapping_add(place * stride);
                    let pixel = row.pixels.wrapping_offset((position as isize).wrapping_mul(line.pitch));
                    entry.add(place).write(if position < line.length { pixel } else { line.zeros });
                }
                entry = entry.add(run);
            }
        }
        let mut done = 0;
        while done < count {
            let (height, place) = (tile::next_rows(count - done), places.start + done);
            let table = Table { start: scratch.start::<*const f32>().add(done), row: runs * run, tap };
            with_rows!(height, T => match line.channels {
                ..LANES => pointed_tile::<V, T>(line, table, place, 0, line.channels),
                // The last vector steps back to end with the pixel.
                channels => for channel in (0..channels).step_by(LANES) {
                    pointed_tile::<V, T>(line, table, place, channel.min(channels - LANES), LANES);
                },
            });
            done += height;
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn pointed_tile<V: Lanes, const T: usize>(
    line: &Line,
    table: Table,
    first: usize,
    channel: usize,
    lanes: usize,
) {
    let mut totals = [V::zero(); T];
    // SAFETY: every entry leads to a pixel's channels, each row has its weights, and the places are the caller's own.
    unsafe {
        for (index, row) in line.rows.iter().enumerate() {
            let (mut pixels, mut weights) = (table.start.add(index * table.row), row.weights.add(channel));
            for _ in 0..line.sliding.size {
                let weight = V::load_up_to(weights, lanes);
                for place in 0..T {
                    totals[place] =
                        V::load_up_to((*pixels.add(place)).add(channel), lanes).mul_add(weight, totals[place]);
                }
                pixels = pixels.wrapping_add(table.tap);
                weights = weights.wrapping_add(line.channels);
            }
        }
        for place in 0..T {
            totals[place].store_up_to(line.sums.at(first + place, channel), lanes);
        }
    }
}

#[inline(always)]
unsafe fn wide_tiles<V: Lanes, const K: usize, const S: usize>(line: &Line, places: Range<usize>) -> Result<()> {
    // Places a dilation apart share their pixels as neighbours do without one.
    let spacing = line.sliding.dilation;
    for start in places.clone().take(spacing) {
        for first in (start..places.end).step_by(WIDE_TILE * spacing) {
            let tile = Tile { line, first, spacing, count: (places.end - first).div_ceil(spacing).min(WIDE_TILE) };
            // SAFETY: the caller's places.
            unsafe { tile.unrolled::<V, WIDE_TILE, K, S>() };
        }
    }
    Ok(())
}

/// `count` places, `spacing` apart.
struct Tile<'a> {
    line: &'a Line<'a>,
    first: usize,
    spacing: usize,
    count: usize,
}

impl Tile<'_> {
    /// Where the first tap of the first place lies; in the padding if negative.
    #[inline(always)]
    fn corner(&self) -> isize {
        (self.first * self.line.sliding.stride) as isize - self.line.sliding.before as isize
    }

    /// For filters of `K` taps that move `S` pixels, on 16 channels or more.
    #[inline(always)]
    unsafe fn unrolled<V: Lanes, const T: usize, const K: usize, const S: usize>(&self) {
        const MOST_PIXELS: usize = 17;
        let Line { rows, length, pitch, channels, sums, .. } = *self.line;
        let (corner, spacing, span) = (self.corner(), self.spacing as isize, (T - 1) * S + K);
        let is_inside = |pixel: usize| ((corner + pixel as isize * spacing) as usize) < length;
        let is_all_inside = is_inside(0) && is_inside(span - 1);
        for channel in (0..channels).step_by(LANES) {
            // The last vector steps back to end with the pixel.
            let channel = channel.min(channels - LANES);
            let mut totals = [V::zero(); T];
            // SAFETY: pixels within the line, taps of the row, and the tile's own places.
            unsafe {
                for row in rows {
                    let start = row.pixels.wrapping_offset(corner * pitch).wrapping_add(channel);
                    let mut pixels = [V::zero(); MOST_PIXELS];
                    if is_all_inside {
                        for pixel in 0..span {
                            pixels[pixel] = V::load(start.offset(pixel as isize * spacing * pitch));
                        }
                    } else {
                        for pixel in 0..span {
                            if is_inside(pixel) {
                                pixels[pixel] = V::load(start.wrapping_offset(pixel as isize * spacing * pitch));
                            }
                        }
                    }
                    for tap in 0..K {
                        let weight = V::load(row.weights.add(tap * channels + channel));
                        for place in 0..T {
                            totals[place] = pixels[place * S + tap].mul_add(weight, totals[place]);
                        }
                    }
                }
                for place in 0..T {
                    if place < self.count {
                        totals[place].store(sums.at(self.first + place * self.spacing, channel));
                    }
                }
            }
        }
    }
}
