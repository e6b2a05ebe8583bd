//! Weights packed for the register tile: panels of 16 columns, one after another, at their stored width.

use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::{Allotment, Arena};
use crate::backend::native::simd::LANES;
use crate::backend::native::simd::transpose::copy_grid;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::{byte_count, too_large};
use crate::types::DType;

/// A `[depth, columns]` matrix as `[panel][depth][16]`, the last panel filled up with zeros.
pub struct Panels {
    region: Allotment,
    pub dtype: DType,
    pub depth: usize,
    pub columns: usize,
}

impl Panels {
    pub fn zeros(arena: &mut Arena, dtype: DType, depth: usize, columns: usize) -> Result<Panels> {
        let region = arena.take(byte_count(dtype, &[depth, columns.next_multiple_of(LANES)])?);
        Ok(Panels { region: region.ok_or_else(|| too_large(dtype, &[depth, columns]))?, dtype, depth, columns })
    }

    /// Packs a matrix of f32, f16 or bf16.
    pub fn new(cpu: &Cpu, arena: &mut Arena, matrix: &Value) -> Result<Panels> {
        let (depth, columns) = (matrix.shape[0], matrix.shape[1]);
        let panels = Panels::zeros(arena, matrix.dtype, depth, columns)?;
        let source = Grid::of(matrix);
        cpu.pool.for_ranges(columns.div_ceil(LANES), depth * LANES, &|range| {
            for column in range.map(|panel| panel * LANES) {
                // SAFETY: one panel of the fresh region, and its columns of the matrix.
                unsafe {
                    copy_grid(
                        cpu.isa,
                        source.from(0, column),
                        panels.from(0, column),
                        depth,
                        LANES.min(columns - column),
                    )
                };
            }
        });
        Ok(panels)
    }

    /// What is left of a panel from this row and column on.
    pub fn from(&self, row: usize, column: usize) -> Grid {
        let whole = Grid { start: self.region.start(), dtype: self.dtype, row: LANES as isize, column: 1 };
        whole.from(column / LANES * self.depth + row, column % LANES)
    }

    pub fn bytes(&self) -> usize {
        self.depth * self.columns * self.dtype.size()
    }
}
