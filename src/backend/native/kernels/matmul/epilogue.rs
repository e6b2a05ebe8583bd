//! What happens to a finished part of a product while it is still in cache.

use std::ops::Range;

use crate::backend::native::kernels::cast::convert;
use crate::backend::native::kernels::formula::{Ending, Routine};
use crate::backend::native::layout::{Grid, Grids};
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{Isa, Level};
use crate::error::Result;
use crate::types::DType;

/// A whole number of register tiles of any height.
pub const FEWEST_ROWS: usize = 24;
/// Sums finished between runs of the epilogue: it finds them in the first-level cache, and is long in starting.
const BATCH: usize = 4096;

/// A routine whose first input is a product's sums.
#[derive(Clone)]
pub struct Epilogue<'a> {
    pub routine: &'a Routine,
    /// The other inputs, as matrices of the product's shape.
    pub operands: Grids,
}

/// Where a product goes, and what is done to it on the way.
#[derive(Clone)]
pub struct Output<'a> {
    /// Rows of adjacent elements: the sums themselves, or what the epilogue gives.
    pub result: Grid,
    pub epilogue: Option<Epilogue<'a>>,
}

impl<'a> Output<'a> {
    pub fn plain(result: Grid) -> Self {
        Output { result, epilogue: None }
    }

    pub fn new(result: Grid, routine: Option<&'a Routine>, operands: impl IntoIterator<Item = Grid>) -> Self {
        Output {
            result,
            epilogue: routine.map(|routine| Epilogue { routine, operands: operands.into_iter().collect() }),
        }
    }

    /// The part from this row and column on.
    pub fn from(&self, row: usize, column: usize) -> Self {
        let operands = self.epilogue.iter().flat_map(|own| &own.operands).map(|grid| grid.from(row, column));
        Output::new(self.result.from(row, column), self.epilogue.as_ref().map(|own| own.routine), operands)
    }

    /// The first operand that has an f32 for every element.
    pub fn residual(&self) -> Option<Grid> {
        let mut operands = self.epilogue.iter().flat_map(|own| &own.operands);
        operands.find(|grid| grid.row != 0 && grid.column == 1 && grid.dtype == DType::F32).copied()
    }

    /// The epilogue as something that tiles do for themselves, in place of [`finish`](Self::finish), if it can be.
    ///
    /// # Safety
    /// The result is not empty.
    pub unsafe fn ending(&self, isa: Isa) -> Option<Ending> {
        let suits = self.result.dtype == DType::F32 && isa.level() != Level::Portable;
        let Epilogue { routine, operands } = self.epilogue.as_ref().filter(|_| suits)?;
        // SAFETY: the operands have the result's shape.
        unsafe { routine.as_ending(operands) }
    }

    /// Room for that many sums of this dtype, unless the result can hold them.
    pub fn stage(&self, dtype: DType, rows: usize, columns: usize) -> Result<Stage> {
        let scratch = (self.result.dtype.size() != dtype.size()).then(|| Scratch::of::<f32>(rows * columns));
        Ok(Stage { result: Grid { dtype, ..self.result }, scratch: scratch.transpose()?, columns })
    }

    /// Writes the first rows and columns of a result of any strides, from sums that lie elsewhere.
    ///
    /// # Safety
    /// As for [`finish`](Self::finish).
    pub unsafe fn fill(&self, isa: Isa, sums: Grid, rows: usize, columns: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.epilogue.is_none() {
                convert(isa, sums, self.result, rows, columns);
            }
            self.finish(isa, sums, 0..rows, 0..columns)
        }
    }

    /// Runs the epilogue, if there is one, on finished sums.
    ///
    /// # Safety
    /// The part lies within the sums, the result and the operands, and no other thread uses it.
    pub unsafe fn finish(&self, isa: Isa, sums: Grid, rows: Range<usize>, columns: Range<usize>) -> Result<()> {
        let Some(Epilogue { routine, operands }) = &self.epilogue else { return Ok(()) };
        let corner = |grid: &Grid| grid.from(rows.start, columns.start);
        let inputs: Grids = std::iter::once(&sums).chain(operands).map(corner).collect();
        // SAFETY: the caller's promise; the result is the sums' own memory or apart from it.
        unsafe { routine.evaluate(isa, &inputs, corner(&self.result), rows.len(), columns.len(), false) }
    }
}

/// Where sums wait for the epilogue.
pub struct Stage {
    result: Grid,
    scratch: Option<Scratch>,
    columns: usize,
}

impl Stage {
    /// A grid that is indexed as the result is, and has room from this row and column on.
    pub fn sums_from(&self, row: usize, column: usize) -> Grid {
        let Some(scratch) = &self.scratch else { return self.result };
        let grid = Grid { start: scratch.start(), row: self.columns as isize, column: 1, ..self.result };
        grid.moved(-((row * self.columns + column) as isize))
    }
}

/// The most rows in one of [`batches`].
pub fn tallest_batch(columns: usize) -> usize {
    (BATCH / columns.max(1)).max(1).next_multiple_of(FEWEST_ROWS) + FEWEST_ROWS / 4
}

/// Cuts rows of this width into those that are finished together. A few that are left over join the last.
pub fn batches(rows: Range<usize>, columns: usize) -> impl Iterator<Item = Range<usize>> {
    let (tallest, mut start) = (tallest_batch(columns), rows.start);
    std::iter::from_fn(move || {
        let end = if rows.end - start < tallest { rows.end } else { start + tallest - FEWEST_ROWS / 4 };
        (start < end).then(|| std::mem::replace(&mut start, end)..end)
    })
}
