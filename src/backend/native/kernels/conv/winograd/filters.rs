//! Filters at the points of the transform.

use super::{IN, times};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::panels::Panels;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Arena;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// From `[filters, channels, 3, 3]`, for each point and group, `[channels, filters]`.
pub fn transform_filters(cpu: &Cpu, arena: &mut Arena, filters: Value, groups: usize) -> Result<Vec<Panels>> {
    let (count, channels) = (filters.shape[0], filters.shape[1]);
    let (filters, each) = (cpu.widen::<f32>(filters.permuted(&[1, 2, 3, 0]))?, count / groups);
    let points = (0..IN * IN * groups).map(|_| Panels::zeros(arena, DType::F32, channels, each));
    let (points, panels) = (points.collect::<Result<Vec<_>>>()?, each.div_ceil(LANES));
    cpu.pool.for_each(groups * panels, channels * count * 20, &|task| {
        let (group, column) = (task / panels, task % panels * LANES);
        let taps = Grid::of_floats(filters.start(), count).from(0, group * each + column);
        let targets = std::array::from_fn(|point| points[point * groups + group].from(0, column));
        // SAFETY: one panel of each of the fresh points, and its filters.
        unsafe { transform_panel(cpu.isa, taps, &targets, channels, each - column) };
    });
    Ok(points)
}

#[inline(always)]
fn spread<V: Lanes>([a, b, c]: [V; 3]) -> [V; IN] {
    let (ends, far) = (a + c, times(4.0, c, a));
    let (sixth, twenty_fourth) = (V::splat(-1.0 / 6.0), V::splat(1.0 / 24.0));
    [
        a * V::splat(0.25),
        (ends + b) * sixth,
        (ends - b) * sixth,
        times(2.0, b, far) * twenty_fourth,
        times(-2.0, b, far) * twenty_fourth,
        c,
    ]
}

per_isa! {
    /// `taps` has nine rows for each channel, of which up to 16 of the `left` columns are taken.
    unsafe fn transform_panel<V>(taps: Grid, points: &[Grid; IN * IN], channels: usize, left: usize) {
        let mut turned = [[V::zero(); 3]; IN];
        for channel in 0..channels {
            // SAFETY: the caller's rows and columns, and the channel's row of each panel.
            unsafe {
                for row in 0..3 {
                    let mut line = [V::zero(); 3];
                    for column in 0..3 {
                        line[column] = V::load_up_to(taps.at(9 * channel + 3 * row + column, 0), left);
                    }
                    for (column, value) in spread(line).into_iter().enumerate() {
                        turned[column][row] = value;
                    }
                }
                for (column, &line) in turned.iter().enumerate() {
                    for (row, value) in spread(line).into_iter().enumerate() {
                        value.store(points[row * IN + column].at(channel, 0));
                    }
                }
            }
        }
    }
}
