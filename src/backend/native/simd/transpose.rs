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
            4 if source.row == 1 && target.column == 1 && source.column != 1 => {
                transpose(isa, source, target, rows, columns)
            }
            4 => copy::<u32>(source, target, rows, columns),
            // A c64 is aligned as its parts are.
            _ => copy::<[u32; 2]>(source, target, rows, columns),
        }
    }
}

unsafe fn copy<T: Copy>(source: Grid, target: Grid, rows: usize, columns: usize) {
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
    // SAFETY: the level says that the processor has AVX2, and the three parts make up the extent.
    unsafe {
        let (done_rows, done_columns) = match isa.level() {
            #[cfg(target_arch = "x86_64")]
            super::Level::Avx2 | super::Level::Avx512 => {
                transpose_eights(source, target, rows / 8 * 8, columns / 8 * 8)
            }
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
