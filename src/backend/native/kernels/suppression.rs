//! Non-maximum suppression.
//!
//! Each class's candidates are sorted, and then compared in turn with the boxes kept so far. Those are stored by
//! coordinate, sixteen to a block, so that one comparison serves a block.

use super::Cpu;
use crate::backend::native::simd::{LANES, per_isa};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// A box's lower corner, its upper corner and its area.
type Extent = [f32; 5];
/// Unused lanes hold NaN, which overlaps nothing.
type Block = [[f32; LANES]; 5];

fn extent(corners: &[f32]) -> Extent {
    let [x, y] = [0, 1].map(|axis| {
        let (a, b) = (corners[axis], corners[axis + 2]);
        if a <= b { [a, b] } else { [b, a] }
    });
    [x[0], y[0], x[1], y[1], (x[1] - x[0]) * (y[1] - y[0])]
}

per_isa! {
    fn overlaps_any<L>(kept: &[Block], own: &Extent, overlap: f32) -> bool {
        let must_meet = overlap >= 0.0;
        let (zero, overlap, area) = (L::splat(0.0), L::splat(overlap), L::splat(own[4]));
        for block in kept.iter().rev() {
            let width = L::read(&block[2]).min(L::splat(own[2])) - L::read(&block[0]).max(L::splat(own[0]));
            let height = L::read(&block[3]).min(L::splat(own[3])) - L::read(&block[1]).max(L::splat(own[1]));
            let shared = width.max(zero) * height.max(zero);
            // Most boxes lie apart, which takes no division to see.
            if must_meet && !zero.lt(shared).any() {
                continue;
            }
            if overlap.lt(shared / (L::read(&block[4]) + area - shared)).any() {
                return true;
            }
        }
        false
    }
}

impl Cpu {
    /// Takes `(boxes, scores, overlap, floor, limit)`.
    pub fn surviving_boxes(&self, operands: Vec<Value>, shape: &[usize]) -> Result<Value> {
        let operands = operands.into_iter().map(|operand| self.contiguous(operand)).collect::<Result<Vec<_>>>()?;
        let [boxes, scores, overlap, floor] = [0, 1, 2, 3].map(|index| operands[index].elements::<f32>());
        let limit = usize::try_from(operands[4].elements::<i64>()[0]).unwrap_or(0);
        let (classes, count) = (shape[1], shape[2]);
        let result = Value::new(DType::I64, shape)?;
        let target = result.shared::<i64>();
        self.pool.for_ranges(shape[0] * classes, 20 * count, &|rows| {
            for row in rows {
                let (boxes, scores) = (&boxes[row / classes * count * 4..], &scores[row * count..][..count]);
                let mut candidates: Vec<usize> = (0..count).filter(|&index| scores[index] > floor[0]).collect();
                // Adding zero makes both zeros one.
                candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
                // SAFETY: each task has rows of its own within the result.
                let survivors = unsafe { target.slice(row * count, count) };
                survivors.fill(-1);
                self.keep_apart(boxes, &candidates, overlap[0], &mut survivors[..limit.min(count)]);
            }
        });
        Ok(result)
    }

    fn keep_apart(&self, boxes: &[f32], candidates: &[usize], overlap: f32, survivors: &mut [i64]) {
        let mut blocks: Vec<Block> = Vec::new();
        let mut kept = 0;
        for &candidate in candidates {
            if kept == survivors.len() {
                break;
            }
            let own = extent(&boxes[candidate * 4..]);
            if overlaps_any(self.isa, &blocks, &own, overlap) {
                continue;
            }
            blocks.resize(kept / LANES + 1, [[f32::NAN; LANES]; 5]);
            for (lanes, value) in blocks[kept / LANES].iter_mut().zip(own) {
                lanes[kept % LANES] = value;
            }
            survivors[kept] = candidate as i64;
            kept += 1;
        }
    }
}
