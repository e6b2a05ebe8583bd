//! Blocks of weights in the order in which a product reads them, at about the width at which they are stored.
//!
//! A panel has 16 columns. For each block it has the units of the scale and the minimum, 16 halves each. Then, for each
//! 32 weights, come the runs' multiples, 16 bytes each, and the codes. Those are vectors of four bytes for each column:
//! a *group*. Bytes take a vector for each of the eight groups. Otherwise groups `g` and `g + 4` share vector `g` for
//! their low four bits, and any higher bits follow, each group's above those of the one before.

use half::bf16;

use crate::backend::native::kernels::Cpu;
use crate::backend::native::memory::{Allotment, Arena};
use crate::backend::native::simd::LANES;
use crate::backend::native::value::Value;
use crate::blocks::{Block, Format, Reader, SMALLEST, Unit};
use crate::error::Result;
use crate::tensor::too_large;
use crate::types::DType;

pub(super) const VECTOR: usize = 4 * LANES;
pub(super) const UNITS: usize = 2 * LANES;
/// The lowest bit of each byte.
const ONES: u32 = u32::MAX / 255;

pub struct BlockPanels {
    region: Allotment,
    pub format: &'static Format,
    pub columns: usize,
    /// In a column.
    pub(super) blocks: usize,
    pub(super) panel_bytes: usize,
    reader: Reader,
}

/// One column's part of a vector for each bit, from its eight groups of codes.
#[inline]
fn packed(groups: [u32; 8], bits: usize) -> [u32; 8] {
    if bits == 8 {
        return groups;
    }
    let mut words = [0; 8];
    for g in 0..4 {
        words[g] = (groups[g] & (15 * ONES)) | ((groups[g + 4] & (15 * ONES)) << 4);
    }
    for (g, group) in groups.into_iter().enumerate().filter(|_| bits > 4) {
        let first = g * (bits - 4);
        words[4 + first / 8] |= ((group >> 4) & (15 * ONES)) << (first % 8);
    }
    words
}

/// The reverse.
fn unpacked(words: [u32; 8], bits: usize) -> [u32; 8] {
    if bits == 8 {
        return words;
    }
    std::array::from_fn(|g| {
        let first = g * (bits - 4);
        let high = (words[4 + first / 8] >> (first % 8)) & (((1 << (bits - 4)) - 1) * ONES);
        ((words[g % 4] >> (g / 4 * 4)) & (15 * ONES)) | (high << 4)
    })
}

/// The place of one field of a block.
enum Field {
    Unit(usize, Unit, *mut u16),
    /// Of a factor and a run.
    Multiple(usize, usize, *mut i8),
    /// Of the 32 weights from this one on, in the first vector.
    Codes(usize, *mut u32),
}

impl BlockPanels {
    /// Packs rows of blocks, each of which becomes a column.
    pub fn new(cpu: &Cpu, arena: &mut Arena, format: &'static Format, rows: Value) -> Result<BlockPanels> {
        let rows = cpu.contiguous(rows)?;
        let (columns, blocks, bits) = (rows.shape[0], rows.width() / format.bytes, format.codes.bits());
        let factors =
            format.factors().map(|factor| UNITS + factor.multiples.as_ref().map_or(0, |_| format.runs() * LANES));
        let panel_bytes = blocks * (factors.sum::<usize>() + format.weights / SMALLEST * bits * VECTOR);
        let region =
            arena.take(columns.div_ceil(LANES) * panel_bytes).ok_or_else(|| too_large(DType::U8, &rows.shape))?;
        let panels = BlockPanels { region, format, columns, blocks, panel_bytes, reader: Reader::new(format) };
        let bytes = rows.elements::<u8>();
        cpu.pool.for_ranges(columns.div_ceil(LANES), panel_bytes, &|range| {
            let mut block = Block::default();
            for column in range.start * LANES..columns.min(range.end * LANES) {
                let mut place = panels.panel(column);
                for stored in bytes[column * blocks * format.bytes..].chunks_exact(format.bytes).take(blocks) {
                    panels.reader.read(stored, &mut block);
                    // SAFETY: each column has its own places in the fresh region.
                    place = panels.for_fields(place, column % LANES, |field| unsafe { put(field, &block, bits) });
                }
            }
        });
        Ok(panels)
    }

