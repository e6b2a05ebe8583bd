//! One task of an f32 product: a block of weights stays in the second-level cache while rows go past it.

use std::ops::Range;

use half::{bf16, f16};

use super::panels::Panels;
use super::tile::{self, Ahead, Operands, Weight, with_rows};
use super::{EPILOGUE_ROWS, Epilogue, Part, Product, STREAM_AHEAD};
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{Isa, LANES, Lanes, per_isa, prefetch};
use crate::error::Result;
use crate::types::DType;

/// The length of a multiply-add chain. It fixes the order of every product's sums, so changing it changes results.
pub const DEPTH: usize = 1024;
/// Up to this many rows, narrow weights are widened in registers; with more, once for all rows.
pub const FEW_ROWS: usize = 3;

/// The left factor, read where it lies. A row is one or more runs of adjacent elements, as a convolution's patch is.
#[derive(Clone, Copy)]
pub struct Lhs<'a> {
    start: Grid,
    /// The offset of each row, if they are not evenly spaced.
    rows: Option<&'a [usize]>,
    /// The offset of each run within a row.
    runs: &'a [usize],
    run_length: usize,
}

impl<'a> Lhs<'a> {
    /// A matrix of `depth` adjacent columns.
    pub fn matrix(start: Grid, depth: usize) -> Self {
        Lhs { start, rows: None, runs: &[0], run_length: depth }
    }

