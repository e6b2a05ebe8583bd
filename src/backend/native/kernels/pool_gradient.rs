//! The gradient of pooling by an extreme, for pictures with their channels last: a window at a time, in one pass.

use super::Cpu;
use crate::backend::native::simd::{LANES, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::primitive::Sliding;
use crate::types::DType;

/// Channels of a task.
const CHANNELS: usize = 4 * LANES;

/// Row-major `[n, height, width, channels]`: an input, its extremes, and the gradient of each.
struct Pictures {
    x: Value,
    y: Value,
    dy: Value,
    dx: Value,
    axes: [Sliding; 2],
}

impl Cpu {
    pub(super) fn extreme_gradient_by_pixels(&self, [x, y, dy]: [Value; 3], axes: [Sliding; 2]) -> Result<Value> {
        let dx = self.zeroed(DType::F32, &x.shape, &[0, 1, 2, 3])?;
        let (strips, cycles) = (x.width().div_ceil(CHANNELS), y.len().saturating_mul(axes[0].size * axes[1].size) / 4);
        let all = Pictures { x: self.contiguous(x)?, y: self.contiguous(y)?, dy: self.contiguous(dy)?, dx, axes };
        self.pool.for_each(all.x.shape[0] * strips, cycles, &|task| {
            // SAFETY: each task has its own channels of one picture of the fresh result.
            unsafe { share_out(self.isa, &all, task / strips, task % strips * CHANNELS) };
        });
        Ok(all.dx)
    }
}

per_isa! {
    unsafe fn share_out<V>(all: &Pictures, picture: usize, first: usize) {
        let Pictures { x, y, dy, dx, axes: [down, across] } = all;
        let (channels, one, zero) = (x.width(), V::splat(1.0), V::zero());
        let pixel = |of: &Value, row: usize, column: usize| ((picture * of.shape[1] + row) * of.shape[2] + column) * channels;
        let mut window = Vec::new();
        for row in 0..y.shape[1] {
            for column in 0..y.shape[2] {
                window.clear();
                for tap in down.taps_inside(row, x.shape[1]) {
                    let line = across.taps_inside(column, x.shape[2]);
                    window.extend(line.map(|side| pixel(x, down.position(row, tap), across.position(column, side))));
                }
                for channel in (first..channels.min(first + CHANNELS)).step_by(LANES) {
                    let (place, left) = (pixel(y, row, column) + channel, channels - channel);
                    // SAFETY: these channels of pixels within the pictures.
                    unsafe {
                        let (x, dx) = (x.start::<f32>().wrapping_add(channel), dx.start::<f32>().wrapping_add(channel));
                        let (extreme, mut ties) = (V::load_up_to(y.start::<f32>().add(place), left), zero);
                        for &at in &window {
                            ties = ties + V::load_up_to(x.add(at), left).eq(extreme).select(one, zero);
                        }
                        let share = V::load_up_to(dy.start::<f32>().add(place), left) / ties;
                        for &at in &window {
                            let own = V::load_up_to(x.add(at), left).eq(extreme).select(share, zero);
                            (V::load_up_to(dx.add(at), left) + own).store_up_to(dx.add(at), left);
                        }
                    }
                }
            }
        }
    }
}
