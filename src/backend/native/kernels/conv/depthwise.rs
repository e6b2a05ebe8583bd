//! One filter for each channel: the lanes lie along the channels.

use std::ops::Range;

use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::{EPILOGUE_ROWS, Epilogue};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;

/// Places computed side by side, so that their chains overlap and share each weight.
const PLACES: usize = 4;

impl Cpu {
    /// `patches` and `taps` are offsets into `x`; `result` has a row for each patch.
    ///
    /// # Safety
    /// Every tap of every patch starts a pixel of `x`, and nothing else uses `result`.
    pub(super) unsafe fn depthwise(
        &self,
        x: &Value,
        weights: &Value,
        patches: &[usize],
        taps: &[usize],
        result: Grid,
        epilogue: Option<Epilogue>,
    ) -> Result<()> {
        let (x, weights, channels) = (x.elements::<f32>(), weights.elements::<f32>(), weights.width());
        self.pool.try_for_ranges(patches.len(), weights.len() / 8, |range| {
            for first in range.clone().step_by(EPILOGUE_ROWS) {
                let rows = first..range.end.min(first + EPILOGUE_ROWS);
                // SAFETY: ranges of rows do not overlap.
                unsafe {
                    filter(self.isa, x, weights, patches, taps, rows.clone(), result);
                    if let Some(epilogue) = &epilogue {
                        epilogue.apply(self.isa, result, rows, 0..channels)?;
                    }
                }
            }
            Ok(())
        })
    }
}

per_isa! {
    unsafe fn filter<V>(x: &[f32], weights: &[f32], patches: &[usize], taps: &[usize], rows: Range<usize>, result: Grid) {
        let channels = weights.len() / taps.len();
        for first in rows.clone().step_by(PLACES) {
            // A short last group computes its last place more than once.
            let row = |place: usize| (first + place).min(rows.end - 1);
            let starts = [patches[row(0)], patches[row(1)], patches[row(2)], patches[row(3)]];
            for channel in (0..channels).step_by(LANES) {
                let (mut sums, left) = ([V::zero(); PLACES], channels - channel);
                // SAFETY: every tap of a patch lies within `x`, and the rows are the caller's own.
                unsafe {
                    for (index, tap) in taps.iter().enumerate() {
                        let weight = V::load_up_to(weights.as_ptr().add(index * channels + channel), left);
                        for (sum, start) in sums.iter_mut().zip(starts) {
                            *sum = V::load_up_to(x.as_ptr().add(start + tap + channel), left).mul_add(weight, *sum);
                        }
                    }
                    for (place, sum) in sums.into_iter().enumerate() {
                        sum.store_up_to(result.at(row(place), channel), left);
                    }
                }
            }
        }
    }
}
