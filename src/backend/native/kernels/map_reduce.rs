//! A formula whose rows are reduced while they are in cache, so that they are never written to memory.

use super::Cpu;
use super::formula::Routine;
use super::reduce::{LONGEST_RUN, reduce_runs};
use crate::backend::native::layout::{Grid, Grids, offset_of};
use crate::backend::native::memory::Scratch;
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::ops::primitive::ReduceOp;
use crate::types::DType;

/// Elements of short rows to compute at a time.
const GROUP: usize = 4096;

impl Cpu {
    /// Runs a formula over `shape`, and reduces the axes after those that `kept` has.
    pub fn map_reduce(
        &self,
        formula: &Routine,
        op: ReduceOp,
        operands: Vec<Value>,
        shape: &[usize],
        kept: &[usize],
    ) -> Result<Value> {
        let length: usize = shape[kept.len()..].iter().product();
        let (stack, rows) = kept.split_last().map_or((&[][..], 1), |(rows, stack)| (stack, *rows));
        let matrices: Sizes = stack.iter().copied().chain([rows, length]).collect();
        let viewed: Option<Vec<Value>> =
            operands.iter().map(|x| x.clone().broadcast(shape).reshaped(&matrices).ok()).collect();
        let Some(viewed) = viewed.filter(|_| !shape.contains(&0)) else {
            // Row-major, as the fused path would sum it.
            let mapped = self.contiguous(self.evaluate(formula, operands, DType::F32, shape)?)?;
            return match kept.contains(&0) {
                true => Value::new(DType::F32, kept),
                false => self.reduce::<f32>(op, mapped, &Vec::from_iter(kept.len()..shape.len()), kept),
            };
        };
        let (width, pieces) = (length.min(LONGEST_RUN), length.div_ceil(LONGEST_RUN));
        let (height, partial_shape) = ((GROUP / width).clamp(1, rows), [kept, &[pieces]].concat());
        let (partial, groups) = (Value::new(DType::F32, &partial_shape)?, rows.div_ceil(height));
        let target = partial.shared::<f32>();
        self.pool.try_for_ranges(
            stack.iter().product::<usize>() * groups * pieces,
            height * width * (formula.cycles() + 2) / 16,
            |tasks| {
                let scratch = Scratch::of::<f32>(height * width)?;
                for task in tasks {
                    let (matrix, row, piece) = (task / pieces / groups, task / pieces % groups * height, task % pieces);
                    let (height, width) = (height.min(rows - row), width.min(length - piece * width));
                    let part = |x: &Value| {
                        Grid::of(x)
                            .moved(offset_of(matrix, stack, &x.strides[..stack.len()]))
                            .from(row, piece * LONGEST_RUN)
                    };
                    // SAFETY: the part lies within every operand and fits the scratch; each task has its own results.
                    unsafe {
                        formula.evaluate(
                            self.isa,
                            &viewed.iter().map(part).collect::<Grids>(),
                            Grid::of_floats(scratch.start(), width),
                            height,
                            width,
                            true,
                        )?;
                        // A row in several pieces is alone in its group.
                        let totals = target.slice((matrix * rows + row) * pieces + piece, height);
                        reduce_runs(
                            self.isa,
                            op,
                            std::slice::from_raw_parts(scratch.start(), height * width),
                            totals,
                            false,
                        );
                    }
                }
                Ok(())
            },
        )?;
        if pieces == 1 { self.reshape(partial, kept) } else { self.reduce::<f32>(op, partial, &[kept.len()], kept) }
    }
}
