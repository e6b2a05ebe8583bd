//! Exact products of bytes less their zero points, as `i32`.
//!
//! The tile multiplies the bytes as they are, shifted to the signedness that the instruction wants. The zero points
//! come in afterwards: Σ(a − α)(w − ω) = Σaw − αΣw − ω(Σa − kα).

use std::ops::Range;

use super::epilogue::{batches, tallest_batch};
use super::lhs::Lhs;
use super::{Part, Product, STREAM_AHEAD};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::{Allotment, Arena};
use crate::backend::native::simd::dot::{Dot, DotKind, per_dot};
use crate::backend::native::simd::{Isa, LANES, Lanes, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::{byte_count, too_large, working};
use crate::types::DType;

/// A matrix of signed bytes as `[panel][word][16][group]`, where a group is the rows that one word of activations meets.
pub struct BytePanels {
    region: Allotment,
    kind: DotKind,
    pub words: usize,
    pub columns: usize,
    /// Of each column, with zeros up to a whole panel.
    sums: Vec<[i32; LANES]>,
}

impl BytePanels {
    /// Packs `u8` or `i8` of the shape `[columns, runs, length]`. Each run is filled up to whole words.
    pub fn new(cpu: &Cpu, arena: &mut Arena, matrix: Value) -> Result<BytePanels> {
        let kind = DotKind::of(cpu.isa);
        let (columns, length, group) = (matrix.shape[0], matrix.shape[2], kind.group());
        let (panels, run_words) = (columns.div_ceil(LANES), length.div_ceil(group));
        let words = matrix.shape[1] * run_words;
        let region = arena.take(byte_count(DType::I8, &[panels, words, LANES, group])?);
        let region = region.ok_or_else(|| too_large(matrix.dtype, &matrix.shape))?;
        let mut packed = BytePanels { region, kind, words, columns, sums: Vec::new() };
        working::grow(&mut packed.sums, panels, [0; LANES])?;

        let flip = if matrix.dtype == DType::U8 { 0x80 } else { 0 };
        let matrix = cpu.contiguous(matrix)?;
        let runs = matrix.elements::<u8>().chunks_exact(length.max(1));
        for (index, run) in runs.enumerate() {
            let (column, first_word) = (index / matrix.shape[1], index % matrix.shape[1] * run_words);
            let first = packed.panel(column).wrapping_add(column % LANES * group);
            let mut sum = 0i32;
            for (word, bytes) in run.chunks(group).enumerate() {
                for (within, byte) in bytes.iter().enumerate() {
                    let weight = (byte ^ flip) as i8;
                    sum = sum.wrapping_add(weight.into());
                    // SAFETY: a place of this column in the fresh region.
                    unsafe { first.add((first_word + word) * LANES * group + within).write(weight) };
                }
            }
            let total = &mut packed.sums[column / LANES][column % LANES];
            *total = total.wrapping_add(sum);
        }
        Ok(packed)
    }

    pub fn bytes(&self) -> usize {
        self.sums.len() * self.panel_bytes()
    }

    #[inline(always)]
    fn panel_bytes(&self) -> usize {
        self.words * LANES * self.kind.group()
    }

    #[inline(always)]
    fn panel(&self, column: usize) -> *mut i8 {
        self.region.start().wrapping_add(column / LANES * self.panel_bytes()).cast()
    }
}

/// The zero points of both factors, shifted as their bytes are.
#[derive(Clone, Copy)]
pub struct Zeros<'a> {
    pub left: i32,
    /// For each column; empty if all are zero.
    pub right: &'a [i32],
}

impl Cpu {
    /// Activations in one word.
    pub fn bytes_per_word(&self) -> usize {
        DotKind::of(self.isa).group()
    }

    /// What to add to a `u8` or `i8` activation for the tile.
    fn activation_shift(&self, dtype: DType) -> i32 {
        match (dtype, DotKind::of(self.isa).has_unsigned_activations()) {
            (DType::U8, false) => -128,
            (DType::I8, true) => 128,
            _ => 0,
        }
    }

