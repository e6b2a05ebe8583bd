//! Cutting matrices into blocks for a routine, and converting those that are not plain f32 on the way in and out.

use smallvec::SmallVec;

use super::Routine;
use super::block::{Slot, run};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::memory::Scratch;
use crate::backend::native::pool::Failure;
use crate::backend::native::simd::{Isa, LANES};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::types::DType;

/// Elements in a block: a dozen blocks fit in 32 KB, and one takes much longer than choosing its instruction.
const BLOCK: usize = 512;
/// How far ahead of a block to ask for its operands, so that memory is busy while the costly functions run.
const AHEAD: usize = 2 * BLOCK;
/// Rows up to this long are run end to end where their layout allows, since each costs a few vectors' work to start.
const SHORT_ROW: usize = 128;

/// The size of the blocks of one matrix.
#[derive(Clone, Copy)]
struct Blocks {
    height: usize,
    width: usize,
    /// Elements from one row to the next in a slot of the routine's own.
    pitch: usize,
    /// Whether a block's rows are one run in every slot.
    is_flat: bool,
}

impl Blocks {
    fn of(inputs: &[Grid], output: Grid, rows: usize, columns: usize) -> Blocks {
        let is_one_run = |grid: &Grid| grid.column == 1 && grid.row == columns as isize;
        // One row for all is written out again for each row of a block, which pays only over several blocks.
        let repeats = |grid: &Grid| grid.row == 0 && (grid.column == 0 || rows * columns > 2 * BLOCK);
        if columns <= SHORT_ROW && is_one_run(&output) && inputs.iter().all(|grid| is_one_run(grid) || repeats(grid)) {
            return Blocks { height: BLOCK / columns, width: columns, pitch: columns, is_flat: true };
        }
        let crosswise = inputs.iter().any(|grid| grid.row == 1 && grid.column.abs() > 1);
        let widest = if crosswise && rows > 1 { BLOCK / LANES } else { BLOCK };
        let pitch = columns.div_ceil(columns.div_ceil(widest)).next_multiple_of(LANES);
        Blocks { height: BLOCK / pitch, width: pitch.min(columns), pitch, is_flat: false }
    }
}

impl Routine {
    /// Computes `rows` by `columns` elements. Inputs of any dtype are converted to f32, and the result to the output's.
    /// `streams` says that the memory after each block will be used next, by this thread.
    ///
    /// # Safety
    /// Every grid has that extent. The output overlaps an input only by having the same elements.
    pub unsafe fn evaluate(
        &self,
        isa: Isa,
        inputs: &[Grid],
        output: Grid,
        rows: usize,
        columns: usize,
        streams: bool,
    ) -> Result<()> {
        assert_eq!(inputs.len(), self.inputs);
        let is_plain = |grid: &Grid| grid.dtype == DType::F32 && (grid.column == 1 || columns == 1);
        if columns == 0 || self.len() == 1 && is_plain(&output) && inputs.iter().all(is_plain) {
            let slots: SmallVec<[Slot; 4]> = inputs.iter().copied().chain([output]).map(Slot::on).collect();
            if columns > 0 {
                // SAFETY: the caller's extent; nothing is held between instructions, so it need not be cut into blocks.
                unsafe { run(isa, self, &slots, rows, columns, 0) };
            }
            return Ok(());
        }
        let Blocks { height, width, pitch, is_flat } = Blocks::of(inputs, output, rows, columns);
        let scratch = Scratch::of::<f32>(self.slots * BLOCK)?;
        let own = |slot: usize| Grid::of_floats(scratch.start::<f32>().wrapping_add(slot * BLOCK), pitch);
        let mut slots: SmallVec<[Slot; 16]> = (0..self.slots).map(|slot| Slot::on(own(slot))).collect();

        // What is the same for every block is put in its slot once.
        let mut changing = SmallVec::<[usize; 8]>::new();
        for (slot, input) in inputs.iter().enumerate() {
            let (height, width) = match (input.row, input.column) {
                (0, 0) => (1, LANES),
                (0, _) if is_flat => (height.min(rows), columns),
                (0, _) if width == columns && !is_plain(input) => (1, columns),
                _ => {
                    changing.push(slot);
                    continue;
                }
            };
            slots[slot] = Slot { row: 0, step: usize::from(input.column != 0), ..slots[slot] };
            // SAFETY: the input repeats along whatever passes its extent, and the slot has room.
            unsafe { convert(isa, *input, own(slot), height, width) };
        }

        for row in (0..rows).step_by(height) {
            for column in (0..columns).step_by(width) {
                let (height, width) = (height.min(rows - row), width.min(columns - column));
                let (height, width) = if is_flat { (1, height * width) } else { (height, width) };
                // SAFETY: the block lies within the extent, and each slot has room for it.
                unsafe {
                    for &slot in &changing {
                        let part = inputs[slot].from(row, column);
                        if is_plain(&part) {
                            slots[slot] = Slot::on(part);
                        } else if part.column != 0 {
                            convert(isa, part, own(slot), height, width);
                        } else if column == 0 {
                            // One vector stands for a whole row.
                            slots[slot].step = 0;
                            convert(isa, part, own(slot), height, LANES);
                        }
                    }
                    if is_plain(&output) {
                        slots[self.inputs] = Slot::on(output.from(row, column));
                    }
                    run(isa, self, &slots, height, width, if streams { AHEAD } else { 0 });
                    if !is_plain(&output) {
                        convert(isa, own(self.inputs), output.from(row, column), height, width);
                    }
                }
            }
        }
        Ok(())
    }
}

impl Cpu {
    /// Runs a routine on operands that broadcast to `shape`. The result is laid out as the first full-sized operand is,
    /// and takes the place of one that nothing else needs.
    pub fn evaluate(
        &self,
        routine: &Routine,
        mut operands: Vec<Value>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Value> {
        let is_full = |x: &Value| {
            x.shape[..] == *shape && x.strides.iter().zip(shape).all(|(&stride, &size)| stride != 0 || size == 1)
        };
        let order: Sizes =
            operands.iter().find(|x| is_full(x)).map_or_else(|| (0..shape.len()).collect(), Value::memory_order);
        let reusable =
            |x: &mut Value| x.dtype == dtype && is_full(x) && x.is_dense_in(order.iter().copied()) && x.is_unique();
        let result = match operands.iter_mut().position(reusable) {
            Some(position) => operands[position].clone(),
            None => Value::with_order(dtype, shape, order.iter().copied())?,
        };
        // SAFETY: the result is fresh, or one operand that nothing else sees.
        unsafe { self.evaluate_into(routine, &operands, &result, &order)? };
        Ok(result)
    }

    /// Writes a routine's results through `target`, going along its axes in `order`.
    ///
    /// # Safety
    /// `target` may be that of [`copy_into`](Self::copy_into), except that it may also be one of the operands.
    pub unsafe fn evaluate_into(
        &self,
        routine: &Routine,
        operands: &[Value],
        target: &Value,
        order: &[usize],
    ) -> Result<()> {
        let walk = Walk::new(&target.shape, order, std::iter::once(target).chain(operands));
        let failure = Failure::default();
        // SAFETY: the grids lie within their values, and tiles do not overlap.
        walk.for_tiles(&self.pool, routine.cycles(), &|grids, rows, columns| unsafe {
            failure.record(routine.evaluate(self.isa, &grids[1..], grids[0], rows, columns, true))
        });
        failure.into_result()
    }
}
