//! Products with weights in blocks: exact integer sums within a run, scaled and added in f32.

mod panels;

use std::ops::Range;

pub use self::panels::BlockPanels;
use self::panels::{UNITS, VECTOR};
use super::epilogue::{batches, tallest_batch};
use super::quantized::{round_block, step_of};
use super::tile::{self, with_rows};
use super::{Part, Product, STREAM_AHEAD};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::bytes::ByteDot;
use crate::backend::native::simd::dot::{DotKind, per_dot};
use crate::backend::native::simd::{Isa, LANES, Lanes, per_isa, prefetch};
use crate::backend::native::value::Value;
use crate::blocks::{Format, Meaning, SMALLEST, Unit};
use crate::error::Result;
use crate::types::DType;

/// Strips of rows that go over a panel before the next is read.
const STRIPS_PER_PANEL: usize = 8;

/// The kinds of codes that have a kernel.
#[derive(Clone, Copy)]
enum Kind {
    FourBits,
    FiveBits,
    SixBitsInHalves,
    Table,
    Bytes,
}

impl Kind {
    fn of(format: &Format) -> Option<Kind> {
        match (format.codes.meaning, format.codes.bits(), format.run) {
            (Meaning::Less(_), 4, 32) => Some(Kind::FourBits),
            (Meaning::Less(_), 5, 32) => Some(Kind::FiveBits),
            (Meaning::Less(_), 6, 16) => Some(Kind::SixBitsInHalves),
            (Meaning::Table(_), 4, 32) => Some(Kind::Table),
            (Meaning::Signed, 8, 32) => Some(Kind::Bytes),
            _ => None,
        }
    }
}

/// Whether there is a kernel for this format.
pub fn takes(format: &Format) -> bool {
    Kind::of(format).is_some()
}

/// 32 activations in eight bits.
#[derive(Clone, Copy)]
#[repr(C)]
struct Rounded {
    step: f32,
    /// Of the levels.
    total: i32,
    /// What the rounded activations add up to: all of them, the first 16, and the last.
    sums: [f32; 3],
    groups: [i32; 8],
}

/// A matrix of [`Rounded`].
pub struct RoundedRows(Value);

impl RoundedRows {
    /// Rounds a matrix with dense rows.
    pub fn new(cpu: &Cpu, x: &Value) -> Result<RoundedRows> {
        assert!(x.dtype == DType::F32 && x.strides[1] == 1);
        let count = x.width() / SMALLEST;
        let words = Value::new(DType::I32, &[x.shape[0], count, size_of::<Rounded>() / 4])?;
        let (source, target) = (Grid::of(x), words.shared::<i32>());
        cpu.pool.for_ranges(x.shape[0], 2 * x.width(), &|rows| {
            for row in rows {
                // SAFETY: one dense row of each, and any bits are a `Rounded`.
                let (row, target) = unsafe {
                    let first = target.at(0).cast::<Rounded>().add(row * count);
                    (
                        std::slice::from_raw_parts(source.at(row, 0), x.width()),
                        std::slice::from_raw_parts_mut(first, count),
                    )
                };
                round_row(cpu.isa, row, target, SMALLEST);
            }
        });
        Ok(RoundedRows(words))
    }

    pub fn choose(&self, rows: impl ExactSizeIterator<Item = usize>) -> Result<RoundedRows> {
        self.0.choose_rows(rows).map(RoundedRows)
    }
}

per_isa! {
    /// With a length that is known to it, the compiler makes worse vector code.
    fn round_row<V>(row: &[f32], target: &mut [Rounded], length: usize) {
        let length = std::hint::black_box(length);
        row.chunks_exact(length).zip(&mut *target).for_each(|(values, rounded)| rounded.step = step_of(values));
        for (values, rounded) in row.chunks_exact(length).zip(target) {
            let levels: &mut [i8] = bytemuck::cast_slice_mut(&mut rounded.groups);
            rounded.total = round_block(values, rounded.step, levels, |level| level as i8);
            let first: i32 = levels[..SMALLEST / 2].iter().map(|&level| i32::from(level)).sum();
            rounded.sums = [rounded.total, first, rounded.total.wrapping_sub(first)].map(|sum| sum as f32 * rounded.step);
        }
    }
}

/// What the tiles of one task share.
struct Task<'a> {
    rounded: &'a RoundedRows,
    panels: &'a BlockPanels,
    result: Grid,
    columns: Range<usize>,
}

/// Asks for later weights a little at a time.
struct Ahead {
    next: *const u8,
    pace: usize,
}