    pub fn patches(start: Grid, rows: &'a [usize], runs: &'a [usize], run_length: usize) -> Self {
        Lhs { start, rows: Some(rows), runs, run_length }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> *const f32 {
        match self.rows {
            Some(offsets) => self.start.start.cast::<f32>().wrapping_add(offsets[row]),
            None => self.start.at(row, 0),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Rhs<'a> {
    Packed(&'a Panels),
    /// Any matrix; each task packs the block that it needs.
    Strided(Grid),
}

impl Rhs<'_> {
    /// Whether tiles of any height read it as it is.
    pub(super) fn is_ready(&self) -> bool {
        matches!(self, Rhs::Packed(panels) if panels.dtype == DType::F32)
    }
}

/// Some rows times one block of weights.
struct Block<'a> {
    lhs: &'a Lhs<'a>,
    result: Grid,
    columns: Range<usize>,
    depth: Range<usize>,
    weights: Grid,
    /// Elements from one panel of `weights` to the next.
    panel: usize,
    /// An operand of the epilogue as large as the result.
    residual: Option<Grid>,
}

/// # Safety
/// See [`Cpu::multiply`](crate::backend::native::kernels::Cpu::multiply).
pub(super) unsafe fn multiply(isa: Isa, product: &Product, lhs: &Lhs, rhs: &Rhs, part: &Part) -> Result<()> {
    let (rows, columns) = (&part.rows, &part.columns);
    let in_place = rhs.is_ready() || matches!(rhs, Rhs::Packed(_)) && rows.len() <= FEW_ROWS;
    let scratch = Scratch::of::<f32>(if in_place {
        0
    } else {
        columns.len().next_multiple_of(LANES) * DEPTH.min(product.depth)
    })?;
    let residual = product.epilogue.as_ref().and_then(Epilogue::residual);
    for first in (0..product.depth.max(1)).step_by(DEPTH) {
        let depth = first..product.depth.min(first + DEPTH);
        let (weights, panel) = match rhs {
            Rhs::Packed(panels) if in_place => (panels.from(first, columns.start), panels.depth * LANES),
            _ => {
                let target = Grid::of_floats(scratch.start(), LANES);
                // SAFETY: the scratch has room for the block, which lies within the factor.
                unsafe { pack(isa, rhs, &depth, columns, target) };
                (target, depth.len() * LANES)
            }
        };
        let mut ahead = look_ahead(rhs, part, &depth, weights);

        let block = Block { lhs, result: product.result, columns: columns.clone(), depth, weights, panel, residual };
        let mut row = rows.start;
        while row < rows.end {
            let end = if rows.end - row < EPILOGUE_ROWS + tile::ROWS { rows.end } else { row + EPILOGUE_ROWS };
            // SAFETY: these rows and columns are the task's own.
            unsafe {
                multiply_rows(isa, &block, row..end, &mut ahead);
                if block.depth.end == product.depth {
                    product.finish(isa, row..end, columns.clone())?;
                }
            }
            row = end;
        }
    }
    Ok(())
}

/// Copies a block of the right factor into f32 panels.
unsafe fn pack(isa: Isa, rhs: &Rhs, depth: &Range<usize>, columns: &Range<usize>, target: Grid) {
    let panel = |column: usize| target.from((column - columns.start) / LANES * depth.len(), 0);
    // SAFETY: the caller's promise.
    unsafe {
        let whole = match *rhs {
            Rhs::Strided(source) if source.column == 1 && source.dtype == DType::F32 => {
                pack_rows(isa, source.from(depth.start, columns.start), target, depth.len(), columns.len());
                return;
            }
            Rhs::Strided(_) => columns.start + columns.len() / LANES * LANES,
            Rhs::Packed(_) => columns.end.next_multiple_of(LANES),
        };
        // Stale lanes would not reach the result, but subnormal ones would slow it.
        if whole < columns.end {
            panel(whole).at::<f32>(0, 0).write_bytes(0, depth.len() * LANES);
        }
        for column in columns.clone().step_by(LANES) {
            match rhs {
                Rhs::Packed(panels) => {
                    convert(isa, panels.from(depth.start, column), panel(column), 1, depth.len() * LANES)
                }
                Rhs::Strided(source) => convert(
                    isa,
                    source.from(depth.start, column),
                    panel(column),
                    depth.len(),
                    LANES.min(columns.end - column),
                ),
            }
        }
    }
}

per_isa! {
    unsafe fn pack_rows<V>(source: Grid, target: Grid, depth: usize, columns: usize) {
        for k in 0..depth {
            for column in (0..columns).step_by(LANES) {
                // Rows far apart are more than the processor foresees.
                prefetch(source.at::<f32>(k + 8, column));
                // SAFETY: within the source's extent and the target's panels.
                unsafe { V::load_up_to(source.at(k, column), columns - column).store(target.at(column / LANES * depth + k, 0)) };
            }
        }
    }
}

/// Weights come from memory once, so they are asked for while the block before them is in use.
fn look_ahead(rhs: &Rhs, part: &Part, depth: &Range<usize>, current: Grid) -> Ahead {
    let Rhs::Packed(panels) = rhs else { return Ahead { start: current.start, panel: 0, pace: 0 } };
    let (step, passes) = (LANES * panels.dtype.size(), part.rows.len().div_ceil(tile::ROWS));
    let start = match () {
        () if passes == 1 => panels.from(depth.start, part.columns.start).start.wrapping_add(STREAM_AHEAD),
        () if depth.end < panels.depth => panels.from(depth.end, part.columns.start).start,
        () => panels.from(0, part.next_column.next_multiple_of(LANES)).start,
    };
    Ahead { start, panel: panels.depth * step, pace: (2 * step).div_ceil(passes) }
}

per_isa! {
    unsafe fn multiply_rows<V>(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
        let mut row = rows.start;
        while row < rows.end {
            let count = tile::next_rows(rows.end - row);
            // SAFETY: the caller's rows; narrow weights come only with few of them.
            unsafe {
                with_rows!(count, R => match block.weights.dtype {
                    DType::BF16 => if const { R <= FEW_ROWS } { strip::<V, bf16, R>(block, row, *ahead) },
                    DType::F16 => if const { R <= FEW_ROWS } { strip::<V, f16, R>(block, row, *ahead) },
                    _ => strip::<V, f32, R>(block, row, *ahead),
                });
            }
            ahead.start = ahead.start.wrapping_add(ahead.pace * (block.depth.len() / 2));
            row += count;
        }
    }
}

/// `R` rows across the block, in tiles as wide as the registers allow.
#[inline(always)]
unsafe fn strip<V: Lanes, W: Weight, const R: usize>(block: &Block, row: usize, ahead: Ahead) {
    let (panels, mut panel) = (block.columns.len().div_ceil(LANES), 0);
    let mut rows = [std::ptr::null(); R];
    for (offset, start) in rows.iter_mut().enumerate() {
        *start = block.lhs.row(row + offset);
    }
    macro_rules! tiles {
        ($width:literal) => {
            for _ in 0..(panels - panel) / $width {
                // SAFETY: the caller's rows, and panels of the block.
                unsafe { compute::<V, W, R, $width>(block, rows, row, panel, ahead) };
                panel += $width;
            }
        };
    }
    if const { V::PLENTIFUL || R == 1 } {
        tiles!(4);
    }
    if const { V::PLENTIFUL || R <= 2 } {
        tiles!(2);
    }
    tiles!(1);
}

#[inline(always)]
unsafe fn compute<V: Lanes, W: Weight, const R: usize, const P: usize>(
    block: &Block,
    rows: [*const f32; R],
    row: usize,
    panel: usize,
    mut ahead: Ahead,
) {
    let (Lhs { runs, run_length, .. }, depth) = (*block.lhs, &block.depth);
    ahead.start = ahead.start.wrapping_add(panel * ahead.panel);
    let column = block.columns.start + panel * LANES;
    // What the tile and its epilogue will touch arrives while it is computed.
    for grid in [block.result, block.residual.unwrap_or(block.result)] {
        for r in 0..R {
            for p in 0..P {
                prefetch(grid.at::<f32>(row + r, column).wrapping_add(p * LANES));
            }
        }
    }
    let mut sums = [[V::zero(); P]; R];
    let (mut run, mut within) = if depth.start < run_length {
        (0, depth.start)
    } else {
        (depth.start / run_length.max(1), depth.start % run_length.max(1))
    };
    let mut done = 0;
    while done < depth.len() {
        let (length, mut rows) = ((run_length - within).min(depth.len() - done), rows);
        rows.iter_mut().for_each(|start| *start = start.wrapping_add(runs[run] + within));
        let weights = block.weights.start.cast::<W>().wrapping_add(panel * block.panel + done * LANES);
        // SAFETY: one run of each row, and as many rows of the panels.
        unsafe {
            tile::accumulate(
                &mut sums,
                Operands { rows, step: 1, weights, panel: block.panel },
                length,
                Some(&mut ahead),
            )
        };
        (run, within, done) = (run + 1, 0, done + length);
    }

    let (width, corner) = (block.columns.end - column, block.result.at::<f32>(row, column));
    for (r, sums) in sums.iter().enumerate() {
        for (p, &sum) in sums.iter().enumerate() {
            // SAFETY: the tile's own part of the result.
            unsafe {
                let (target, count) = (corner.offset(r as isize * block.result.row).add(p * LANES), width - p * LANES);
                if depth.start == 0 { sum } else { V::load_up_to(target, count) + sum }.store_up_to(target, count);
            }
        }
    }
}
