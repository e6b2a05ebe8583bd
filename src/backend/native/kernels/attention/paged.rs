//! Attention to a cache in pages, for the tokens of many texts at once.
//!
//! A query's keys are cut into blocks by their position in its text. Each block gives a *partial* result of its own, and
//! those are joined in order. So a query has the same bits among any others, whoever computes which block.

use std::ops::Range;

use super::page_block::{self, AFTER_VALUES, BLOCK, Block, PAGE, Query};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::cast::convert;
use crate::backend::native::layout::Grid;
use crate::backend::native::memory::Scratch;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::working;
use crate::types::DType;

/// Queries that go over a block of keys while it is in cache.
const QUERIES: usize = 48;

/// Neighbouring tokens of one text, for the queries that share one head of keys.
struct Tile {
    tokens: Range<usize>,
    text: usize,
    head: usize,
    blocks: Range<usize>,
}

/// The operands, dense and checked.
struct Operands {
    queries: Value,
    keys: Value,
    values: Value,
    pages: Value,
    /// The positions that each token sees.
    seen: Vec<Range<usize>>,
    scale: f32,
    cap: Option<f32>,
    sinks: Option<Value>,
    biases: Option<Value>,
    positions: Value,
    sharing: usize,
    result: Value,
}

impl Cpu {
    /// Takes both caches, the new keys and values, and their slots. It works in place on a cache that is handed over.
    pub fn write_pages(&self, mut operands: Vec<Value>) -> Result<Vec<Value>> {
        let slots = self.contiguous(self.positions(operands.remove(4), operands[0].shape[0] * PAGE)?)?;
        let new = operands.split_off(2);
        for (index, (cache, new)) in operands.iter_mut().zip(&new).enumerate() {
            if !(cache.is_contiguous() && cache.is_unique()) {
                *cache = self.duplicate(cache)?;
            }
            // The heads by the elements of one token.
            let (token, element) = if index == 0 { (1, PAGE as isize) } else { (new.width() as isize, 1) };
            let whole =
                Grid { start: cache.start(), dtype: cache.dtype, row: (PAGE * new.width()) as isize, column: element };
            let new = self.cast(new.clone(), cache.dtype)?;
            for (row, &slot) in slots.elements::<i64>().iter().enumerate() {
                let (page, within) = (slot as usize / PAGE, slot as usize % PAGE);
                let target = whole.from(page * new.shape[1], 0).moved(within as isize * token);
                // SAFETY: the slot is checked, and nothing else sees the cache.
                unsafe {
                    convert(
                        self.isa,
                        Grid::of(&new).moved(row as isize * new.strides[0]),
                        target,
                        new.shape[1],
                        new.width(),
                    )
                };
            }
        }
        Ok(operands)
    }

    /// Takes the queries, both caches, each text's pages, and each token's text and position, and any sinks or biases.
    pub fn paged_attention(
        &self,
        operands: Vec<Value>,
        [scale, cap]: [Option<f32>; 2],
        window: Option<usize>,
        shape: &[usize],
    ) -> Result<Value> {
        let mut operands = operands.into_iter().map(|x| self.contiguous(x)).collect::<Result<Vec<_>>>()?;
        let biases = operands.pop_if(|last| last.rank() == 2);
        let sinks = operands.drain(6..).next();
        let [queries, keys, values, pages, texts, positions] =
            operands.try_into().expect("the operands have been counted");
        let texts = self.check_index(texts, pages.shape[0] as i64)?;
        let length = (pages.width() * PAGE) as i64;
        let seen = |&position: &i64| {
            let end = position.saturating_add(1);
            let start = window.map_or(0, |window| end.saturating_sub(window as i64));
            start.clamp(0, length) as usize..end.clamp(0, length) as usize
        };
        let all = Operands {
            seen: working::collect(positions.elements::<i64>().iter().map(seen))?,
            pages: self.contiguous(self.positions(pages, keys.shape[0])?)?,
            scale: scale.unwrap_or(1.0 / (queries.width().max(1) as f32).sqrt()),
            sharing: queries.shape[1] / keys.shape[1],
            result: Value::new(DType::F32, shape)?,
            cap,
            sinks,
            biases,
            positions,
            queries,
            keys,
            values,
        };
        let tiles = all.tiles(texts.elements());
        let per_key = all.sharing.max(4) * (all.queries.width() + shape[2] + 16) / 16;
        let cycles =
            all.seen.iter().map(|seen| seen.len() + PAGE).sum::<usize>().saturating_mul(all.keys.shape[1] * per_key);
        let are_few = tiles.len() < 4 * self.pool.threads() && self.pool.threads() > 1;
        match are_few && tiles.iter().any(|tile| tile.blocks.len() > 1) {
            true => self.attend_by_blocks(&all, &tiles, cycles)?,
            false => {
                self.pool.try_for_each(tiles.len(), cycles, |index| self.attend_tile(&all, &tiles[index], None))?
            }
        }
        Ok(all.result)
    }

