//! One task of an f32 product: a block of weights stays in the second-level cache while rows go past it.

use std::ops::Range;

use smallvec::SmallVec;

use super::epilogue::{batches, tallest_batch};
use super::lhs::Lhs;
use super::pairs::{self, Pairing};
use super::panels::Panels;
use super::strips::{Block, multiply_narrow_rows, multiply_rows};
use super::tile::{self, Ahead};
use super::{Part, Product, STREAM_AHEAD};
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::simd::{Isa, LANES, per_isa, prefetch};
use crate::error::Result;
use crate::types::DType;

/// The length of a multiply-add chain. It fixes the order of every product's sums, so changing it changes results.
pub const DEPTH: usize = 1024;
/// Up to this many rows, narrow weights are widened in registers; with more, once for all rows.
pub const FEW_ROWS: usize = 3;

#[derive(Clone, Copy)]
pub enum Rhs<'a> {
    /// Panels of floats; or of `I32` for pairs of `i16`, at most [`DEPTH`] deep, with a left factor of such words.
    Packed(&'a Panels),
    /// bf16 panels, for a left factor of [pairs].
    Pairs(&'a Panels, Pairing),
    /// Any matrix; each task packs the block that it needs.
    Strided(Grid),
}

impl Rhs<'_> {
    /// Whether tiles of any height read it as it is.
    pub(super) fn is_ready(&self) -> bool {
        matches!(self, Rhs::Packed(panels) if panels.dtype.size() == 4)
    }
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
    let longest = if let Rhs::Pairs(..) = rhs { DEPTH / 2 } else { DEPTH };
    // Sums that a later block of the depth adds to have to wait for it.
    let is_deep = product.depth > longest;
    let staged = if is_deep { rows.len() } else { tallest_batch(columns.len()) };
    let stage = product.output.stage(DType::F32, staged, columns.len())?;
    let residual = product.output.residual();
    // SAFETY: no product is empty.
    let ending = unsafe { product.output.ending(isa) };
    for first in (0..product.depth.max(1)).step_by(longest) {
        let depth = first..product.depth.min(first + longest);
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
        let runs: SmallVec<[_; 9]> = lhs.runs(depth.clone()).collect();

        for batch in batches(rows.clone(), columns.len()) {
            let result = stage.sums_from(if is_deep { rows.start } else { batch.start }, columns.start);
            let adds = part.adds || first > 0;
            let is_last = depth.end == product.depth;
            let ending = ending.as_ref().filter(|_| is_last);
            let block = Block {
                lhs,
                result,
                adds,
                columns: columns.clone(),
                depth: depth.len(),
                runs: &runs,
                weights,
                panel,
                residual,
                ending,
            };
            // SAFETY: these rows and columns are the task's own.
            unsafe {
                match rhs {
                    Rhs::Pairs(_, pairing) => pairing.multiply_rows(&block, batch.clone(), &mut ahead),
                    _ if weights.dtype == DType::F32 => multiply_rows(isa, &block, batch.clone(), &mut ahead),
                    #[cfg(target_arch = "x86_64")]
                    _ if weights.dtype == DType::I32 => super::shorts::multiply_rows(&block, batch.clone(), &mut ahead),
                    _ => multiply_narrow_rows(isa, &block, batch.clone(), ahead),
                }
                if is_last && ending.is_none() {
                    product.output.finish(isa, result, batch, columns.clone())?;
                }
            }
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
            Rhs::Pairs(panels, _) => return pairs::pack(isa, panels, depth.clone(), columns.clone(), target),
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
                Rhs::Packed(panels) | Rhs::Pairs(panels, _) => {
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
    let (panels, rows_per_word) = match rhs {
        Rhs::Packed(panels) => (panels, 1),
        Rhs::Pairs(panels, _) => (panels, 2),
        Rhs::Strided(_) => return Ahead { start: current.start, panel: 0, pace: 0 },
    };
    let depth = depth.start * rows_per_word..depth.end * rows_per_word;
    let (step, passes) = (LANES * panels.dtype.size(), part.rows.len().div_ceil(tile::ROWS));
    let start = match () {
        () if passes == 1 => panels.from(depth.start, part.columns.start).start.wrapping_add(STREAM_AHEAD),
        () if depth.end < panels.depth => panels.from(depth.end, part.columns.start).start,
        () => panels.from(0, part.next_column.next_multiple_of(LANES)).start,
    };
    Ahead { start, panel: panels.depth * step, pace: (2 * step * rows_per_word).div_ceil(passes) }
}
