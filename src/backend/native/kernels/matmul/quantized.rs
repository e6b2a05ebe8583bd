//! Products of eight-bit weights and activations: exact integer sums within a block, scaled and added in f32.

use std::ops::Range;

use half::f16;

use super::epilogue::{batches, tallest_batch};
use super::tile::{self, with_rows};
use super::{Part, Product, STREAM_AHEAD};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::{Allotment, Arena};
use crate::backend::native::simd::dot::{Dot, DotKind, per_dot};
use crate::backend::native::simd::{Isa, LANES, Lanes, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::too_large;
use crate::types::DType;

const SCALES_BYTES: usize = LANES * size_of::<f16>();

/// Weights in the order that they are read: for each panel of 16 columns and each block, 16 scales and then
/// `[block / group][16][group]` codes.
pub struct Codes {
    region: Allotment,
    kind: DotKind,
    pub columns: usize,
    pub blocks: usize,
    /// A multiple of 16.
    pub block: usize,
}

impl Codes {
    /// Packs codes `[columns, depth]` and scales `[columns, blocks]`.
    pub fn new(cpu: &Cpu, arena: &mut Arena, codes: Value, scales: Value) -> Result<Codes> {
        let (codes, scales) = (cpu.contiguous(codes)?, cpu.contiguous(scales)?);
        let (columns, blocks, block) = (codes.shape[0], scales.width(), codes.width() / scales.width());
        let region = arena.take(columns.div_ceil(LANES) * blocks * (SCALES_BYTES + block * LANES));
        let region = region.ok_or_else(|| too_large(DType::I8, &codes.shape))?;
        let packed = Codes { region, kind: DotKind::of(cpu.isa), columns, blocks, block };
        let (codes, scales) = (codes.elements::<i8>(), scales.elements::<f16>());
        cpu.pool.for_ranges(columns.div_ceil(LANES), blocks * block * LANES, &|panels| {
            for column in panels.start * LANES..columns.min(panels.end * LANES) {
                let row = &codes[column * blocks * block..];
                // SAFETY: each column has its own places in the fresh region.
                unsafe {
                    packed.for_scales(column, |index, place| *place = scales[column * blocks + index]);
                    packed.for_codes(column, |k, place| *place = row[k]);
                }
            }
        });
        Ok(packed)
    }

    pub fn end(&self) -> *const u8 {
        self.region.start().wrapping_add(self.bytes())
    }

    pub fn bytes(&self) -> usize {
        self.columns.div_ceil(LANES) * self.panel_bytes()
    }

    #[inline(always)]
    fn block_bytes(&self) -> usize {
        SCALES_BYTES + self.block * LANES
    }

    #[inline(always)]
    fn panel_bytes(&self) -> usize {
        self.blocks * self.block_bytes()
    }

    #[inline(always)]
    fn panel(&self, column: usize) -> *mut u8 {
        self.region.start().wrapping_add(column / LANES * self.panel_bytes())
    }

    /// Gives the place of each scale of a column.
    pub fn for_scales(&self, column: usize, mut visit: impl FnMut(usize, *mut f16)) {
        let first = self.panel(column).cast::<f16>().wrapping_add(column % LANES);
        (0..self.blocks).for_each(|index| visit(index, first.wrapping_byte_add(index * self.block_bytes())));
    }

    /// Gives the place of each code of a column.
    pub fn for_codes(&self, column: usize, mut visit: impl FnMut(usize, *mut i8)) {
        let group = self.kind.group();
        for index in 0..self.blocks {
            let first =
                self.panel(column).wrapping_add(index * self.block_bytes() + SCALES_BYTES + column % LANES * group);
            for k in 0..self.block {
                let within = k & (group - 1);
                visit(index * self.block + k, first.wrapping_add((k - within) * LANES + within).cast());
            }
        }
    }
}

/// Activations rounded to eight bits, as 32-bit words: for each row and block, the step between levels, the levels'
/// sum, and the levels in groups.
pub struct Levels(Value);

const HEADER_WORDS: usize = 2;

impl Levels {
    /// Rounds a matrix with dense rows for these weights.
    pub fn new(cpu: &Cpu, x: &Value, codes: &Codes) -> Result<Levels> {
        assert!(x.dtype == DType::F32 && (x.strides[1] == 1 || x.width() == 1));
        let (block, group) = (codes.block, codes.kind.group());
        let words = Value::new(DType::I32, &[x.shape[0], codes.blocks, HEADER_WORDS + block / group])?;
        let (source, target, pitch) = (Grid::of(x), words.shared::<i32>(), words.strides[0] as usize);
        cpu.pool.for_ranges(x.shape[0], 2 * x.width(), &|rows| {
            for row in rows {
                // SAFETY: one dense row of each.
                let (row, target) = unsafe {
                    (std::slice::from_raw_parts(source.at(row, 0), x.width()), target.slice(row * pitch, pitch))
                };
                round_row(cpu.isa, row, target, block, group);
            }
        });
        Ok(Levels(words))
    }
}

per_isa! {
    fn round_row<V>(row: &[f32], target: &mut [i32], block: usize, group: usize) {
        let pitch = HEADER_WORDS + block / group;
        // In a pass of their own, so that the blocks' divisions overlap.
        for (values, words) in row.chunks_exact(block).zip(target.chunks_exact_mut(pitch)) {
            words[0] = step_of(values).to_bits() as i32;
        }
        for (values, words) in row.chunks_exact(block).zip(target.chunks_exact_mut(pitch)) {
            let (header, levels) = words.split_at_mut(HEADER_WORDS);
            let step = f32::from_bits(header[0] as u32);
            header[1] = match group {
                2 => round_block(values, step, bytemuck::cast_slice_mut(levels), |level| level as i16),
                _ => round_block(values, step, bytemuck::cast_slice_mut(levels), |level| level as i8),
            };
        }
    }
}

/// Between a block's levels. A block with a NaN or an infinity has no levels, and its step passes that on.
#[inline(always)]
pub(super) fn step_of(values: &[f32]) -> f32 {
    let largest = f32::from_bits(values.iter().fold(0, |largest, x| x.abs().to_bits().max(largest)));
    if largest.is_finite() { largest / 127.0 } else { f32::NAN }
}

/// Gives the sum of the levels.
#[inline(always)]
pub(super) fn round_block<T>(values: &[f32], step: f32, levels: &mut [T], narrow: impl Fn(i32) -> T) -> i32 {
    // Adding this rounds to an integer, which it leaves in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let (step, mut total) = (step.max(f32::MIN_POSITIVE), 0i32);
    for (slot, x) in levels.iter_mut().zip(values) {
        let level = (x / step + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
        *slot = narrow(level);
        total = total.wrapping_add(level);
    }
    total
}

/// Some rows of one task.
struct Block<'a> {
    levels: &'a Levels,
    codes: &'a Codes,
    result: Grid,
    part: &'a Part,
}

/// # Safety
/// See [`Cpu::multiply`].
pub(super) unsafe fn multiply(isa: Isa, product: &Product, levels: &Levels, codes: &Codes, part: &Part) -> Result<()> {
    let width = part.columns.len();
    let stage = product.output.stage(DType::F32, tallest_batch(width), width)?;
    for rows in batches(part.rows.clone(), width) {
        let result = stage.sums_from(rows.start, part.columns.start);
        // SAFETY: the rows and columns are the task's own.
        unsafe {
            multiply_rows(codes.kind, &Block { levels, codes, result, part }, rows.clone());
            product.output.finish(isa, result, rows, part.columns.clone())?;
        }
    }
    Ok(())
}

per_dot! {
    unsafe fn multiply_rows<D>(block: &Block, rows: Range<usize>) {
        // SAFETY: the caller's promises pass through.
        unsafe { strips::<D>(block, rows) }
    }
}

/// Columns that several strips of rows go over before the next are read.
const SPAN: usize = 4 * LANES;
const STRIPS_PER_SPAN: usize = 8;

/// Asks for the next span's weights a little at a time, so that they arrive while all strips of this one are computed.
struct Ahead {
    next: *const u8,
    /// Bytes to go on by for each cache line that is used.
    pace: usize,
}

#[inline(always)]
unsafe fn strips<D: Dot>(block: &Block, rows: Range<usize>) {
    // Products need registers of their own before they are added, so this tile is lower than the f32 one.
    let tallest = if D::Floats::PLENTIFUL { tile::ROWS } else { 4 };
    let columns = &block.part.columns;
    for first in rows.clone().step_by(STRIPS_PER_SPAN * tallest) {
        let starts = (first..rows.end.min(first + STRIPS_PER_SPAN * tallest)).step_by(tallest);
        let pace = (64 / starts.len() + 2).min(64);
        for column in columns.clone().step_by(SPAN) {
            let mut ahead = Ahead { next: block.codes.panel(column + SPAN), pace };
            for row in starts.clone() {
                let (rows, span) = (row..rows.end.min(row + tallest), column..columns.end.min(column + SPAN));
                // SAFETY: the caller's rows and columns.
                unsafe { strip::<D>(block, rows, span, &mut ahead) };
            }
        }
    }
}

#[inline(always)]
unsafe fn strip<D: Dot>(block: &Block, rows: Range<usize>, columns: Range<usize>, ahead: &mut Ahead) {
    let mut column = columns.start;
    macro_rules! tiles {
        ($rows:ident, $width:literal) => {
            while column + ($width - 1) * LANES < columns.end {
                // SAFETY: the caller's rows, and panels of its columns.
                unsafe { compute::<D, $rows, $width>(block, rows.start, column, ahead) };
                column += $width * LANES;
            }
        };
    }
    with_rows!(rows.len(), R => {
        if const { R == 1 } {
            tiles!(R, 4);
        }
        if const { D::Floats::PLENTIFUL || R <= 2 } {
            tiles!(R, 2);
        }
        if const { D::Floats::PLENTIFUL || R <= 4 } {
            tiles!(R, 1);
        }
    });
}

#[inline(always)]
unsafe fn compute<D: Dot, const R: usize, const P: usize>(
    &Block { levels, codes, result, part }: &Block,
    row: usize,
    column: usize,
    ahead: &mut Ahead,
) {
    let (pitch, panel, groups) = (levels.0.strides[0] as usize, codes.panel_bytes(), codes.block / D::GROUP);
    let (mut words, mut weights) = (levels.0.start::<i32>().wrapping_add(row * pitch), codes.panel(column));

    let mut totals = [[D::Floats::zero(); P]; R];
    // SAFETY: `R` rows of levels and `P` panels of codes, block by block; then the tile's own part of the result.
    unsafe {
        for _ in 0..codes.blocks {
            let mut sums = [[D::start(0); P]; R];
            for r in 0..R {
                sums[r] = [D::start(*words.add(r * pitch + 1)); P];
            }
            for pair in 0..groups / 2 {
                for p in 0..P {
                    for line in (0..2 * D::GROUP * LANES).step_by(64) {
                        if R <= 2 {
                            prefetch(
                                weights.wrapping_add(p * panel + 2 * pair * D::GROUP * LANES + line + STREAM_AHEAD),
                            );
                        } else {
                            prefetch(ahead.next);
                            ahead.next = ahead.next.wrapping_add(ahead.pace);
                        }
                    }
                }
                for offset in 0..2 {
                    let group = 2 * pair + offset;
                    for p in 0..P {
                        let loaded = D::load(weights.add(p * panel + SCALES_BYTES + group * D::GROUP * LANES).cast());
                        for r in 0..R {
                            sums[r][p] = sums[r][p].add_products(loaded, *words.add(r * pitch + HEADER_WORDS + group));
                        }
                    }
                }
            }
            for p in 0..P {
                let scales = D::Floats::load_f16(weights.add(p * panel).cast());
                for r in 0..R {
                    let step = D::Floats::splat(*words.add(r * pitch).cast());
                    totals[r][p] = sums[r][p].to_floats().mul_add(step * scales, totals[r][p]);
                }
            }
            (words, weights) = (words.add(HEADER_WORDS + groups), weights.add(codes.block_bytes()));
        }
        for r in 0..R {
            for p in 0..P {
                totals[r][p].store_up_to(result.at(row + r, column + p * LANES), part.columns.end - column - p * LANES);
            }
        }
    }
}