    /// [`Zeros::left`], from a tensor of one element.
    pub fn left_zero(&self, zero: &Value) -> Result<i32> {
        Ok(self.widen::<i32>(zero.clone())?.elements::<i32>()[0] + self.activation_shift(zero.dtype))
    }

    /// [`Zeros::right`], from a tensor of one element or of one for each column.
    pub fn right_zeros(&self, zeros: Value, columns: usize) -> Result<Vec<i32>> {
        let shift = if zeros.dtype == DType::U8 { -128 } else { 0 };
        let zeros = self.widen::<i32>(zeros)?;
        let shifted = zeros.elements::<i32>().iter().map(|zero| zero + shift);
        let count = if shifted.clone().all(|zero| zero == 0) { 0 } else { columns };
        working::collect((0..count).map(|column| zeros.elements::<i32>()[column % zeros.len()] + shift))
    }

    /// Row-major activations as the tile reads them, from `u8` or `i8` with this padding, which `zero` fills. The last
    /// axis is filled up further, to whole words.
    pub fn byte_words(&self, x: Value, zero: &Value, padding: &mut [[usize; 2]]) -> Result<Value> {
        let (group, shift) = (self.bytes_per_word(), self.activation_shift(x.dtype));
        padding[x.rank() - 1][1] = x.width().next_multiple_of(group) - x.width();
        let x = match padding.iter().all(|pair| *pair == [0, 0]) {
            true => self.contiguous(x)?,
            false => self.padded(&x, padding, &self.reshape(zero.clone(), &[])?)?,
        };
        if shift == 0 && group == 4 {
            return Ok(x);
        }
        let words = Value::new(if group == 4 { DType::I8 } else { DType::I16 }, &x.shape)?;
        let (source, flip) = (x.elements::<u8>(), if shift == 0 { 0 } else { 0x80 });
        let (bytes, halves) = (words.shared::<i8>(), words.shared::<i16>());
        self.pool.for_ranges(source.len().div_ceil(256), 16, &|pieces| {
            let (start, end) = (pieces.start * 256, source.len().min(pieces.end * 256));
            let shifted = source[start..end].iter().map(|byte| (byte ^ flip) as i8);
            // SAFETY: pieces of the fresh words do not overlap.
            unsafe {
                match group {
                    4 => bytes.slice(start, end - start).iter_mut().zip(shifted).for_each(|(slot, x)| *slot = x),
                    _ => {
                        halves.slice(start, end - start).iter_mut().zip(shifted).for_each(|(slot, x)| *slot = x.into())
                    }
                }
            }
        });
        Ok(words)
    }
}

/// One task.
struct Block<'a> {
    lhs: &'a Lhs<'a>,
    weights: &'a BytePanels,
    zeros: Zeros<'a>,
    columns: Range<usize>,
}

/// # Safety
/// See [`Cpu::multiply`].
pub(super) unsafe fn multiply(
    isa: Isa,
    product: &Product,
    lhs: &Lhs,
    weights: &BytePanels,
    zeros: Zeros,
    part: &Part,
) -> Result<()> {
    let width = part.columns.len();
    let block = Block { lhs, weights, zeros, columns: part.columns.clone() };
    let stage = product.output.stage(DType::I32, tallest_batch(width), width)?;
    for rows in batches(part.rows.clone(), width) {
        let sums = stage.sums_from(rows.start, part.columns.start);
        // SAFETY: the rows and columns are the task's own.
        unsafe {
            multiply_rows(weights.kind, &block, rows.clone(), sums);
            if !zeros.right.is_empty() {
                take_right_zeros(isa, &block, rows.clone(), sums);
            }
            product.output.finish(isa, sums, rows, part.columns.clone())?;
        }
    }
    Ok(())
}