    /// Gives a column's blocks as they were stored.
    pub fn restore(&self, column: usize, row: &mut [u8]) {
        assert!(column < self.columns);
        let (mut place, mut block, bits) = (self.panel(column), Block::default(), self.format.codes.bits());
        for stored in row.chunks_exact_mut(self.format.bytes).take(self.blocks) {
            // SAFETY: the places of one of the columns' blocks.
            place = self.for_fields(place, column % LANES, |field| unsafe { take(field, &mut block, bits) });
            self.reader.write(&block, stored);
        }
    }

    /// Visits one lane of the block that starts at `place`, and gives the start of the next.
    #[inline(always)]
    fn for_fields(&self, mut place: *mut u8, lane: usize, mut visit: impl FnMut(Field)) -> *mut u8 {
        let (format, vectors) = (self.format, self.format.codes.bits());
        let mut next = |bytes: usize| {
            place = place.wrapping_add(bytes);
            place.wrapping_sub(bytes)
        };
        for (index, factor) in format.factors().enumerate() {
            visit(Field::Unit(index, factor.unit, next(UNITS).cast::<u16>().wrapping_add(lane)));
        }
        let (runs, mut run) = (if format.run == SMALLEST { 1 } else { 2 }, 0);
        for first in (0..format.weights).step_by(SMALLEST) {
            for _ in 0..runs {
                for (index, _) in format.factors().enumerate().filter(|(_, factor)| factor.multiples.is_some()) {
                    visit(Field::Multiple(index, run, next(LANES).wrapping_add(lane).cast()));
                }
                run += 1;
            }
            visit(Field::Codes(first, next(vectors * VECTOR).cast::<u32>().wrapping_add(lane)));
        }
        place
    }

    pub fn bytes(&self) -> usize {
        self.columns.div_ceil(LANES) * self.panel_bytes
    }

    pub fn end(&self) -> *const u8 {
        self.region.start().wrapping_add(self.bytes())
    }

    #[inline(always)]
    pub(super) fn panel(&self, column: usize) -> *mut u8 {
        self.region.start().wrapping_add(column / LANES * self.panel_bytes)
    }
}

/// A power of two is kept as a bf16.
#[inline(always)]
unsafe fn put(field: Field, block: &Block, bits: usize) {
    // SAFETY: the caller may write the field.
    unsafe {
        match field {
            Field::Unit(index, Unit::F16(_), place) => *place = block.units[index],
            Field::Unit(index, unit, place) => *place = bf16::from_f32(unit.value(block.units[index])).to_bits(),
            Field::Multiple(index, run, place) => *place = block.multiples[index][run],
            Field::Codes(first, place) => {
                let words = packed(bytemuck::pod_read_unaligned(&block.codes[first..][..SMALLEST]), bits);
                (0..bits).for_each(|vector| *place.add(vector * LANES) = words[vector]);
            }
        }
    }
}

unsafe fn take(field: Field, block: &mut Block, bits: usize) {
    // SAFETY: the caller may read the field.
    unsafe {
        match field {
            Field::Unit(index, Unit::F16(_), place) => block.units[index] = *place,
            Field::Unit(index, _, place) => {
                block.units[index] = (libm::ilogbf(bf16::from_bits(*place).to_f32()) + 128) as u16;
            }
            Field::Multiple(index, run, place) => block.multiples[index][run] = *place,
            Field::Codes(first, place) => {
                let words = std::array::from_fn(|vector| if vector < bits { *place.add(vector * LANES) } else { 0 });
                block.codes[first..][..SMALLEST].copy_from_slice(bytemuck::bytes_of(&unpacked(words, bits)));
            }
        }
    }
}
