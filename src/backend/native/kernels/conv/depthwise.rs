//! One filter for each channel: the lanes lie along the channels.
//!
//! A tile is a few neighbouring places of one line by 16 channels. It reads its pixels through a table of pointers, in
//! which those outside the image lead to zeros, so the input needs no padded copy. The common filters have tiles that
//! load the pixels under all the places of a tile just once instead.

use std::ops::Range;

use smallvec::SmallVec;

use super::Target;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::formula::Ending;
use crate::backend::native::kernels::matmul::tile::{self, with_rows};
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{LANES, Lanes, opaque, per_isa, prefetch};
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
    ending: Option<&'a Ending>,
    /// The lines of the input that the next line of the result is the first to read.
    upcoming: Grid,
    upcoming_lines: usize,
}

impl Cpu {
    /// # Safety
    /// See [`conv_into`](Self::conv_into). The channels of `x` are adjacent.
    pub(super) unsafe fn depthwise(&self, x: &Value, weights: &Value, axes: &[Sliding], target: &Target) -> Result<()> {
        let (channels, places) = (weights.width(), target.line_length());
        let longest = (SEGMENT / channels).max(1).next_multiple_of(WIDE_TILE * tile::ROWS);
        let zeros = self.zeroed(DType::F32, &[channels], &[0])?;
        let input_lines = Grid { row: x.strides[axes.len() - 1], column: x.strides[axes.len()], ..Grid::of(x) };
        let upcoming_lines = axes.len().checked_sub(2).map_or(0, |down| axes[down].stride);
        let segments = places.div_ceil(longest);
        let cycles = places.min(longest) * channels.div_ceil(LANES) * (weights.shape[0] + 8);
        self.pool.try_for_ranges(target.lines() * segments, cycles, |tasks| {
            for task in tasks {
                let (index, first) = (task / segments, task % segments * longest);
                let range = first..places.min(first + longest);
                let output = target.line(index);
                let stage = output.stage(DType::F32, range.len(), channels)?;
                // SAFETY: a line has places.
                let ending = unsafe { output.ending(self.isa) };
                let rows = rows_of_line(x, weights, axes, target.shape(), index);
                let last_read = rows.last().map_or(x.start(), |row| row.pixels.cast_mut().cast());
                let upcoming = Grid { start: last_read, ..input_lines }.from(1, 0);
                let line = Line {
                    rows: &rows,
                    ending: ending.as_ref(),
                    upcoming,
                    upcoming_lines,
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
                    if ending.is_none() {
                        output.finish(self.isa, line.sums, range, 0..channels)?;
                    }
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
            if const { V::IS_IN_REGISTERS } && line.channels >= wide_lanes::<V>() && (stride == 1 || dilation == 1) {
                match (size, stride) {
                    (3, 1) => return wide_tiles::<V, 3, 1>(line, places),
                    // With half vectors, these are slower than through pointers.
                    (3, 2) if const { V::PLENTIFUL } => return wide_tiles::<V, 3, 2>(line, places),
                    (5, 1) if const { V::PLENTIFUL } => return wide_tiles::<V, 5, 1>(line, places),
                    (5, 2) if const { V::PLENTIFUL } => return wide_tiles::<V, 5, 2>(line, places),
                    (7, 1) if const { V::PLENTIFUL } => return wide_tiles::<V, 7, 1>(line, places),
                    _ => {}
                }
            }
            through_pointers::<V>(line, places)
        }
    }
}

impl Line<'_> {
    /// Asks for a tile's share of what the next line will read, and of what the next tiles will write, in the
    /// order in which those lie in memory.
    #[inline(always)]
    fn look_ahead(&self, first: usize, places: usize, channel: usize) {
        // Longer strides pass over pixels.
        if self.upcoming_lines.max(self.sliding.stride) > 2 {
            return;
        }
        let pixels = places * self.sliding.stride;
        for line in 0..self.upcoming_lines {
            let start = self.upcoming.at::<f32>(line, first * self.sliding.stride).wrapping_add(channel * pixels);
            for vector in 0..pixels {
                prefetch(start.wrapping_add(vector * LANES));
            }
        }
        let next_sums = self.sums.at::<f32>(first + places, 0).wrapping_add(channel * places);
        for vector in 0..places {
            prefetch(next_sums.wrapping_add(vector * LANES));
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
    let mut totals = [[V::zero()]; T];
    line.look_ahead(first, T, channel);
    // SAFETY: every entry leads to a pixel's channels, each row has its weights, and the places are the caller's own.
    unsafe {
        for (index, row) in line.rows.iter().enumerate() {
            let (mut pixels, mut weights) = (table.start.add(index * table.row), row.weights.add(channel));
            for _ in 0..line.sliding.size {
                let weight = V::load_up_to(weights, lanes);
                for place in 0..T {
                    let pixel = V::load_up_to((*pixels.add(place)).add(channel), lanes);
                    totals[place][0] = pixel.mul_add(weight, totals[place][0]);
                }
                pixels = pixels.wrapping_add(table.tap);
                weights = weights.wrapping_add(line.channels);
            }
        }
        if const { V::IS_IN_REGISTERS }
            && let Some(ending) = line.ending
        {
            ending.apply(&mut totals, |place| first + place, channel, lanes);
        }
        let sums = line.sums;
        for place in 0..T {
            totals[place][0].store_up_to(sums.at(first + place, channel), lanes);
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
            unsafe { tile.unrolled::<V, K, S>() };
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

    /// For filters of `K` taps that move `S` pixels, on [`wide_lanes`] channels or more.
    #[inline(always)]
    unsafe fn unrolled<V: Lanes, const K: usize, const S: usize>(&self) {
        let Line { rows, length, pitch, channels, sums, ending, .. } = *self.line;
        let (corner, spacing, lanes) = (self.corner(), self.spacing as isize, wide_lanes::<V>());
        let mut inside = 0u32;
        for pixel in 0..(WIDE_TILE - 1) * S + K {
            inside |= u32::from(((corner + pixel as isize * spacing) as usize) < length) << pixel;
        }
        let place_of = |place: usize| self.first + place.min(self.count - 1) * self.spacing;
        for channel in (0..channels).step_by(lanes) {
            if channel % LANES == 0 {
                self.line.look_ahead(self.first, WIDE_TILE, channel);
            }
            // The last vector steps back to end with the pixel.
            let channel = channel.min(channels - lanes);
            let mut totals = [[V::zero()]; WIDE_TILE];
            // SAFETY: pixels within the line, taps of the row, and the tile's own places.
            unsafe {
                for row in rows {
                    let mut weights = [V::zero(); K];
                    for tap in 0..K {
                        weights[tap] = V::load_up_to(row.weights.add(tap * channels + channel), lanes);
                    }
                    let start = row.pixels.wrapping_offset(corner * pitch).wrapping_add(channel);
                    slide::<V, K, S>(&mut totals, weights, start, spacing * pitch, inside);
                }
                if let Some(ending) = ending {
                    ending.apply(&mut totals, place_of, channel, lanes);
                }
                for place in 0..WIDE_TILE {
                    if place < self.count {
                        totals[place][0].store_up_to(sums.at(self.first + place * self.spacing, channel), lanes);
                    }
                }
            }
        }
    }
}

/// The channels of a wide tile. With few registers it takes half a vector, and the compiler drops the other half.
const fn wide_lanes<V: Lanes>() -> usize {
    if V::PLENTIFUL { LANES } else { LANES / 2 }
}

/// Adds one row of the filters to a tile's sums. `inside` has a bit for each pixel that is no padding.
#[inline(always)]
unsafe fn slide<V: Lanes, const K: usize, const S: usize>(
    totals: &mut [[V; 1]; WIDE_TILE],
    weights: [V; K],
    mut pixels: *const f32,
    step: isize,
    inside: u32,
) {
    // The compiler would not unroll a loop this long.
    macro_rules! each_pixel {
        ($($pixel:literal)*) => {$(
            if const { $pixel < (WIDE_TILE - 1) * S + K } {
                // SAFETY: a pixel within the caller's line.
                let x = if inside >> $pixel & 1 == 1 { unsafe { V::load_up_to(pixels, wide_lanes::<V>()) } } else { V::zero() };
                for place in 0..WIDE_TILE {
                    if let Some(&weight) = weights.get(usize::wrapping_sub($pixel, place * S)) {
                        totals[place][0] = x.mul_add(weight, totals[place][0]);
                    }
                }
                pixels = pixels.wrapping_offset(opaque(step));
            }
        )*};
    }
    each_pixel!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    let _ = pixels;
}