per_dot! {
    unsafe fn multiply_rows<D>(block: &Block, rows: Range<usize>, sums: Grid) {
        let columns = &block.columns;
        let mut column = columns.start;
        // A few panels stay in the first-level cache while the rows go past, if they are short.
        macro_rules! tiles {
            ($rows:literal x $panels:literal) => {
                while column + ($panels - 1) * LANES < columns.end {
                    for row in rows.clone().step_by($rows) {
                        // SAFETY: the caller's rows, and panels of its columns.
                        unsafe { compute::<D, $rows, $panels>(block, row..rows.end.min(row + $rows), column, sums) };
                    }
                    column += $panels * LANES;
                }
            };
        }
        if rows.len() <= 2 {
            tiles!(1 x 4);
        } else if const { D::Floats::PLENTIFUL } {
            tiles!(6 x 4);
            tiles!(8 x 2);
            tiles!(8 x 1);
        }
        if const { D::GROUP == 2 } {
            tiles!(6 x 1);
        }
        tiles!(4 x 1);
    }
}

/// A tile of up to `R` rows; a lower one computes its last row more than once.
#[inline(always)]
unsafe fn compute<D: Dot, const R: usize, const P: usize>(
    block: &Block,
    rows: Range<usize>,
    column: usize,
    result: Grid,
) {
    let Block { lhs, weights, zeros, .. } = *block;
    let mut starts = [std::ptr::null::<i32>(); R];
    for r in 0..R {
        starts[r] = lhs.row((rows.start + r).min(rows.end - 1)).cast();
    }
    let mut sums = [[D::start(0); P]; R];
    for p in 0..P {
        let mut first = weights.sums[column / LANES + p];
        first.iter_mut().for_each(|sum| *sum = sum.wrapping_mul(-zeros.left));
        for r in 0..R {
            sums[r][p] = D::from_sums(&first);
        }
    }
    let (mut next, panel) = (weights.panel(column).cast_const(), weights.panel_bytes());
    // SAFETY: the runs of `R` rows and as many words of `P` panels; then the tile's own part of the result.
    unsafe {
        for (offset, length) in lhs.runs(0..weights.words) {
            for word in offset..offset + length as isize {
                let mut loaded = [D::load_raw(next); P];
                for p in 0..P {
                    prefetch(next.wrapping_add(p * panel + STREAM_AHEAD));
                    loaded[p] = D::load_raw(next.add(p * panel));
                }
                for r in 0..R {
                    let activations = starts[r].offset(word).read_unaligned();
                    for p in 0..P {
                        sums[r][p] = sums[r][p].add_raw_products(loaded[p], activations);
                    }
                }
                next = next.add(LANES * D::GROUP);
            }
        }
        for r in 0..R {
            for p in 0..P {
                let (row, column) = ((rows.start + r).min(rows.end - 1), column + p * LANES);
                sums[r][p].to_bits().store_up_to(result.at(row, column), block.columns.end - column);
            }
        }
    }
}

per_isa! {
    unsafe fn take_right_zeros<V>(block: &Block, rows: Range<usize>, sums: Grid) {
        let Block { lhs, weights, zeros, columns } = block;
        let group = weights.kind.group();
        for row in rows {
            let mut total = ((weights.words * group) as i32).wrapping_mul(-zeros.left);
            for (offset, length) in lhs.runs(0..weights.words) {
                // SAFETY: one run of the row.
                let bytes = unsafe { std::slice::from_raw_parts(lhs.row(row).offset(offset).cast::<u8>(), 4 * length) };
                total = match (group, weights.kind.has_unsigned_activations()) {
                    (4, true) => bytes.iter().fold(total, |sum, &x| sum.wrapping_add(x.into())),
                    (4, false) => bytes.iter().fold(total, |sum, &x| sum.wrapping_add((x as i8).into())),
                    _ => bytes.as_chunks().0.iter().fold(total, |sum, &x| sum.wrapping_add(i16::from_ne_bytes(x).into())),
                };
            }
            // SAFETY: the task's own columns of the row.
            let sums = unsafe { std::slice::from_raw_parts_mut(sums.at::<i32>(row, columns.start), columns.len()) };
            for (sum, zero) in sums.iter_mut().zip(&zeros.right[columns.clone()]) {
                *sum = sum.wrapping_sub(zero.wrapping_mul(total));
            }
        }
    }
}
