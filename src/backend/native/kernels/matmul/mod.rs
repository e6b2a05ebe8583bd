//! Matrix products: their kinds of factors, and cutting them into tasks.
//!
//! Every f32 element is a multiply-add chain over each block of [`float::DEPTH`] along k, and then the sum of its blocks
//! in order. Tiles, tasks and threads change only who computes it.

mod batched;
pub mod blocks;
pub mod epilogue;
pub mod float;
pub mod integer;
pub mod lhs;
pub mod pairs;
pub mod panels;
pub mod quantized;
#[cfg(target_arch = "x86_64")]
mod shorts;
mod strips;
pub mod tile;

use std::ops::Range;

use smallvec::SmallVec;

use self::blocks::{BlockPanels, RoundedRows};
use self::epilogue::{FEWEST_ROWS, Output};
use self::float::Rhs;
use self::integer::{BytePanels, Zeros};
use self::lhs::Lhs;
use self::quantized::{Codes, Levels};
use super::Cpu;
use crate::backend::native::simd::{Isa, LANES};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::working::out_of_memory;

/// Bytes of weights that a task goes over again and again: half of the smallest second-level caches in use.
const WEIGHT_BLOCK: usize = 256 << 10;
/// Four panels, the widest register tile.
const COLUMN_STEP: usize = 4 * LANES;
/// Rows of a task when a tall operand is cut up: enough to pay for bringing in a block of weights.
const ROW_BLOCK: usize = 192;
/// The same where the task has to pack or widen that block first.
const ROW_BLOCK_TO_PACK: usize = 1536;
/// Multiply-adds of vectors in a task, at least, where rows are cheap.
const LEAST_WORK: usize = 1 << 16;
/// How far ahead of a single pass over the weights to ask for them, in bytes.
const STREAM_AHEAD: usize = 1024;
/// Products to describe at a time, so that very many small ones need little memory.
pub const AT_ONCE: usize = 1024;

pub enum Factors<'a> {
    Float(Lhs<'a>, Rhs<'a>),
    Quantized(&'a Levels, &'a Codes),
    Blocks(&'a RoundedRows, &'a BlockPanels),
    Integer(Lhs<'a>, &'a BytePanels, Zeros<'a>),
}

/// `[rows, depth]` times `[depth, columns]`.
pub struct Product<'a> {
    pub rows: usize,
    /// In the left factor's words, if it has them.
    pub depth: usize,
    pub columns: usize,
    pub factors: Factors<'a>,
    pub output: Output<'a>,
}

/// The part of a product that one task computes.
pub struct Part {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Where the next task's columns most likely start, to ask for its weights ahead of time.
    pub next_column: usize,
    /// Whether an f32 product is added to what the result holds.
    pub adds: bool,
}

/// How a product is cut into tasks.
#[derive(Clone, Copy)]
struct Cut {
    first_task: usize,
    height: usize,
    width: usize,
}

impl Product<'_> {
    /// Cuts into at least `wanted` tasks, where tiles allow.
    fn cut(&self, wanted: usize, first_task: usize) -> Cut {
        let (column_bytes, tallest) = match &self.factors {
            Factors::Float(_, rhs) => {
                (4 * self.depth.min(float::DEPTH), if rhs.is_ready() { ROW_BLOCK } else { ROW_BLOCK_TO_PACK })
            }
            Factors::Quantized(..) | Factors::Blocks(..) => (2 * self.depth, ROW_BLOCK),
            Factors::Integer(..) => (4 * self.depth, ROW_BLOCK),
        };
        let tallest = tallest.max(LEAST_WORK / (self.columns.div_ceil(LANES) * (self.depth + 8)));
        let even = |size: usize, parts: usize, step: usize| size.div_ceil(parts).next_multiple_of(step);
        // With a few tiles of rows, narrow blocks share out evenly, and little is read before it has been asked for.
        let most_steps = if (float::FEW_ROWS + 1..=FEWEST_ROWS).contains(&self.rows) { 1 } else { 8 };
        let widest = (WEIGHT_BLOCK / column_bytes.max(1) / COLUMN_STEP).clamp(1, most_steps) * COLUMN_STEP;
        let mut down = if self.rows <= 2 * tallest { 1 } else { self.rows.div_ceil(tallest) };
        let mut across = self.columns.div_ceil(widest);
        // Threads that share out the larger operand each read only a part of it.
        if self.rows < self.columns {
            across = across.max(wanted.div_ceil(down));
        }
        let width =
            even(self.columns, across, if self.columns >= across * COLUMN_STEP { COLUMN_STEP } else { 2 * LANES });
        down = down.max(wanted.div_ceil(self.columns.div_ceil(width)).min(self.rows.div_ceil(FEWEST_ROWS)));
        Cut { first_task, height: even(self.rows, down, tile::ROWS), width }
    }

    /// Computes a part on this thread.
    ///
    /// # Safety
    /// See [`Cpu::multiply`]. No other thread uses the part.
    pub unsafe fn compute(&self, isa: Isa, part: &Part) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.factors {
                Factors::Float(lhs, rhs) => float::multiply(isa, self, lhs, rhs, part),
                Factors::Quantized(levels, codes) => quantized::multiply(isa, self, levels, codes, part),
                Factors::Blocks(rounded, panels) => blocks::multiply(isa, self, rounded, panels, part),
                Factors::Integer(lhs, weights, zeros) => integer::multiply(isa, self, lhs, weights, *zeros, part),
            }
        }
    }
}

