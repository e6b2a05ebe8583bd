//! Layers that keep a cell for each text.
//!
//! A task takes some channels through all the tokens in order. So a prompt has the same bits in any chunks, and its
//! state stays in the first-level cache meanwhile.

use std::ops::Range;

use super::Cpu;
use crate::backend::native::pool::Shared;
use crate::backend::native::simd::{LANES, Lanes, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// The operands of either op, dense and checked.
struct Steps {
    cells: Value,
    reads: Value,
    writes: Value,
    others: Vec<Value>,
    result: Value,
}

impl Steps {
    fn new(cpu: &Cpu, mut operands: Vec<Value>, shape: &[usize]) -> Result<Steps> {
        let others = operands.drain(3..).map(|x| cpu.contiguous(x)).collect::<Result<_>>()?;
        let mut cells = operands.remove(0);
        if !(cells.is_contiguous() && cells.is_unique()) {
            cells = cpu.duplicate(&cells)?;
        }
        let mut places = || cpu.contiguous(cpu.positions(operands.remove(0), cells.shape[0])?);
        let (reads, writes) = (places()?, places()?);
        Ok(Steps { cells, reads, writes, others, result: Value::new(DType::F32, shape)? })
    }

    /// Each token's number, and where the cells that it reads and writes start.
    #[inline(always)]
    fn tokens(&self) -> impl Iterator<Item = (usize, (*mut f32, *mut f32))> {
        let (cells, size): (Shared<f32>, usize) = (self.cells.shared(), self.cells.shape[1..].iter().product());
        let starts =
            move |(&read, &write): (&i64, &i64)| (cells.at(read as usize * size), cells.at(write as usize * size));
        self.reads.elements().iter().zip(self.writes.elements()).map(starts).enumerate()
    }
}

impl Cpu {
    /// It works in place on cells that are handed over, as does the next.
    pub fn recurrent_conv(&self, operands: Vec<Value>, shape: &[usize]) -> Result<Vec<Value>> {
        let steps = Steps::new(self, operands, shape)?;
        let cycles = 3 * shape[0] * (steps.cells.shape[1] + 1);
        // SAFETY: the operands are checked, and each task has its own channels.
        self.pool
            .for_ranges(shape[1].div_ceil(LANES), cycles, &|vectors| unsafe { convolve(self.isa, &steps, vectors) });
        Ok(vec![steps.cells, steps.result])
    }

    pub fn recurrent_attention(&self, operands: Vec<Value>, shape: &[usize]) -> Result<Vec<Value>> {
        let steps = Steps::new(self, operands, shape)?;
        let cycles = steps.result.len().saturating_mul(steps.cells.shape[2] + 4) / 2;
        // SAFETY: the operands are checked, and each task has its own head.
        self.pool.for_each(shape[1], cycles, &|head| unsafe { attend(self.isa, &steps, head) });
        Ok(vec![steps.cells, steps.result])
    }
}

per_isa! {
    unsafe fn convolve<V>(steps: &Steps, vectors: Range<usize>) {
        let (earlier, channels) = (steps.cells.shape[1], steps.cells.shape[2]);
        let (x, filters, y) = (steps.others[0].start::<f32>(), steps.others[1].start::<f32>(), steps.result.start::<f32>());
        for (token, (read, write)) in steps.tokens() {
            for first in vectors.clone().map(|vector| vector * LANES) {
                let (mut sum, lanes) = (V::zero(), channels - first);
                for tap in 0..earlier + 1 {
                    // SAFETY: these lanes of a row of each. A row of a cell is read before it is written.
                    unsafe {
                        let row = if tap < earlier { read.add(tap * channels) } else { x.add(token * channels) };
                        let value = V::load_up_to(row.add(first), lanes);
                        sum = value.mul_add(V::load_up_to(filters.add(tap * channels + first), lanes), sum);
                        if tap > 0 {
                            value.store_up_to(write.add((tap - 1) * channels + first), lanes);
                        }
                    }
                }
                // SAFETY: these lanes of the token's result.
                unsafe { sum.store_up_to(y.add(token * channels + first), lanes) };
            }
        }
    }
}

per_isa! {
    unsafe fn attend<V>(steps: &Steps, head: usize) {
        let (size, mut column) = (steps.cells.shape[3], 0);
        // SAFETY: the caller's promise, and columns that the head has.
        unsafe {
            while size - column >= 2 * LANES {
                attend_to_columns::<V, 2>(steps, head, column, LANES);
                column += 2 * LANES;
            }
            for column in (column..size).step_by(LANES) {
                attend_to_columns::<V, 1>(steps, head, column, size - column);
            }
        }
    }
}

/// `P` vectors of a head's columns, each of so many `lanes`. No column of a state depends on another.
#[inline(always)]
unsafe fn attend_to_columns<V: Lanes, const P: usize>(steps: &Steps, head: usize, column: usize, lanes: usize) {
    let (heads, rows, size) = (steps.cells.shape[1], steps.cells.shape[2], steps.cells.shape[3]);
    let [queries, keys, values, decays] = [0, 1, 2, 3].map(|index| steps.others[index].elements::<f32>());
    let (rates, groups) = (steps.others.get(4).map(Value::elements::<f32>), steps.others[0].shape[1]);
    let within = head * rows * size + column;
    for (token, (read, write)) in steps.tokens() {
        let (group, own) = ((token * groups + head / (heads / groups)) * rows, token * heads + head);
        let (query, key, decay) = (&queries[group..][..rows], &keys[group..][..rows], V::splat(decays[own]));
        let (mut news, mut recalled, mut sums) = ([V::zero(); P], [V::zero(); P], [V::zero(); P]);
        // SAFETY: these lanes of the head's rows in two cells, and of its value and its result.
        unsafe {
            for p in 0..P {
                news[p] = V::load_up_to(values.as_ptr().add(own * size + column + p * LANES), lanes);
            }
            if let Some(rates) = rates {
                for (row, &key) in key.iter().enumerate() {
                    for p in 0..P {
                        let state = V::load_up_to(read.add(within + row * size + p * LANES), lanes);
                        recalled[p] = state.mul_add(V::splat(key), recalled[p]);
                    }
                }
                for p in 0..P {
                    news[p] = (news[p] - recalled[p] * decay) * V::splat(rates[own]);
                }
            }
            for (row, (&key, &query)) in key.iter().zip(query).enumerate() {
                for p in 0..P {
                    let at = within + row * size + p * LANES;
                    prefetch(read.wrapping_add(at + P * LANES));
                    let state = V::splat(key).mul_add(news[p], V::load_up_to(read.add(at), lanes) * decay);
                    state.store_up_to(write.add(at), lanes);
                    sums[p] = state.mul_add(V::splat(query), sums[p]);
                }
            }
            for p in 0..P {
                sums[p].store_up_to(steps.result.start::<f32>().add(own * size + column + p * LANES), lanes);
            }
        }
    }
}
