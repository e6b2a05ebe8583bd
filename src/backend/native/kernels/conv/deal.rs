//! Dealing a part of a planar picture out by its place within the strides. Every tap then reads adjacent pixels of one
//! of the planes, as it would with strides of one.

use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, per_isa, prefetch};
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::tensor::working;

/// Pixels to ask for ahead of those that are dealt.
const AHEAD: usize = 512;

/// The planes `[channel][line within stride][pixel within stride]` under some places of the result.
pub(super) struct Deal {
    /// Strides of one or two.
    down: Sliding,
    across: Sliding,
    channels: usize,
    /// Elements from one line of a plane to the next.
    pub pitch: usize,
    /// From one plane to the next.
    plane: usize,
}

/// From a window's first pixel to its last.
fn reach(axis: Sliding) -> usize {
    (axis.size - 1) * axis.dilation
}

impl Deal {
    /// For up to so many lines and places of the result.
    pub fn new(axes: &[Sliding], channels: usize, lines: usize, places: usize) -> Deal {
        let across = axes[axes.len() - 1];
        let down = if axes.len() == 2 { axes[0] } else { Sliding { size: 1, stride: 1, ..across } };
        let pitch = places + reach(across) / across.stride;
        // Lines are written in whole vectors.
        let plane = (lines + reach(down) / down.stride) * pitch + LANES;
        Deal { down, across, channels, pitch, plane }
    }

    pub fn len(&self) -> usize {
        self.channels * self.down.stride * self.across.stride * self.plane
    }

    #[inline(always)]
    fn offset(&self, channel: usize, line: usize, pixel: usize) -> usize {
        let (down, across) = (self.down.stride, self.across.stride);
        let plane = (channel * down + (line & (down - 1))) * across + (pixel & (across - 1));
        plane * self.plane + (line >> (down - 1)) * self.pitch + (pixel >> (across - 1))
    }

    /// From a place to each element of its patch.
    pub fn patch(&self) -> Result<Vec<usize>> {
        working::collect((0..self.down.size * self.across.size * self.channels).map(|index| {
            let tap = index / self.channels;
            let line = tap / self.across.size * self.down.dilation;
            self.offset(index % self.channels, line, tap % self.across.size * self.across.dilation)
        }))
    }
}

per_isa! {
    /// `source` has a row for each channel and a column for each line, at the first pixel that these places read.
    pub(super) unsafe fn deal<V>(plan: &Deal, source: Grid, lines: usize, places: usize, planes: *mut f32) {
        let length = (places - 1) * plan.across.stride + reach(plan.across) + 1;
        for channel in 0..plan.channels {
            for line in 0..(lines - 1) * plan.down.stride + reach(plan.down) + 1 {
                let pixels = source.at::<f32>(channel, line);
                // SAFETY: the pixels under the caller's places, and planes of the plan's length.
                unsafe {
                    let (even, odd) = (planes.add(plan.offset(channel, line, 0)), planes.add(plan.offset(channel, line, 1)));
                    if plan.across.stride == 1 {
                        even.copy_from_nonoverlapping(pixels, length);
                        continue;
                    }
                    for at in (0..length).step_by(2 * LANES) {
                        prefetch(pixels.wrapping_add(at + AHEAD));
                        prefetch(pixels.wrapping_add(at + AHEAD + LANES));
                        let first = V::load_up_to(pixels.add(at), length - at);
                        let second = V::load_up_to(pixels.wrapping_add(at + LANES), length.saturating_sub(at + LANES));
                        first.even_lanes(second).store(even.add(at / 2));
                        first.odd_lanes(second).store(odd.add(at / 2));
                    }
                }
            }
        }
    }
}
