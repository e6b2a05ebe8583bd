//! Elementwise f32 regions, run as a small program over blocks that stay in the first-level cache.

mod block;

use smallvec::SmallVec;

use self::block::{Slot, run};
use super::Cpu;
use super::cast::convert;
use crate::backend::native::layout::{Grid, Walk};
use crate::backend::native::memory::Scratch;
use crate::backend::native::pool::Failure;
use crate::backend::native::simd::{Isa, LANES};
use crate::backend::native::value::{Sizes, Value};
use crate::error::Result;
use crate::interpreter::fusion::{Formula, Function};
use crate::ops::primitive::MapOp;
use crate::types::DType;

/// Elements in a block: a dozen blocks fit in 32 KB, and one takes much longer than choosing its instruction.
const BLOCK: usize = 512;
/// How far ahead of a block to ask for its operands, so that memory is busy while the costly functions run.
const AHEAD: usize = 2 * BLOCK;

/// A function of up to three f32. Truth values are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Map(MapOp),
    Relu,
    Rsqrt,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    /// `a * b + c`, rounded twice as the two functions would be.
    MulThenAdd,
    /// `relu(a + b)`.
    AddThenRelu,
}

impl Opcode {
    pub fn name(self) -> String {
        match self {
            Opcode::Map(op) => format!("{op:?}"),
            other => format!("{other:?}").replace("Then", " "),
        }
        .to_lowercase()
    }

