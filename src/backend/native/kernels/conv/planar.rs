//! Convolution with the lanes along the lines of a picture whose channels lie apart. It is for filters too few to fill
//! the lanes, and for depthwise ones, where bringing the channels together would cost more than the sums.
//!
//! Some lines of the result are one run over the input, with a few unused places between lines. With strides, the input
//! is [dealt out](super::deal) first.

use std::ops::Range;

use super::deal::{Deal, deal};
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
/// Pixels that one task deals out, so that they stay in the second-level cache.
const DEALT: usize = 48 << 10;
/// Filters of one tile.
const TALLEST: usize = 6;

/// Whether this is the better way for `[n, size.., channels]`.
pub(super) fn suits(x: &Value, filters: &Filters, axes: &[Sliding]) -> bool {
    let last = x.rank() - 2;
    let stride = axes[axes.len() - 1].stride;
    let are_few = match filters {
        Filters::Depthwise(_) => true,
        Filters::Direct(Groups::Floats(groups)) => {
            groups[0].dtype == DType::F32 && 4 * groups[0].columns <= 3 * groups[0].columns.next_multiple_of(LANES)
        }
        _ => false,
    };
    let is_planar = x.strides[last] == 1 && x.shape[last] >= stride * LANES && x.len() > 0;
    are_few && is_planar && axes.len() <= 2 && axes.iter().all(|axis| axis.stride <= 2)
}

/// Some filters over one run of places.
#[derive(Clone, Copy)]
struct Run<'a> {
    pixels: *const f32,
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
        let (images, length) = (x.shape[0], target.line_length());
        let (lines, stride) = (target.lines() / images, axes[axes.len() - 1].stride);
        let line_distance = if axes.len() == 2 { axes[0].stride * distance(1) } else { 0 };
        let phases: usize = axes.iter().map(|axis| axis.stride).product();
        let longest = if phases == 1 { RUN } else { (DEALT / (phases * channels)).clamp(RUN / 16, RUN) };
        let width = length.div_ceil(length.div_ceil(longest));
        let height = lines.div_ceil(lines.div_ceil((longest / length.max(line_distance / phases)).max(1)));
        let dealing = (phases > 1).then(|| Deal::new(axes, channels, height, width));
        let taps = (1..).zip(axes).map(|(axis, sliding)| (sliding.size, sliding.dilation * distance(axis)));
        let (patch, pitch) = match &dealing {
            Some(plan) => (plan.patch()?, plan.pitch),
            None => (offsets(taps.chain([(channels, plane)]))?, line_distance),
        };
        let (across, down) = (length.div_ceil(width), lines.div_ceil(height));
        let cycles = (height * width * each / LANES + 8).saturating_mul(patch.len() + 8);
        self.pool.try_for_ranges(images * groups * down * across, cycles, |tasks| {
            let room = ((height - 1) * pitch + width).next_multiple_of(LANES);
            let scratch = Scratch::of::<f32>(TALLEST * room)?;
            let dealt = Scratch::of::<f32>(dealing.as_ref().map_or(0, Deal::len))?;
            for task in tasks {
                let (image, group) = (task / (groups * down * across), task / (down * across) % groups);
                let (line, place) = (task / across % down * height, task % across * width);
                let (own_lines, places) = (line..lines.min(line + height), place..length.min(place + width));
                let corner = image * distance(0) + group * channels * plane + line * line_distance + place * stride;
                let mut pixels = x.start::<f32>().wrapping_add(corner);
                if let Some(plan) = &dealing {
                    let source = Grid { column: distance(1) as isize, ..Grid::of_floats(pixels, plane) };
                    pixels = dealt.start();
                    // SAFETY: the patches of these places lie within `x`, and the plan is for at least as many.
                    unsafe { deal(self.isa, plan, source, own_lines.len(), places.len(), pixels) };
                }
                for first in (0..each).step_by(TALLEST) {
                    let count = TALLEST.min(each - first);
                    let run = Run {
                        pixels,
                        patch: &patch,
                        weights: std::array::from_fn(|row| {
                            weights_of(group, first + row.min(count - 1)).at::<f32>(0, 0).cast_const()
                        }),
                        step: weights_of(group, first).row as usize,
                        length: places.len() + (own_lines.len() - 1) * pitch,
                        sums: Grid::of_floats(scratch.start(), room),
                    };
                    // SAFETY: the run's patches lie within `x` or the dealt planes, and each task has its own part of the target.
                    unsafe {
                        filter(self.isa, &run, count);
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
        let whole = run.length / (P * LANES) * (P * LANES);
        for at in (0..whole).step_by(P * LANES) {
            tile::<V, R, P>(run, at..at + P * LANES);
        }
        for at in (whole..run.length).step_by(LANES) {
            tile::<V, R, 1>(run, at..run.length);
        }
    }
}

/// `R` filters on up to `P` vectors of places.
#[inline(always)]
unsafe fn tile<V: Lanes, const R: usize, const P: usize>(run: &Run, places: Range<usize>) {
    let mut sums = [[V::zero(); P]; R];
    // SAFETY: the patches of these places, a weight for each of their elements, and room for whole vectors of sums.
    unsafe {
        for (index, &offset) in run.patch.iter().enumerate() {
            let mut pixels = [V::zero(); P];
            for p in 0..P {
                let first = places.start + p * LANES;
                pixels[p] = V::load_up_to(run.pixels.add(first + offset), places.end - first);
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
