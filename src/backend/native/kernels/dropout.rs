//! Dropout's masks, drawn sixteen elements at a time wherever they are needed.

use super::Cpu;
use crate::backend::native::simd::{LANES, Lanes, per_isa};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::dropout::{MIXING, gain, threshold};
use crate::types::{DType, Scalar};

#[derive(Clone, Copy)]
pub struct Dropping {
    threshold: u32,
    gain: f32,
}

/// In each lane, the counter of one element, and how far it moves at a step.
#[derive(Clone, Copy)]
pub struct Counters {
    now: [u32; LANES],
    steps: [u32; LANES],
}

#[inline(always)]
fn start_and_stride(seed: u64) -> (u32, u32) {
    (seed as u32, (seed >> 32) as u32 | 1)
}

impl Counters {
    /// Sixteen columns of one row from `first` on, and then the next sixteen.
    #[inline(always)]
    pub fn along_row(seed: u64, first: usize) -> Counters {
        let (start, stride) = start_and_stride(seed);
        let now = std::array::from_fn(|lane| start.wrapping_add(stride.wrapping_mul((first + lane) as u32)));
        Counters { now, steps: [stride.wrapping_mul(LANES as u32); LANES] }
    }

    /// The column `first` of sixteen rows, and then the next column.
    #[inline(always)]
    pub fn across_rows(seeds: &[u64; LANES], first: usize) -> Counters {
        let steps = seeds.map(|seed| start_and_stride(seed).1);
        let now = std::array::from_fn(|lane| (seeds[lane] as u32).wrapping_add(steps[lane].wrapping_mul(first as u32)));
        Counters { now, steps }
    }
}

impl Dropping {
    pub fn at(rate: Scalar) -> Dropping {
        Dropping { threshold: threshold(rate), gain: gain(rate) as f32 }
    }

    /// What the counters' elements are multiplied by. The counters then take a step.
    #[inline(always)]
    pub fn factors<V: Lanes>(self, counters: &mut Counters) -> V {
        let mut factors = [0.0; LANES];
        for lane in 0..LANES {
            let mut bits = counters.now[lane];
            counters.now[lane] = bits.wrapping_add(counters.steps[lane]);
            for (shift, factor) in MIXING {
                bits = (bits ^ bits >> shift).wrapping_mul(factor);
            }
            factors[lane] = if bits >= self.threshold { self.gain } else { 0.0 };
        }
        V::from_array(factors)
    }
}

impl Cpu {
    pub fn dropout(&self, x: Value, seeds: Value, dropping: Dropping) -> Result<Value> {
        let rows: Sizes = (0..x.rank()).map(|axis| if axis + 1 == x.rank() { 1 } else { x.shape[axis] }).collect();
        let (x, seeds) = (self.contiguous(x)?, self.contiguous(seeds.broadcast(&rows))?);
        let (result, width) = (Value::new(DType::F32, &x.shape)?, x.width());
        let (source, seeds, target) = (x.elements::<f32>(), seeds.elements::<u64>(), result.shared::<f32>());
        self.pool.for_ranges(seeds.len(), width + 20, &|range| {
            let (start, length) = (range.start * width, range.len() * width);
            // SAFETY: each task has rows of its own within the result.
            let target = unsafe { target.slice(start, length) };
            drop_rows(self.isa, dropping, &seeds[range], &source[start..][..length], target, width);
        });
        Ok(result)
    }
}

per_isa! {
    fn drop_rows<V>(dropping: Dropping, seeds: &[u64], source: &[f32], target: &mut [f32], width: usize) {
        for ((&seed, x), y) in seeds.iter().zip(source.chunks(width)).zip(target.chunks_mut(width)) {
            let mut counters = Counters::along_row(seed, 0);
            for (x, y) in x.chunks(LANES).zip(y.chunks_mut(LANES)) {
                (V::read(x) * dropping.factors::<V>(&mut counters)).write(y);
            }
        }
    }
}
