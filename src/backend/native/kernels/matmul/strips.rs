//! Rows times one block of weights, as strips of register tiles.

use std::ops::Range;

use half::{bf16, f16};

use super::float::FEW_ROWS;
use super::lhs::Lhs;
use super::tile::{self, Ahead, Operands, Weight, with_rows};
use crate::backend::native::kernels::formula::Ending;
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::{LANES, Lanes, per_isa, prefetch};
use crate::types::DType;

/// Some rows times one block of weights.
pub(super) struct Block<'a> {
    pub lhs: &'a Lhs<'a>,
    pub result: Grid,
    /// Whether the result holds sums to add to.
    pub adds: bool,
    pub columns: Range<usize>,
    pub depth: usize,
    /// Where that depth lies in a row of the left factor: the offset and length of each run.
    pub runs: &'a [(isize, usize)],
    pub weights: Grid,
    /// Elements from one panel of `weights` to the next.
    pub panel: usize,
    /// An operand of the epilogue as large as the result.
    pub residual: Option<Grid>,
    pub ending: Option<&'a Ending>,
}

impl Block<'_> {
    #[inline(always)]
    fn starts<const R: usize>(&self, first: usize) -> [*const f32; R] {
        let mut starts = [std::ptr::null(); R];
        for r in 0..R {
            starts[r] = self.lhs.row(first + r);
        }
        starts
    }
}

per_isa! {
    pub(super) unsafe fn multiply_rows<V>(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
        // SAFETY: the caller's promises pass through.
        unsafe { strips::<V, f32>(block, rows, ahead) }
    }
}

per_isa! {
    /// At most [`FEW_ROWS`], on weights that are halves.
    pub(super) unsafe fn multiply_narrow_rows<V>(block: &Block, rows: Range<usize>, ahead: Ahead) {
        // SAFETY: the caller's promises pass through.
        unsafe {
            with_rows!(rows.len(), R => if const { R <= FEW_ROWS } {
                match block.weights.dtype {
                    DType::BF16 => strip::<V, bf16, R>(block, rows.start, ahead),
                    _ => strip::<V, f16, R>(block, rows.start, ahead),
                }
            })
        }
    }
}

#[inline(always)]
pub(super) unsafe fn strips<V: Lanes, W: Weight<V>>(block: &Block, rows: Range<usize>, ahead: &mut Ahead) {
    let mut row = rows.start;
    // With one panel, six chains are too few for two multiply-add units.
    while const { V::PLENTIFUL } && block.columns.len() <= LANES && row + 8 <= rows.end {
        // SAFETY: the caller's rows.
        unsafe { compute::<V, W, 8, 1, LANES>(block, row, &block.starts(row), 0, *ahead) };
        row += 8;
    }
    while row < rows.end {
        // SAFETY: the caller's rows.
        with_rows!(tile::next_rows(rows.end - row), R => W::apart(#[inline(always)] || unsafe {
            row = strips_of::<V, W, R>(block, row..rows.end, ahead);
        }));
    }
}

/// Strips for as long as they have `R` rows. Gives the row after them.
#[inline(always)]
unsafe fn strips_of<V: Lanes, W: Weight<V>, const R: usize>(
    block: &Block,
    rows: Range<usize>,
    ahead: &mut Ahead,
) -> usize {
    let mut row = rows.start;
    while tile::next_rows(rows.end - row) == R {
        // SAFETY: the caller's rows.
        unsafe { strip::<V, W, R>(block, row, *ahead) };
        ahead.start = ahead.start.wrapping_add(ahead.pace * (block.depth / 2));
        row += R;
    }
    row
}