/// # Safety
/// See [`Cpu::multiply`].
pub(super) unsafe fn multiply(
    isa: Isa,
    product: &Product,
    rounded: &RoundedRows,
    panels: &BlockPanels,
    part: &Part,
) -> Result<()> {
    let width = part.columns.len();
    let stage = product.output.stage(DType::F32, tallest_batch(width), width)?;
    for rows in batches(part.rows.clone(), width) {
        let result = stage.sums_from(rows.start, part.columns.start);
        // SAFETY: the rows and columns are the task's own.
        unsafe {
            multiply_rows(
                DotKind::of(isa),
                &Task { rounded, panels, result, columns: part.columns.clone() },
                rows.clone(),
            );
            product.output.finish(isa, result, rows, part.columns.clone())?;
        }
    }
    Ok(())
}

per_dot! {
    unsafe fn multiply_rows<D>(task: &Task, rows: Range<usize>) {
        // SAFETY: the caller's promises pass through.
        unsafe {
            match Kind::of(task.panels.format).expect("only such formats are claimed") {
                Kind::FourBits => D::apart(#[inline(always)] || strips::<D, 4, false>(task, rows)),
                Kind::FiveBits => D::apart(#[inline(always)] || strips::<D, 5, false>(task, rows)),
                Kind::SixBitsInHalves => D::apart(#[inline(always)] || strips::<D, 6, false>(task, rows)),
                Kind::Table => D::apart(#[inline(always)] || strips::<D, 4, true>(task, rows)),
                Kind::Bytes => D::apart(#[inline(always)] || strips::<D, 8, true>(task, rows)),
            }
        }
    }
}

#[inline(always)]
unsafe fn strips<D: ByteDot, const BITS: usize, const SIGNED: bool>(task: &Task, rows: Range<usize>) {
    let tallest = if D::Floats::PLENTIFUL { tile::ROWS } else { 4 };
    let (panel, requests) = (task.panels.panel_bytes, task.rounded.0.shape[1] * (BITS + 1));
    for first in rows.clone().step_by(STRIPS_PER_PANEL * tallest) {
        let starts = (first..rows.end.min(first + STRIPS_PER_PANEL * tallest)).step_by(tallest);
        let (distance, pace) =
            (if starts.len() == 1 { 2 * STREAM_AHEAD } else { panel }, panel.div_ceil(requests * starts.len()));
        for column in task.columns.clone().step_by(LANES) {
            let mut ahead = Ahead { next: task.panels.panel(column).wrapping_add(distance), pace };
            for row in starts.clone() {
                with_rows!(tallest.min(rows.end - row), R => if const { D::Floats::PLENTIFUL || R <= 4 } {
                    // SAFETY: the caller's rows, and a panel of its columns.
                    unsafe { compute::<D, BITS, SIGNED, R>(task, row, column, &mut ahead) }
                });
            }
        }
    }
}

#[inline(always)]
unsafe fn compute<D: ByteDot, const BITS: usize, const SIGNED: bool, const R: usize>(
    task: &Task,
    row: usize,
    column: usize,
    ahead: &mut Ahead,
) {
    let format = task.panels.format;
    let (offset, table) = match format.codes.meaning {
        Meaning::Less(offset) => (offset, [0; 16]),
        Meaning::Table(table) => (0, *table),
        _ => (0, [0; 16]),
    };
    let offset = D::Floats::splat(-f32::from(offset));
    let (runs, has_minimum) = (if BITS == 6 { 2 } else { 1 }, format.minimum.is_some());
    let has_multiples =
        [Some(&format.scale), format.minimum.as_ref()].map(|own| own.is_some_and(|own| own.multiples.is_some()));
    let multiples = LANES * (usize::from(has_multiples[0]) + usize::from(has_multiples[1]));
    let pitch = task.rounded.0.shape[1];
    let mut rounded = task.rounded.0.start::<i32>().cast::<Rounded>().cast_const().wrapping_add(row * pitch);
    let (mut place, mut totals) = (task.panels.panel(column).cast_const(), [D::Floats::zero(); R]);
    // SAFETY: `R` rows of activations and one panel, field by field; then the tile's own part of the result.
    unsafe {
        for _ in 0..task.panels.blocks {
            let units = place;
            place = place.add(if has_minimum { 2 * UNITS } else { UNITS });
            for _ in 0..format.weights / SMALLEST {
                for _ in 0..=BITS {
                    prefetch(ahead.next);
                    ahead.next = ahead.next.wrapping_add(ahead.pace);
                }
                let codes = place.add(runs * multiples);
                macro_rules! add_run {
                    ($run:literal, $($g:literal)*) => {{
                        let (mut sums, mut short) = ([D::start(0); R], [D::start(0); R]);
                        for r in 0..if SIGNED { R } else { 0 } {
                            sums[r] = D::start((*rounded.add(r * pitch)).total);
                        }
                        $(
                            let weights = group::<D, BITS, SIGNED, $g>(codes, &table);
                            for r in 0..R {
                                add::<D, BITS, SIGNED, $g>(&mut sums[r], &mut short[r], weights, (*rounded.add(r * pitch)).groups[$g]);
                            }
                        )*
                        let own = place.add($run * multiples);
                        let scale = factor::<D>(format.scale.unit, units, has_multiples[0], own);
                        for r in 0..R {
                            let x = &*rounded.add(r * pitch);
                            let below = D::Floats::splat(x.sums[runs - 1 + $run]) * offset;
                            totals[r] = sums[r].to_floats().mul_add(D::Floats::splat(x.step), below).mul_add(scale, totals[r]);
                        }
                        if let Some(minimum) = &format.minimum {
                            let minimum = factor::<D>(minimum.unit, units.add(UNITS), has_multiples[1], own.add(multiples).sub(LANES));
                            for r in 0..R {
                                totals[r] = minimum.mul_add(D::Floats::splat((*rounded.add(r * pitch)).sums[runs - 1 + $run]), totals[r]);
                            }
                        }
                    }};
                }
                if const { BITS == 6 } {
                    add_run!(0, 0 1 2 3);
                    add_run!(1, 4 5 6 7);
                } else {
                    add_run!(0, 0 1 2 3 4 5 6 7);
                }
                (rounded, place) = (rounded.add(1), codes.add(BITS * VECTOR));
            }
        }
        for r in 0..R {
            totals[r].store_up_to(task.result.at(row + r, column), task.columns.end - column);
        }
    }
}

/// The values of group `G`, before any offset.
#[inline(always)]
unsafe fn group<D: ByteDot, const BITS: usize, const SIGNED: bool, const G: usize>(
    codes: *const u8,
    table: &[i8; 16],
) -> D::Factors {
    // SAFETY: the caller has a vector for each bit.
    unsafe {
        if BITS == 8 {
            return D::load_bytes(codes.add(G * VECTOR));
        }
        let low = D::bits(D::load_bytes(codes.add(G % 4 * VECTOR)), G as i32 / 4 * 4, 15);
        if BITS == 4 {
            return if SIGNED { D::look_up(table, low) } else { low };
        }
        let (first, mask) = (G * (BITS - 4), ((1usize << BITS) - 16) as u8);
        D::or(low, D::bits(D::load_bytes(codes.add((4 + first / 8) * VECTOR)), first as i32 % 8 - 4, mask))
    }
}

#[inline(always)]
fn add<D: ByteDot, const BITS: usize, const SIGNED: bool, const G: usize>(
    sums: &mut D,
    short: &mut D,
    weights: D::Factors,
    activations: i32,
) {
    if SIGNED {
        *sums = sums.add_signed(weights, activations);
        return;
    }
    *short = short.add_small(weights, activations);
    if !D::HAS_SHORT_SUMS {
        *sums = *short;
    // Sixteen bits hold eight groups' pairs of four-bit products, and half as many for each bit more.
    } else if (G + 1).is_multiple_of(8 >> (BITS - 4)) {
        (*sums, *short) = (sums.add_short(*short), D::start(0));
    }
}

/// One run's scales or minimums.
#[inline(always)]
unsafe fn factor<D: ByteDot>(unit: Unit, units: *const u8, has_multiples: bool, multiples: *const u8) -> D::Floats {
    // SAFETY: the caller has 16 units there, and 16 multiples if it says so.
    unsafe {
        let units = match unit {
            Unit::F16(_) => D::Floats::load_f16(units.cast()),
            Unit::Exponent(_) => D::Floats::load_bf16(units.cast()),
        };
        if has_multiples { units * D::load_multiples(multiples) } else { units }
    }
}

impl Cpu {
    /// The weights that these bytes hold.
    pub fn unpack_blocks(&self, format: &'static Format, blocks: Value, shape: &[usize]) -> Result<Value> {
        let (blocks, result) = (self.contiguous(blocks)?, Value::new(DType::F32, shape)?);
        let (bytes, target, reader) =
            (blocks.elements::<u8>(), result.shared::<f32>(), crate::blocks::Reader::new(format));
        self.pool.for_ranges(bytes.len() / format.bytes, 2 * format.weights, &|range| {
            // SAFETY: each block has its own part of the fresh result.
            let weights = unsafe { target.slice(range.start * format.weights, range.len() * format.weights) };
            reader.unpack(&bytes[range.start * format.bytes..range.end * format.bytes], weights);
        });
        Ok(result)
    }
}
