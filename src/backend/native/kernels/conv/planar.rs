//! Convolution with the lanes along the lines of a picture whose channels lie apart. It is for filters too few to fill
//! the lanes, and for depthwise ones, where bringing the channels together would cost more than the sums.
//!
//! With a stride of one, some lines of the result are one run over the input, with a few unused places between lines.

use std::ops::Range;

use super::filters::Groups;
use super::{Filters, Target, offsets};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// Places of one task.
const RUN: usize = 2048;
/// Filters of one tile.
const TALLEST: usize = 6;

/// Whether this is the better way for `[n, size.., channels]`.
pub(super) fn suits(x: &Value, filters: &Filters, axes: &[Sliding]) -> bool {
    let last = x.rank() - 2;
    let stride = axes[axes.len() - 1].stride;
    // In eighths of the lanes that the filters would fill. Taking every other pixel costs about a third more.
    let most = if stride == 1 { 6 } else { 4 };
    let are_few = match filters {
        Filters::Depthwise(_) => true,
        Filters::Direct(Groups::Floats(groups)) => {
            groups[0].dtype == DType::F32 && 8 * groups[0].columns <= most * groups[0].columns.next_multiple_of(LANES)
        }
        _ => false,
    };
    let is_planar = x.strides[last] == 1 && x.shape[last] >= stride * LANES && x.len() > 0;
    are_few && is_planar && axes.len() <= 2 && stride <= 2
}

/// Some filters over one run of places.
#[derive(Clone, Copy)]
struct Run<'a> {
    pixels: *const f32,
    stride: usize,
    /// From a place to each element of its patch.
    patch: &'a [usize],
    /// Each filter's first weight, and the distance to its next.
    weights: [*const f32; TALLEST],
    step: usize,
    length: usize,
    /// A row for each filter.
    sums: Grid,
}

