//! Walking several strided tensors of one shape together, with index arithmetic for each tile and none for each element.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::pool::ThreadPool;
use super::value::{Sizes, Strides, Value};
use crate::types::DType;

/// A matrix somewhere in memory. Its extent is known to whoever holds it.
#[derive(Clone, Copy)]
pub struct Grid {
    pub start: *mut u8,
    pub dtype: DType,
    /// Elements from one row to the next.
    pub row: isize,
    /// Elements from one column to the next.
    pub column: isize,
}

// SAFETY: the pointer is only dereferenced in `unsafe` blocks, which answer for tasks keeping apart.
unsafe impl Sync for Grid {}

impl Grid {
    /// The last two axes of a value of rank two or more.
    pub fn of(value: &Value) -> Grid {
        let rank = value.rank();
        Grid { start: value.start(), dtype: value.dtype, row: value.strides[rank - 2], column: value.strides[rank - 1] }
    }

    /// Rows of adjacent f32 that are `row` apart.
    pub fn of_floats(start: *const f32, row: usize) -> Grid {
        Grid { start: start.cast_mut().cast(), dtype: DType::F32, row: row as isize, column: 1 }
    }

    /// The same matrix from this row and column on.
    pub fn from(self, row: usize, column: usize) -> Grid {
        self.moved(row as isize * self.row + column as isize * self.column)
    }

    pub fn moved(self, elements: isize) -> Grid {
        Grid { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }

    pub fn transposed(self) -> Grid {
        Grid { row: self.column, column: self.row, ..self }
    }

    /// The element at this row and column. `T` must have the dtype's size.
    #[inline(always)]
    pub fn at<T>(&self, row: usize, column: usize) -> *mut T {
        self.start.cast::<T>().wrapping_offset(row as isize * self.row + column as isize * self.column)
    }
}

/// The offset of the `index`th element, in row-major order, of a tensor of this shape.
pub fn offset_of(mut index: usize, shape: &[usize], strides: &[isize]) -> isize {
    let mut offset = 0;
    for (&size, &stride) in shape.iter().zip(strides).rev().filter(|(size, _)| **size > 1) {
        offset += (index % size) as isize * stride;
        index /= size;
    }
    offset
}

type Visit<'a> = &'a (dyn Fn(&[Grid], usize, usize) + Sync);
pub type Grids = SmallVec<[Grid; 6]>;

/// Tensors of one shape as a stack of matrices, with as few and as long axes as their strides allow.
pub struct Walk<'a> {
    /// The grids point into the values.
    values: PhantomData<&'a Value>,
    shape: Sizes,
    operands: SmallVec<[(Grid, Strides); 4]>,
}

impl<'a> Walk<'a> {
    /// Elements in a tile: enough to hide its index arithmetic, few enough to share out.
    const TILE: usize = 8192;

    /// Visits the axes in `order`, outermost first. The values broadcast to `shape`.
    pub fn new(shape: &[usize], order: &[usize], values: impl IntoIterator<Item = &'a Value>) -> Self {
        let given: SmallVec<[(&Value, Strides); 4]> =
            values.into_iter().map(|value| (value, value.strides_within(shape))).collect();
        let mut axes: SmallVec<[(usize, usize); 5]> = SmallVec::new();
        for &axis in order.iter().filter(|&&axis| shape[axis] != 1) {
            let continues =
                |outer: usize| given.iter().all(|(_, strides)| strides[outer] == strides[axis] * shape[axis] as isize);
            match axes.last_mut() {
                Some((outer, size)) if continues(*outer) => (*outer, *size) = (axis, *size * shape[axis]),
                _ => axes.push((axis, shape[axis])),
            }
        }
        let added = 2usize.saturating_sub(axes.len());
        let operand = |(value, strides): &(&Value, Strides)| {
            let strides: Strides =
                std::iter::repeat_n(1, added).chain(axes.iter().map(|&(axis, _)| strides[axis])).collect();
            let (row, column) = (strides[strides.len() - 2], strides[strides.len() - 1]);
            (Grid { start: value.start(), dtype: value.dtype, row, column }, strides)
        };
        Walk {
            values: PhantomData,
            shape: std::iter::repeat_n(1, added).chain(axes.iter().map(|&(_, size)| size)).collect(),
            operands: given.iter().map(operand).collect(),
        }
    }

    /// Makes the tiles' rows the axis along which the first operand is dense, if its columns are not, so that a
    /// transposing copy reads whole cache lines.
    pub fn across_first_operand(mut self) -> Self {
        let rows = self.shape.len() - 2;
        let strides = &self.operands[0].1;
        let is_covered = strides[rows..].iter().any(|stride| stride.abs() <= 1);
        if let Some(dense) = strides[..rows].iter().position(|&stride| stride == 1).filter(|_| !is_covered) {
            self.shape[dense..=rows].rotate_left(1);
            for (grid, strides) in &mut self.operands {
                strides[dense..=rows].rotate_left(1);
                grid.row = strides[rows];
            }
        }
        self
    }

    /// Calls `visit` with each operand's part of each tile, and the tile's rows and columns.
    /// `cycles` is the work for 16 elements.
    pub fn for_tiles(&self, pool: &ThreadPool, cycles: usize, visit: Visit) {
        self.visit_tiles(visit, |tiles, size, task| pool.for_ranges(tiles, size * cycles / 16 + 30, task));
    }

    /// As [`for_tiles`](Self::for_tiles), on this thread; along each axis, earlier tiles come first.
    pub fn for_tiles_in_order(&self, visit: Visit) {
        self.visit_tiles(visit, |tiles, _, task| task(0..tiles));
    }

    fn visit_tiles(&self, visit: Visit, share_out: impl FnOnce(usize, usize, &(dyn Fn(Range<usize>) + Sync))) {
        let (stack, &[rows, columns]) = self.shape.split_last_chunk().expect("a walk has two axes");
        if self.shape.contains(&0) {
            return;
        }
        // An operand that runs down the columns uses its cache lines only in tiles of many rows.
        let crosswise =
            self.operands.iter().any(|(grid, _)| grid.column.unsigned_abs() > grid.row.unsigned_abs() && grid.row != 0);
        let width = columns.min(if crosswise && rows > 1 { Self::TILE / 32 } else { Self::TILE });
        let height = rows.min(Self::TILE / width);
        let (across, down) = (columns.div_ceil(width), rows.div_ceil(height));
        share_out(stack.iter().product::<usize>() * down * across, height * width, &|tiles| {
            let mut grids = Grids::new();
            let mut tile = tiles.start;
            while tile < tiles.end {
                // Neighbours along a single row are visited as one.
                let joined = if height == 1 { (tiles.end - tile).min(across - tile % across) } else { 1 };
                let (matrix, row, column) =
                    (tile / (down * across), tile / across % down * height, tile % across * width);
                grids.clear();
                grids.extend(self.operands.iter().map(|(grid, strides)| {
                    grid.moved(offset_of(matrix, stack, &strides[..stack.len()])).from(row, column)
                }));
                visit(&grids, height.min(rows - row), (joined * width).min(columns - column));
                tile += joined;
            }
        });
    }
}
