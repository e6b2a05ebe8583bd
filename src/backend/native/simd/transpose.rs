//! Copying a matrix between any two layouts.

use super::Isa;
use crate::backend::native::layout::Grid;

/// Copies `rows` by `columns` elements.
///
/// # Safety
/// Both grids have that extent and one element size, and do not overlap.
pub unsafe fn copy_grid(isa: Isa, source: Grid, target: Grid, rows: usize, columns: usize) {
    // SAFETY: the caller's promises pass through.
    unsafe {
        match source.dtype.size() {
            1 => copy::<u8>(source, target, rows, columns),
            2 => copy::<u16>(source, target, rows, columns),
            4 if source.row == 1 && target.column == 1 && source.column != 1 && rows.min(columns) > 2 => {
                transpose(isa, source, target, rows, columns)
            }
            4 => copy::<u32>(source, target, rows, columns),
            // A c64 is aligned as its parts are.
            _ => copy::<[u32; 2]>(source, target, rows, columns),
        }
    }
}

unsafe fn copy<T: Copy>(source: Grid, target: Grid, rows: usize, columns: usize) {
    if columns <= 4 && rows > columns {
        // SAFETY: the same elements, with the long side as the inner loop.
        return unsafe { copy::<T>(source.transposed(), target.transposed(), columns, rows) };
    }
    for row in 0..rows {
        let (from, to) = (source.at::<T>(row, 0), target.at::<T>(row, 0));
        // SAFETY: within the grids' extent.
        unsafe {
            match (source.column, target.column) {
                (1, 1) if columns > 4 => to.copy_from_nonoverlapping(from, columns),
                (0, 1) => std::slice::from_raw_parts_mut(to, columns).fill(*from),
                (read, write) => {
                    (0..columns as isize).for_each(|column| *to.offset(column * write) = *from.offset(column * read))
                }
            }
        }
    }
}

/// The source's columns and the target's rows are adjacent four-byte elements.
unsafe fn transpose(isa: Isa, source: Grid, target: Grid, rows: usize, columns: usize) {
    // SAFETY: the level says that the processor has the features, and the three parts make up the extent.
    unsafe {
        let (done_rows, done_columns) = match isa.level() {
            #[cfg(target_arch = "x86_64")]
            super::Level::Avx512 => return transpose_sixteens(source, target, rows, columns),
            #[cfg(target_arch = "x86_64")]
            super::Level::Avx2 => transpose_eights(source, target, rows / 4 * 4, columns / 8 * 8),
            _ => (0, 0),
        };
        copy::<u32>(source.from(0, done_columns), target.from(0, done_columns), done_rows, columns - done_columns);
        copy::<u32>(source.from(done_rows, 0), target.from(done_rows, 0), rows - done_rows, columns);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn transpose_eights(source: Grid, target: Grid, rows: usize, columns: usize) -> (usize, usize) {
    use std::arch::x86_64::*;
    for column in (0..columns).step_by(8) {
        for row in (0..rows).step_by(4) {
            // SAFETY: four rows by eight columns within the extent.
            unsafe {
                // Each register holds four rows of one column, and of the column four further on.
                let pair = |i: usize| _mm256_loadu2_m128(source.at(row, column + i + 4), source.at(row, column + i));
                let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                _mm256_storeu_ps(target.at(row, column), _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                _mm256_storeu_ps(target.at(row + 1, column), _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
                _mm256_storeu_ps(target.at(row + 2, column), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
                _mm256_storeu_ps(target.at(row + 3, column), _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
            }
        }
    }
    (rows, columns)
}

/// Squares of 16 by 16, with masks for those that hang over the edges.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn transpose_sixteens(source: Grid, target: Grid, rows: usize, columns: usize) {
    use std::arch::x86_64::*;
    let first_lanes = |count: usize| ((1u32 << count) - 1) as u16;
    for row in (0..rows).step_by(16) {
        for column in (0..columns).step_by(16) {
            let (height, width) = ((rows - row).min(16), (columns - column).min(16));
            let mut lines = [_mm512_setzero_ps(); 16];
            for (index, line) in lines.iter_mut().enumerate() {
                let from = source.at::<f32>(row, column + index.min(width - 1));
                // Sixteen streams are more than the processor foresees.
                super::prefetch(from.wrapping_add(32));
                // SAFETY: a column within the extent; masked lanes are not read.
                *line = unsafe { _mm512_maskz_loadu_ps(first_lanes(height), from) };
            }
            // Four by four within each quarter of the registers, and then the quarters themselves.
            for [a, b, c, d] in lines.as_chunks_mut::<4>().0 {
                let (ab_low, ab_high) = (_mm512_unpacklo_ps(*a, *b), _mm512_unpackhi_ps(*a, *b));
                let (cd_low, cd_high) = (_mm512_unpacklo_ps(*c, *d), _mm512_unpackhi_ps(*c, *d));
                *a = _mm512_shuffle_ps::<0x44>(ab_low, cd_low);
                *b = _mm512_shuffle_ps::<0xee>(ab_low, cd_low);
                *c = _mm512_shuffle_ps::<0x44>(ab_high, cd_high);
                *d = _mm512_shuffle_ps::<0xee>(ab_high, cd_high);
            }
            for index in 0..4 {
                let [a, b, c, d] = [lines[index], lines[index + 4], lines[index + 8], lines[index + 12]];
                let (ab_even, ab_odd) = (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xdd>(a, b));
                let (cd_even, cd_odd) = (_mm512_shuffle_f32x4::<0x88>(c, d), _mm512_shuffle_f32x4::<0xdd>(c, d));
                lines[index] = _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even);
                lines[index + 4] = _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd);
                lines[index + 8] = _mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even);
                lines[index + 12] = _mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd);
            }
            for (index, &line) in lines.iter().enumerate() {
                if index < height {
                    // SAFETY: a row within the extent; masked lanes are not written.
                    unsafe { _mm512_mask_storeu_ps(target.at(row + index, column), first_lanes(width), line) };
                }
            }
        }
    }
}