    /// Shares out the blocks of a few tiles, and joins their partials afterwards.
    fn attend_by_blocks(&self, all: &Operands, tiles: &[Tile], cycles: usize) -> Result<()> {
        let most_blocks = tiles.iter().map(|tile| tile.blocks.len()).max().unwrap_or(0);
        let pitch = tiles.iter().map(|tile| all.partials_of(tile)).max().unwrap_or(0);
        let partials = Value::new(DType::F32, &[tiles.len() * most_blocks, pitch])?;
        let target = partials.shared::<f32>();
        self.pool.for_each(tiles.len() * most_blocks, cycles, &|task| {
            let tile = &tiles[task / most_blocks];
            if let Some(block) = tile.blocks.clone().nth(task % most_blocks) {
                // SAFETY: each task has its own partials.
                unsafe {
                    page_block::attend(
                        self.isa,
                        &all.block(tile, block),
                        &all.queries_of(tile),
                        target.slice(task * pitch, pitch),
                    )
                };
            }
        });
        self.pool.try_for_each(tiles.len(), cycles / BLOCK, |index| {
            let own = &partials.elements::<f32>()[index * most_blocks * pitch..];
            self.attend_tile(all, &tiles[index], Some((own, pitch)))
        })
    }

    /// Writes a tile's results. `known` has its blocks' partials, so far apart, if they have been computed.
    fn attend_tile(&self, all: &Operands, tile: &Tile, known: Option<(&[f32], usize)>) -> Result<()> {
        let (queries, count, size) = (all.queries_of(tile), all.partials_of(tile), all.result.width());
        let scratch = Scratch::of::<f32>(2 * count)?;
        // SAFETY: the scratch has that many; the operands are checked, and each tile has its own rows of the result.
        unsafe {
            let (totals, fresh) = std::slice::from_raw_parts_mut(scratch.start::<f32>(), 2 * count).split_at_mut(count);
            page_block::clear(totals, size);
            if let Some(sinks) = all.sinks.as_ref().map(Value::elements::<f32>) {
                // A sink is a key whose value is zero.
                for (query, total) in queries.iter().zip(totals.chunks_exact_mut(size + AFTER_VALUES)) {
                    total[size..].copy_from_slice(&[sinks[query.row % sinks.len()], 1.0]);
                }
            }
            for (index, block) in tile.blocks.clone().enumerate() {
                let partials = match known {
                    Some((partials, pitch)) => &partials[index * pitch..][..count],
                    None => {
                        page_block::attend(self.isa, &all.block(tile, block), &queries, fresh);
                        &*fresh
                    }
                };
                page_block::join(self.isa, totals, partials, size);
            }
            for (query, total) in queries.iter().zip(totals.chunks_exact(size + AFTER_VALUES)) {
                page_block::finish(self.isa, total, all.result.shared::<f32>().slice(query.row * size, size));
            }
        }
        Ok(())
    }
}

impl Operands {
    fn tiles(&self, texts: &[i64]) -> Vec<Tile> {
        let (mut tiles, mut first) = (Vec::new(), 0);
        for run in texts.chunk_by(|a, b| a == b).flat_map(|run| run.chunks((QUERIES / self.sharing).max(1))) {
            let tokens = first..first + run.len();
            let seen = || self.seen[tokens.clone()].iter();
            let start = seen().map(|seen| seen.start).min().unwrap_or(0);
            let blocks = start / BLOCK..seen().map(|seen| seen.end).max().unwrap_or(0).div_ceil(BLOCK);
            let tile = |head| Tile { tokens: tokens.clone(), text: run[0] as usize, head, blocks: blocks.clone() };
            tiles.extend((0..self.keys.shape[1]).map(tile));
            first = tokens.end;
        }
        tiles
    }

    /// The elements of a tile's partials for one block.
    fn partials_of(&self, tile: &Tile) -> usize {
        tile.tokens.len() * self.sharing * (self.result.width() + AFTER_VALUES)
    }

    fn queries_of(&self, tile: &Tile) -> Vec<Query<'_>> {
        let heads = self.queries.shape[1];
        let query = |token: usize, within: usize| {
            let head = tile.head * self.sharing + within;
            let row = token * heads + head;
            Query {
                row,
                start: self.queries.start::<f32>().wrapping_add(row * self.queries.width()),
                seen: self.seen[token].clone(),
                position: self.positions.elements::<i64>()[token].max(0) as usize,
                biases: self.biases.as_ref().map(|all| &all.elements()[head * all.width()..][..all.width()]),
            }
        };
        tile.tokens.clone().flat_map(|token| (0..self.sharing).map(move |within| query(token, within))).collect()
    }

    fn block(&self, tile: &Tile, block: usize) -> Block<'_> {
        let count = self.pages.width();
        let pages = &self.pages.elements::<i64>()[tile.text * count..][..count];
        let of_head = |cache: &Value| {
            let per_head = cache.shape[2] * cache.shape[3];
            let grid =
                Grid { start: cache.start(), dtype: cache.dtype, row: (cache.shape[1] * per_head) as isize, column: 1 };
            grid.from(0, tile.head * per_head)
        };
        Block {
            first: block * BLOCK,
            pages: &pages[block * BLOCK / PAGE..],
            keys: of_head(&self.keys),
            values: of_head(&self.values),
            key_size: self.queries.width(),
            value_size: self.result.width(),
            scale: self.scale,
            cap: self.cap,
        }
    }
}
