//! Routines that need only a running value, and so can finish a tile of sums before it leaves the registers.
//!
//! Each step is rounded as its instructions are in `block.rs`, so both ways give the same bits.

use smallvec::SmallVec;

use super::{Instruction, Opcode, Routine};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes};
use crate::ops::primitive::MapOp;
use crate::types::DType;

/// Bounds that are no NaN.
#[derive(Clone, Copy)]
struct Bounds {
    least: f32,
    most: f32,
}

const RELU: Bounds = Bounds { least: 0.0, most: f32::INFINITY };

#[derive(Clone, Copy)]
enum Step {
    Add(Grid),
    Mul(Grid),
    Clamp(Bounds),
    /// `x * clamp(x * slope + offset)`, as hard swish is.
    Gate {
        slope: f32,
        offset: f32,
        bounds: Bounds,
    },
}

/// What is left to do to some sums. The default is nothing.
#[derive(Default)]
pub struct Ending(SmallVec<[Step; 4]>);

/// A routine's inputs after the first.
struct Operands<'a>(&'a [Grid]);

impl Operands<'_> {
    fn floats(&self, slot: usize) -> Option<Grid> {
        self.0.get(slot.checked_sub(1)?).copied().filter(|grid| grid.dtype == DType::F32)
    }

    /// Of two slots, the one that is not `running`, if it has rows of adjacent elements.
    fn beside(&self, running: usize, a: usize, b: usize) -> Option<Grid> {
        self.floats(other(running, a, b)?).filter(|grid| grid.column == 1)
    }

    unsafe fn number(&self, slot: usize) -> Option<f32> {
        let grid = self.floats(slot).filter(|grid| grid.row == 0 && grid.column == 0)?;
        // SAFETY: the caller's operands have an element.
        Some(unsafe { *grid.at::<f32>(0, 0) }).filter(|number| !number.is_nan())
    }

    unsafe fn bounds(&self, running: usize, clamp: &Instruction) -> Option<Bounds> {
        let [x, least, most] = clamp.operands;
        let suits = clamp.function == Opcode::MaximumThenMinimum && x == running;
        // SAFETY: the caller's promise.
        unsafe { suits.then_some(Bounds { least: self.number(least)?, most: self.number(most)? }) }
    }

    unsafe fn gate(&self, running: usize, [line, clamp, product]: &[Instruction; 3]) -> Option<Step> {
        let [a, b, offset] = line.operands;
        let suits = line.function == Opcode::MulThenAdd
            && product.function == Opcode::Map(MapOp::Mul)
            && ![line.result, clamp.result].contains(&running)
            && other(running, product.operands[0], product.operands[1]) == Some(clamp.result);
        // SAFETY: the caller's promise.
        unsafe {
            let slope = self.number(other(running, a, b)?)?;
            suits.then_some(Step::Gate {
                slope,
                offset: self.number(offset)?,
                bounds: self.bounds(line.result, clamp)?,
            })
        }
    }
}

fn other(running: usize, a: usize, b: usize) -> Option<usize> {
    if a == running { Some(b) } else { (b == running).then_some(a) }
}

impl Routine {
    /// This routine with these as its inputs after the first, if it is simple enough.
    ///
    /// # Safety
    /// No operand is empty.
    pub unsafe fn as_ending(&self, operands: &[Grid]) -> Option<Ending> {
        let operands = Operands(operands);
        let mut steps = SmallVec::new();
        let mut running = 0;
        let mut code = &self.code[..];
        while let Some(instruction) = code.first() {
            let [a, b, c] = instruction.operands;
            // SAFETY: the caller's promise.
            let gate = code.first_chunk().and_then(|three| unsafe { operands.gate(running, three) });
            match instruction.function {
                _ if gate.is_some() => steps.extend(gate),
                Opcode::Map(MapOp::Add) => steps.push(Step::Add(operands.beside(running, a, b)?)),
                Opcode::Map(MapOp::Mul) => steps.push(Step::Mul(operands.beside(running, a, b)?)),
                Opcode::Relu if a == running => steps.push(Step::Clamp(RELU)),
                Opcode::AddThenRelu => steps.extend([Step::Add(operands.beside(running, a, b)?), Step::Clamp(RELU)]),
                Opcode::MulThenAdd => steps.extend([
                    Step::Mul(operands.beside(running, a, b)?),
                    Step::Add(operands.beside(running, running, c)?),
                ]),
                // SAFETY: the caller's promise.
                _ => steps.push(Step::Clamp(unsafe { operands.bounds(running, instruction)? })),
            }
            let (taken, rest) = code.split_at(if gate.is_some() { 3 } else { 1 });
            running = taken[taken.len() - 1].result;
            code = rest;
        }
        Some(Ending(steps))
    }
}

impl Bounds {
    #[inline(always)]
    fn clamp<V: Lanes>(self, x: V) -> V {
        V::splat(self.most).min(V::splat(self.least).max(x))
    }
}

impl Ending {
    /// Finishes the vectors of some rows from a column on. The last of each row has `last` lanes.
    ///
    /// # Safety
    /// The operands have those elements.
    #[inline(always)]
    pub unsafe fn apply<V: Lanes, const R: usize, const P: usize>(
        &self,
        sums: &mut [[V; P]; R],
        row_of: impl Fn(usize) -> usize,
        column: usize,
        last: usize,
    ) {
        macro_rules! each {
            (|$x:ident| $value:expr) => {
                for r in 0..R {
                    for p in 0..P {
                        let $x = sums[r][p];
                        sums[r][p] = $value;
                    }
                }
            };
        }
        macro_rules! with {
            ($grid:ident, $operator:tt) => {
                for r in 0..R {
                    for p in 0..P {
                        let start = $grid.start.cast::<f32>().wrapping_offset(row_of(r) as isize * $grid.row);
                        let lanes = if p + 1 < P { LANES } else { last };
                        // SAFETY: the caller's promise.
                        let operand = unsafe { V::load_up_to(start.add(column + p * LANES), lanes) };
                        sums[r][p] = sums[r][p] $operator operand;
                    }
                }
            };
        }
        for step in &self.0 {
            match *step {
                Step::Add(grid) => with!(grid, +),
                Step::Mul(grid) => with!(grid, *),
                Step::Clamp(bounds) => each!(|x| bounds.clamp(x)),
                Step::Gate { slope, offset, bounds } => {
                    each!(|x| x * bounds.clamp(x * V::splat(slope) + V::splat(offset)))
                }
            }
        }
    }
}