impl Cpu {
    /// # Safety
    /// See [`conv_into`](Self::conv_into). The filters [`suit`](suits), the axes have no padding, and `x` is a part of a
    /// row-major `[n, channels, size..]`.
    pub(super) unsafe fn planar(&self, x: &Value, filters: &Filters, axes: &[Sliding], target: &Target) -> Result<()> {
        let (groups, each) = match filters {
            Filters::Direct(Groups::Floats(groups)) => (groups.len(), groups[0].columns),
            _ => (x.width(), 1),
        };
        let weights_of = |group: usize, filter: usize| match filters {
            Filters::Direct(Groups::Floats(groups)) => groups[group].from(0, filter),
            Filters::Depthwise(matrix) => Grid::of(matrix).from(0, group),
            _ => unreachable!("other filters do not suit"),
        };
        let distance = |axis: usize| x.strides[axis] as usize;
        let (channels, plane) = (x.width() / groups, distance(x.rank() - 1));
        let taps = (1..).zip(axes).map(|(axis, sliding)| (sliding.size, sliding.dilation * distance(axis)));
        let patch = offsets(taps.chain([(channels, plane)]))?;

        let (images, length) = (x.shape[0], target.line_length());
        let (lines, stride) = (target.lines() / images, axes[axes.len() - 1].stride);
        let line_distance = if axes.len() == 2 { axes[0].stride * distance(1) } else { 0 };
        let is_one_run = axes.iter().all(|axis| axis.stride == 1);
        let pitch = if is_one_run { line_distance } else { length.next_multiple_of(LANES) };
        let width = length.div_ceil(length.div_ceil(RUN));
        let height = lines.div_ceil(lines.div_ceil((RUN / pitch.max(length)).max(1)));
        let (across, down) = (length.div_ceil(width), lines.div_ceil(height));
        let cycles = (height * width * each / LANES + 8).saturating_mul(patch.len() + 8);
        self.pool.try_for_ranges(images * groups * down * across, cycles, |tasks| {
            let room = ((height - 1) * pitch + width).next_multiple_of(LANES);
            let scratch = Scratch::of::<f32>(TALLEST * room)?;
            for task in tasks {
                let (image, group) = (task / (groups * down * across), task / (down * across) % groups);
                let (line, place) = (task / across % down * height, task % across * width);
                let (own_lines, places) = (line..lines.min(line + height), place..length.min(place + width));
                let corner = image * distance(0) + group * channels * plane + line * line_distance + place * stride;
                for first in (0..each).step_by(TALLEST) {
                    let count = TALLEST.min(each - first);
                    let run = Run {
                        pixels: x.start::<f32>().wrapping_add(corner),
                        stride,
                        patch: &patch,
                        weights: std::array::from_fn(|row| {
                            weights_of(group, first + row.min(count - 1)).at::<f32>(0, 0).cast_const()
                        }),
                        step: weights_of(group, first).row as usize,
                        length: places.len() + if is_one_run { (own_lines.len() - 1) * pitch } else { 0 },
                        sums: Grid::of_floats(scratch.start(), room),
                    };
                    // SAFETY: the run's patches lie within `x`, and each task has its own part of the target.
                    unsafe {
                        for line in 0..if is_one_run { 1 } else { own_lines.len() } {
                            let (pixels, sums) = (run.pixels.add(line * line_distance), run.sums.from(0, line * pitch));
                            filter(self.isa, &Run { pixels, sums, ..run }, count);
                        }
                        for row in 0..count {
                            let sums = Grid::of_floats(run.sums.at(row, 0), pitch);
                            let output = target.plane(image, group * each + first + row).from(line, place);
                            output.fill(self.isa, sums, own_lines.len(), places.len())?;
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

per_isa! {
    unsafe fn filter<V>(run: &Run, filters: usize) {
        // SAFETY: the caller's promises pass through.
        unsafe {
            match filters {
                1 => tiles::<V, 1, 4>(run),
                2 | 3 => tiles::<V, 3, 2>(run),
                _ if const { V::PLENTIFUL } => tiles::<V, TALLEST, 2>(run),
                _ => tiles::<V, TALLEST, 1>(run),
            }
        }
    }
}

#[inline(always)]
unsafe fn tiles<V: Lanes, const R: usize, const P: usize>(run: &Run) {
    // SAFETY: places of the run.
    unsafe {
        if run.stride == 2 {
            for at in (0..run.length).step_by(LANES) {
                // The last vector steps back to end with the run.
                match run.length.checked_sub(LANES) {
                    Some(last) => tile::<V, R, 1, 2>(run, at.min(last)..at.min(last) + LANES),
                    None => tile::<V, R, 1, 2>(run, 0..run.length),
                }
            }
            return;
        }
        let whole = run.length / (P * LANES) * (P * LANES);
        for at in (0..whole).step_by(P * LANES) {
            tile::<V, R, P, 1>(run, at..at + P * LANES);
        }
        for at in (whole..run.length).step_by(LANES) {
            tile::<V, R, 1, 1>(run, at..run.length);
        }
    }
}

/// `R` filters on up to `P` vectors of places that are `S` pixels apart.
#[inline(always)]
unsafe fn tile<V: Lanes, const R: usize, const P: usize, const S: usize>(run: &Run, places: Range<usize>) {
    let mut sums = [[V::zero(); P]; R];
    // SAFETY: the patches of these places, a weight for each of their elements, and room for whole vectors of sums.
    unsafe {
        for (index, &offset) in run.patch.iter().enumerate() {
            let mut pixels = [V::zero(); P];
            for p in 0..P {
                let (start, count) = (
                    run.pixels.add(S * (places.start + p * LANES) + offset),
                    S * (places.end - places.start - p * LANES - 1) + 1,
                );
                pixels[p] = V::load_up_to(start, count);
                if S == 2 {
                    pixels[p] =
                        pixels[p].even_lanes(V::load_up_to(start.wrapping_add(LANES), count.saturating_sub(LANES)));
                }
            }
            for r in 0..R {
                let weight = V::splat(*run.weights[r].add(index * run.step));
                for p in 0..P {
                    sums[r][p] = pixels[p].mul_add(weight, sums[r][p]);
                }
            }
        }
        for r in 0..R {
            for p in 0..P {
                sums[r][p].store(run.sums.at(r, places.start + p * LANES));
            }
        }
    }
}
