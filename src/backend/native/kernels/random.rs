//! The bits of the counter-based generator.

use super::Cpu;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::ops::random::{KEY_PARITY, ROTATIONS, ROUND_GROUPS};
use crate::types::DType;

const CYCLES_EACH: usize = 30;

#[inline(always)]
fn threefry(keys: [u32; 3], counter: u64) -> u64 {
    let mut a = (counter as u32).wrapping_add(keys[0]);
    let mut b = ((counter >> 32) as u32).wrapping_add(keys[1]);
    for group in 1..=ROUND_GROUPS {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[group % 3]);
        b = b.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    u64::from(b) << 32 | u64::from(a)
}

impl Cpu {
    pub fn random_bits(&self, key: Value, shape: &[usize]) -> Result<Value> {
        let key = self.contiguous(key)?.elements::<u64>()[0];
        let (low, high) = (key as u32, (key >> 32) as u32);
        let keys = [low, high, low ^ high ^ KEY_PARITY];
        let result = Value::new(DType::U64, shape)?;
        let target = result.shared::<u64>();
        self.pool.for_ranges(result.len(), CYCLES_EACH, &|range| {
            // SAFETY: each task has a range of its own within the result.
            let bits = unsafe { target.slice(range.start, range.len()) };
            for (bits, counter) in bits.iter_mut().zip(range) {
                *bits = threefry(keys, counter as u64);
            }
        });
        Ok(result)
    }
}