    /// Roughly, for 16 elements.
    fn cycles(self) -> usize {
        use MapOp::*;
        match self {
            Opcode::Map(Pow | FloorDiv | Mod | Atan) => 500,
            Opcode::Map(Exp | Expm1 | Log | Log1p | Sin | Cos | Tanh | Erf) => 20,
            Opcode::Map(_) | Opcode::Relu | Opcode::MulThenAdd | Opcode::AddThenRelu => 3,
            _ => 16,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Instruction {
    function: Opcode,
    operands: [usize; 3],
    result: usize,
}

/// Instructions over slots: the inputs, then the output, then registers. Only the last instruction writes the output.
#[derive(Clone, Debug)]
pub struct Routine {
    inputs: usize,
    slots: usize,
    code: Vec<Instruction>,
}

impl Routine {
    pub fn of(formula: &Formula) -> Routine {
        let inputs = formula.input_types().len();
        let mut numbers = Vec::from_iter(0..inputs);
        let mut terms = Vec::new();
        for term in formula.terms() {
            let operands: Vec<usize> = term.operands.iter().map(|&operand| numbers[operand]).collect();
            let opcode = match term.function {
                // Reading an input converts it.
                Function::Cast => {
                    numbers.push(operands[0]);
                    continue;
                }
                Function::Map(op) => Opcode::Map(op),
                Function::Relu => Opcode::Relu,
                Function::Rsqrt => Opcode::Rsqrt,
                Function::Sigmoid => Opcode::Sigmoid,
                Function::Silu => Opcode::Silu,
                Function::Gelu => Opcode::Gelu,
                Function::GeluTanh => Opcode::GeluTanh,
            };
            numbers.push(inputs + terms.len());
            terms.push((opcode, operands));
        }
        Routine::new(inputs, &terms)
    }

    /// A term's operands number the inputs first, then the terms before it. The last term is the result.
    pub fn new(inputs: usize, terms: &[(Opcode, Vec<usize>)]) -> Routine {
        let terms = &pair_up(inputs, terms);
        let mut last_use = vec![0; inputs + terms.len()];
        terms
            .iter()
            .enumerate()
            .for_each(|(at, (_, operands))| operands.iter().for_each(|&operand| last_use[operand] = at));
        let (mut slot_of, mut free, mut slots, mut code) =
            (Vec::from_iter(0..inputs), Vec::new(), inputs + 1, Vec::new());
        for (at, (function, operands)) in terms.iter().enumerate() {
            for (position, &operand) in operands.iter().enumerate() {
                if operand >= inputs && last_use[operand] == at && !operands[..position].contains(&operand) {
                    free.push(slot_of[operand]);
                }
            }
            let result = if at + 1 == terms.len() { inputs } else { free.pop().unwrap_or(slots) };
            slots = slots.max(result + 1);
            let operands = std::array::from_fn(|position| slot_of[*operands.get(position).unwrap_or(&operands[0])]);
            code.push(Instruction { function: *function, operands, result });
            slot_of.push(result);
        }
        Routine { inputs, slots, code }
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn len(&self) -> usize {
        self.code.len()
    }

    /// Roughly, for 16 elements.
    pub fn cycles(&self) -> usize {
        2 * self.inputs + self.code.iter().map(|instruction| instruction.function.cycles()).sum::<usize>()
    }

    /// What follows a kernel's name: the functions in order, such as `{add gelu}`, with the end of a long list left out.
    pub fn suffix(routine: Option<&Routine>) -> String {
        let names = |code: &[Instruction]| code.iter().map(|each| each.function.name()).collect::<Vec<_>>().join(" ");
        match routine.map(|routine| &routine.code[..]) {
            None => String::new(),
            Some(code) if code.len() <= 8 => format!("{{{}}}", names(code)),
            Some(code) => format!("{{{} and {} more}}", names(&code[..6]), code.len() - 6),
        }
    }

    /// Computes `rows` by `columns` elements. Inputs of any dtype are converted to f32, and the result to the output's.
    /// `streams` says that the memory after each block will be used next, by this thread.
    ///
    /// # Safety
    /// Every grid has that extent. The output overlaps an input only by being the same grid.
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
        if self.len() == 1 && is_plain(&output) && inputs.iter().all(is_plain) {
            let slots: SmallVec<[Slot; 4]> = inputs.iter().copied().chain([output]).map(Slot::on).collect();
            // SAFETY: the caller's extent; nothing is held between instructions, so it need not be cut into blocks.
            unsafe { run(isa, self, &slots, rows, columns, 0) };
            return Ok(());
        }
        let crosswise = inputs.iter().any(|grid| grid.row == 1 && grid.column.abs() > 1);
        let width = columns.min(if crosswise && rows > 1 { BLOCK / LANES } else { BLOCK });
        let pitch = width.next_multiple_of(LANES).max(LANES);
        let height = BLOCK / pitch;
        let scratch = Scratch::of::<f32>(self.slots * BLOCK)?;
        let block = |slot: usize| Slot {
            start: scratch.start::<f32>().wrapping_add(slot * BLOCK),
            row: pitch as isize,
            step: 1,
        };
        let mut slots: SmallVec<[Slot; 16]> = (0..self.slots).map(block).collect();
        for row in (0..rows).step_by(height) {
            for column in (0..columns).step_by(width.max(1)) {
                let (height, width) = (height.min(rows - row), width.min(columns - column));
                // SAFETY: the block lies within the extent, and each slot has room for it.
                unsafe {
                    for (slot, input) in inputs.iter().enumerate() {
                        let (part, own) = (input.from(row, column), block(slot));
                        if is_plain(input) {
                            slots[slot] = Slot::on(part);
                            continue;
                        }
                        // What repeats along an axis is stored once, and need not be stored again further along it.
                        slots[slot] = Slot {
                            row: if input.row == 0 { 0 } else { own.row },
                            step: usize::from(input.column != 0),
                            ..own
                        };
                        let same_rows = input.row == 0 && row > 0 && (input.column == 0 || width == columns);
                        if !same_rows && (input.column != 0 || column == 0) {
                            let (height, width) = (
                                if input.row == 0 { 1 } else { height },
                                if input.column == 0 { LANES } else { width },
                            );
                            convert(isa, part, Grid::of_floats(own.start, pitch), height, width);
                        }
                    }
                    if is_plain(&output) {
                        slots[self.inputs] = Slot::on(output.from(row, column));
                    }
                    run(isa, self, &slots, height, width, if streams { AHEAD } else { 0 });
                    if !is_plain(&output) {
                        convert(
                            isa,
                            Grid::of_floats(slots[self.inputs].start, pitch),
                            output.from(row, column),
                            height,
                            width,
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

/// Joins a cheap term to the next one if only that reads it, since each pass over a block costs more than they do.
fn pair_up(inputs: usize, terms: &[(Opcode, Vec<usize>)]) -> Vec<(Opcode, Vec<usize>)> {
    let mut uses = vec![0; inputs + terms.len()];
    terms.iter().flat_map(|(_, operands)| operands).for_each(|&operand| uses[operand] += 1);
    let (mut paired, mut numbers) = (Vec::<(Opcode, Vec<usize>)>::new(), Vec::from_iter(0..inputs));
    for (function, operands) in terms {
        let previous = numbers.len().wrapping_sub(1);
        let others = || operands.iter().filter(|&&operand| operand != previous).map(|&operand| numbers[operand]);
        let last = paired.last_mut().filter(|_| operands.contains(&previous) && uses[previous] == 1);
        match (last, function) {
            (Some((last @ Opcode::Map(MapOp::Mul), factors)), Opcode::Map(MapOp::Add)) => {
                *last = Opcode::MulThenAdd;
                factors.extend(others());
            }
            (Some((last @ Opcode::Map(MapOp::Add), _)), Opcode::Relu) => *last = Opcode::AddThenRelu,
            _ => paired.push((*function, operands.iter().map(|&operand| numbers[operand]).collect())),
        }
        numbers.push(inputs + paired.len() - 1);
    }
    paired
}

impl Cpu {
    /// Runs a formula on operands that broadcast to `shape`. The result is laid out as the first full-sized operand is,
    /// and takes the place of one that nothing else needs.
    pub fn evaluate(
        &self,
        formula: &Routine,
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
        let walk = Walk::new(shape, &order, std::iter::once(&result).chain(&operands));
        let failure = Failure::default();
        // SAFETY: the grids lie within their values, tiles do not overlap, and the result is fresh or one operand.
        walk.for_tiles(&self.pool, formula.cycles(), &|grids, rows, columns| unsafe {
            failure.record(formula.evaluate(self.isa, &grids[1..], grids[0], rows, columns, true))
        });
        failure.into_result().map(|()| result)
    }
}