/// `R` rows across the block, in tiles as wide as the registers allow.
#[inline(always)]
unsafe fn strip<V: Lanes, W: Weight<V>, const R: usize>(block: &Block, row: usize, ahead: Ahead) {
    let (panels, mut panel) = (block.columns.len().div_ceil(LANES), 0);
    let starts = block.starts(row);
    let is_last_narrow = (1..=LANES / 2).contains(&(block.columns.len() % LANES));
    macro_rules! tile {
        ($width:literal) => {
            tile!($width, LANES)
        };
        ($width:literal, $lanes:expr) => {{
            // SAFETY: the caller's rows, and panels of the block.
            unsafe { compute::<V, W, R, $width, { $lanes }>(block, row, &starts, panel, ahead) };
            $width
        }};
    }
    while panel < panels {
        panel += match panels - panel {
            // Five go as three and two, since a tile of one panel waits on its loads.
            3 | 5 if const { V::PLENTIFUL && R > FEW_ROWS } => tile!(3),
            4.. if const { V::PLENTIFUL || R == 1 } => tile!(4),
            2.. if const { V::PLENTIFUL || R <= 2 } => tile!(2),
            1 if const { V::IS_IN_REGISTERS && !V::PLENTIFUL && R > FEW_ROWS } && is_last_narrow => tile!(1, LANES / 2),
            _ => tile!(1),
        };
    }
}

/// The last panel has at most `L` columns. The compiler drops the sums of registers beyond those.
#[inline(always)]
unsafe fn compute<V: Lanes, W: Weight<V>, const R: usize, const P: usize, const L: usize>(
    block: &Block,
    row: usize,
    starts: &[*const f32; R],
    panel: usize,
    mut ahead: Ahead,
) {
    ahead.start = ahead.start.wrapping_add(panel * ahead.panel);
    let column = block.columns.start + panel * LANES;
    let corner = block.result.at::<f32>(row, column);
    // What the tile and its epilogue will touch arrives while it is computed.
    prefetch_tile::<R, P>(corner, block.result.row);
    if let Some(residual) = block.residual {
        prefetch_tile::<R, P>(residual.at(row, column), residual.row);
    }
    let mut sums = [[V::zero(); P]; R];
    let mut weights = block.weights.start.cast::<W>().wrapping_add(panel * block.panel).cast_const();
    for &(offset, length) in block.runs {
        let operands = Operands { rows: *starts, offset, step: block.lhs.step(), weights, panel: block.panel };
        // SAFETY: one run of each row, and as many rows of the panels.
        unsafe { tile::accumulate(&mut sums, operands, length, Some(&mut ahead)) };
        weights = weights.wrapping_add(length * LANES);
    }

    // Only the last panel can be short.
    let last = L.min(block.columns.end - column - (P - 1) * LANES);
    // A whole tile is finished without a test of each vector's length.
    // SAFETY: the tile's own part of the result, and of the ending's operands.
    unsafe {
        if const { V::IS_IN_REGISTERS && !V::PLENTIFUL && R > FEW_ROWS } && last == L {
            finish::<V, W, R, P>(block, sums, (row, column), L)
        } else {
            finish::<V, W, R, P>(block, sums, (row, column), last)
        }
    }
}

#[inline(always)]
unsafe fn finish<V: Lanes, W: Weight<V>, const R: usize, const P: usize>(
    block: &Block,
    mut sums: [[V; P]; R],
    (row, column): (usize, usize),
    last: usize,
) {
    let (corner, pitch) = (block.result.at::<f32>(row, column), block.result.row);
    let target = |r: usize, p: usize| corner.wrapping_offset(r as isize * pitch).wrapping_add(p * LANES);
    let lanes = |p: usize| if p + 1 < P { LANES } else { last };
    // SAFETY: the caller's promise.
    unsafe {
        if W::ARE_FLOATS && block.adds {
            for r in 0..R {
                for p in 0..P {
                    sums[r][p] = V::load_up_to(target(r, p), lanes(p)) + sums[r][p];
                }
            }
        }
        if const { V::IS_IN_REGISTERS && W::ARE_FLOATS }
            && let Some(ending) = block.ending
        {
            ending.apply(&mut sums, |r| row + r, column, last);
        }
        for r in 0..R {
            for p in 0..P {
                sums[r][p].store_up_to(target(r, p), lanes(p));
            }
        }
    }
}

#[inline(always)]
fn prefetch_tile<const R: usize, const P: usize>(corner: *const f32, pitch: isize) {
    for r in 0..R {
        for p in 0..P {
            prefetch(corner.wrapping_offset(r as isize * pitch).wrapping_add(p * LANES));
        }
    }
}
