//! The left factor of a product, read where it lies.

use std::ops::Range;

use crate::backend::native::layout::Grid;

/// Rows of 32-bit words: an f32 each, or the narrower elements that one instruction takes together. A row is one or more
/// evenly spaced runs, as a convolution's patch is.
#[derive(Clone, Copy)]
pub struct Lhs<'a> {
    /// Its `column` is the distance between a run's words.
    start: Grid,
    /// The offset of each row, if they are not evenly spaced.
    rows: Option<&'a [usize]>,
    /// The offset of each run within a row.
    runs: &'a [usize],
    run_length: usize,
}

impl<'a> Lhs<'a> {
    /// A matrix of `depth` columns.
    pub fn matrix(start: Grid, depth: usize) -> Self {
        Lhs { start, rows: None, runs: &[0], run_length: depth }
    }

    pub fn patches(start: Grid, rows: Option<&'a [usize]>, runs: &'a [usize], run_length: usize) -> Self {
        Lhs { start, rows, runs, run_length }
    }

    #[inline(always)]
    pub fn step(&self) -> isize {
        self.start.column
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> *const f32 {
        match self.rows {
            Some(offsets) => self.start.start.cast::<f32>().wrapping_add(offsets[row]),
            None => self.start.at(row, 0),
        }
    }

    /// The offset within a row and the length of each run, or of its part, among these words.
    #[inline(always)]
    pub fn runs(&self, words: Range<usize>) -> impl Iterator<Item = (isize, usize)> {
        let is_in_first = words.start < self.run_length.max(1);
        let mut run = if is_in_first { 0 } else { words.start / self.run_length };
        let mut within = words.start - run * self.run_length;
        let mut left = words.len();
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if left == 0 {
                    return None;
                }
                let found =
                    (self.runs[run] as isize + within as isize * self.step(), left.min(self.run_length - within));
                left -= found.1;
                run += 1;
                within = 0;
                Some(found)
            },
        )
    }
}