impl Cpu {
    /// Computes the products, none of them empty, as one job.
    ///
    /// # Safety
    /// Every operand and result has the extent that its product states, and results overlap nothing.
    pub unsafe fn multiply(&self, products: &[Product]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.multiply_in_turn(products, None) }
    }

    /// The same in some turn of a loop over the same weights. Every other turn goes backwards, and so starts with those
    /// that are still in cache.
    ///
    /// # Safety
    /// As for [`multiply`](Self::multiply).
    pub unsafe fn multiply_in_turn(&self, products: &[Product], turn: Option<usize>) -> Result<()> {
        let threads = self.pool.threads();
        let size = |product: &Product| product.rows * product.columns;
        let per_task = products.iter().map(size).sum::<usize>().div_ceil(if threads == 1 { 1 } else { 4 * threads });
        let (mut cuts, mut tasks, mut cycles) = (SmallVec::<[Cut; 4]>::new(), 0, 0usize);
        cuts.try_reserve_exact(products.len()).map_err(|_| out_of_memory::<Cut>(products.len()))?;
        for product in products {
            let cut = product.cut(size(product).div_ceil(per_task), tasks);
            tasks += product.rows.div_ceil(cut.height) * product.columns.div_ceil(cut.width);
            // With few rows, the time goes to reading the weights.
            cycles = cycles.saturating_add(
                (product.rows.max(4) * product.columns.div_ceil(LANES)).saturating_mul(product.depth + 8),
            );
            cuts.push(cut);
        }
        // Weights are packed in the order in which they are used.
        self.pool.read_ahead_when_idle(
            match products.last().filter(|_| turn.is_none()).map(|product| &product.factors) {
                Some(Factors::Float(_, Rhs::Packed(panels) | Rhs::Pairs(panels, _))) => {
                    panels.from(0, 0).start.wrapping_add(panels.bytes())
                }
                Some(Factors::Quantized(_, codes)) => codes.end(),
                Some(Factors::Blocks(_, panels)) => panels.end(),
                _ => std::ptr::null(),
            },
        );
        self.pool.try_for_each(tasks, cycles, |task| {
            let task = if turn.is_some_and(|turn| turn % 2 == 1) { self.pool.mirrored(tasks, task) } else { task };
            let index = cuts.partition_point(|cut| cut.first_task <= task) - 1;
            let (product, Cut { first_task, height, width }) = (&products[index], cuts[index]);
            let across = product.columns.div_ceil(width);
            let (row, column) = ((task - first_task) / across * height, (task - first_task) % across * width);
            let columns = column..product.columns.min(column + width);
            let next_column =
                if columns.end == product.columns && row + height < product.rows { 0 } else { columns.end };
            let part = Part { rows: row..product.rows.min(row + height), columns, next_column, adds: false };
            // SAFETY: the caller's promise; parts do not overlap.
            unsafe { product.compute(self.isa, &part) }
        })
    }

    /// A value that broadcasts to `shape`, as a matrix whose columns are the last axis.
    pub fn as_matrix(&self, x: Value, shape: &[usize]) -> Result<Value> {
        let (lead, width) = shape.split_at(shape.len().max(1) - 1);
        self.reshape(x.broadcast(shape), &[lead.iter().product(), width.iter().product()])
    }
}
