//! A model's step on a backend, with the tensors of its cache. Nothing else in the engine knows the backend.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::part::Part;
use crate::error::{Result, ensure, error};
use crate::pretrained::state::{Feed, Form, PAGE, Ports};
use crate::{Backend, Builder, DType, Diagram, Dim, Program, Resident, Tensor, Type, Weights};

/// The pages of the attentions that have one window. A page has a part in the cache of each.
#[derive(Clone, Copy)]
pub(super) struct Pool {
    pub window: Option<usize>,
    pub page_bytes: usize,
}

/// The tokens of one step.
#[derive(Default)]
pub(super) struct Batch {
    pub tokens: Vec<i64>,
    pub positions: Vec<i64>,
    pub texts: Vec<i64>,
    pub wanted: Vec<i64>,
    /// For each pool: each token's slot, and each text's pages.
    pub places: Vec<Vec<i64>>,
    pub pages: Vec<Vec<Vec<i64>>>,
    /// For each token, the cell that it reads and the one that it writes, if the model has any.
    pub reads: Vec<i64>,
    pub writes: Vec<i64>,
    pub is_long: Vec<i64>,
    /// Each source's pages; and for each token, its source's place among those and its source's last position.
    pub source_pages: Vec<Vec<i64>>,
    pub sources: Vec<i64>,
    pub source_ends: Vec<i64>,
    /// For the encoder: the slot of each position of its source.
    pub source_places: Vec<i64>,
}

pub(super) trait Step: Send {
    fn pools(&self) -> &[Pool];
    fn vocabulary(&self) -> usize;
    /// The size of one text's state in all the recurrent layers.
    fn cell_bytes(&self) -> usize;
    /// The length beyond which all of a text is read in another way.
    fn threshold(&self) -> Option<usize>;
    /// The size of a page of a source in all the layers; zero if the model has no encoder.
    fn source_page_bytes(&self) -> usize;
    /// The wanted rows of logits. After an error in this or any method below, the cache has to be cleared.
    fn run(&mut self, batch: Batch) -> Result<Tensor>;
    fn add_pages(&mut self, pool: usize, count: usize) -> Result<()>;
    fn copy_page(&mut self, pool: usize, from: usize, to: usize) -> Result<()>;
    fn add_cells(&mut self, count: usize) -> Result<()>;
    fn add_source_pages(&mut self, count: usize) -> Result<()>;
    /// Writes the keys and values of a source to these slots.
    fn encode(&mut self, source: &Tensor, places: Vec<i64>) -> Result<()>;
    fn clear(&mut self);
}

pub(super) struct OnBackend<B: Backend> {
    step: Arc<Part<B>>,
    encoder: Option<Arc<Part<B>>>,
    grow: Program<Arc<B>>,
    /// One for each rank of cells.
    grow_cells: HashMap<usize, Program<Arc<B>>>,
    copy: Program<Arc<B>>,
    ports: Ports,
    pools: Vec<Pool>,
    vocabulary: usize,
    dtype: DType,
    /// The keys, values and cells, once they have some.
    caches: HashMap<Feed, Resident<Arc<B>>>,
}

impl<B: Backend> OnBackend<B> {
    pub fn new(backend: &Arc<B>, diagram: &Diagram, weights: &Weights, ports: Ports, dtype: DType) -> Result<Self> {
        let logits = diagram.outputs()[0].ty().clone();
        let fits = logits.dtype() == DType::F32 && logits.shape().contains(&"wanted".into()) && logits.rank() == 3;
        ensure!(fits, Model, "a language model has to give f32 logits for the states that are `wanted`, not {logits}");
        let vocabulary = logits.shape()[2].constant().filter(|&size| size > 0);
        let vocabulary =
            vocabulary.ok_or_else(|| error!(Model, "the model's logits, {logits}, have no fixed length"))?;
        ensure!(!ports.slots.is_empty(), Model, "a language model has to `attend` at least once");
        let mut pools: Vec<Pool> = Vec::new();
        for slot in &ports.slots {
            let page_bytes = slot.page_bytes(dtype);
            match pools.iter_mut().find(|pool| pool.window == slot.window) {
                Some(pool) => pool.page_bytes += page_bytes,
                None => pools.push(Pool { window: slot.window, page_bytes }),
            }
        }
        let grow = |dtype, rank| growing(dtype, rank)?.prepare(backend.clone(), &Weights::new());
        let ranks: HashSet<usize> = ports.cells.iter().map(Vec::len).collect();
        let (step, encoder) = Part::split(backend, diagram, weights, &ports)?;
        Ok(OnBackend {
            step: Arc::new(step),
            encoder: encoder.map(Arc::new),
            grow: grow(dtype, 3)?,
            grow_cells: ranks.into_iter().map(|rank| Ok((rank, grow(DType::F32, rank)?))).collect::<Result<_>>()?,
            copy: copying(dtype)?.prepare(backend.clone(), &Weights::new())?,
            caches: HashMap::new(),
            vocabulary: vocabulary as usize,
            ports,
            pools,
            dtype,
        })
    }

    /// Handed over, so that a kernel can work in place.
    fn take(&mut self, feed: Feed) -> Result<Resident<Arc<B>>> {
        self.caches.remove(&feed).map(Ok).unwrap_or_else(|| {
            let ty = self.ports.type_of(feed, Form::Paged(self.dtype)).with_dim(0, 0.into());
            self.step.program.upload(&Tensor::zeros(ty.dtype(), ty.sizes().unwrap_or_default())?)
        })
    }

    /// Keeps the state that the part gives, and returns its other outputs.
    fn run_part(&mut self, part: &Part<B>, own: Resident<Arc<B>>, batch: &Batch) -> Result<Vec<Resident<Arc<B>>>> {
        let mut inputs = Vec::new();
        for feed in &part.feeds {
            let input = feed.map_or_else(|| Ok(own.clone()), |feed| self.input(feed, batch))?;
            // A step only reads the sources, and so does not give them back.
            if let Some(feed) = feed.filter(|feed| feed.is_source_cache() && !part.results.contains(feed)) {
                self.caches.insert(feed, input.clone());
            }
            inputs.push(input);
        }
        let mut outputs = part.program.step(inputs)?;
        self.caches.extend(part.results.iter().copied().zip(outputs.drain(outputs.len() - part.results.len()..)));
        Ok(outputs)
    }

    fn input(&mut self, feed: Feed, batch: &Batch) -> Result<Resident<Arc<B>>> {
        let pool = |window| self.pools.iter().take_while(|pool| pool.window != window).count();
        match feed {
            Feed::Keys(_) | Feed::Values(_) | Feed::Cells(_) => self.take(feed),
            Feed::SourceKeys(_) | Feed::SourceValues(_) => self.take(feed),
            Feed::Reads => self.numbers(&batch.reads),
            Feed::Writes => self.numbers(&batch.writes),
            Feed::IsLong => self.numbers(&batch.is_long),
            Feed::Mask | Feed::SourceMask => unreachable!("a step has no padding"),
            Feed::Positions => self.numbers(&batch.positions),
            Feed::Texts => self.numbers(&batch.texts),
            Feed::Wanted => self.numbers(&batch.wanted),
            Feed::Places(window) => self.numbers(&batch.places[pool(window)]),
            Feed::Pages(window) => self.table(&batch.pages[pool(window)]),
            Feed::SourcePlaces => self.numbers(&batch.source_places),
            Feed::SourcePages => self.table(&batch.source_pages),
            Feed::Sources => self.numbers(&batch.sources),
            Feed::SourceEnds => self.numbers(&batch.source_ends),
        }
    }

    /// Adds so many pages to each of these.
    fn grow_by(&mut self, count: usize, feeds: impl Iterator<Item = Feed>) -> Result<()> {
        let added = self.grow.upload(&Tensor::zeros(DType::Bool, [count, 0])?)?;
        for feed in feeds {
            let inputs = vec![self.take(feed)?, added.clone()];
            self.caches.insert(feed, self.grow.step(inputs)?.remove(0));
        }
        Ok(())
    }

    fn slots_of(&self, pool: usize) -> Vec<usize> {
        (0..self.ports.slots.len()).filter(|&slot| self.ports.slots[slot].window == self.pools[pool].window).collect()
    }

    fn numbers(&self, numbers: &[i64]) -> Result<Resident<Arc<B>>> {
        self.step.program.upload(&Tensor::new([numbers.len()], numbers.to_vec())?)
    }

    fn table(&self, texts: &[Vec<i64>]) -> Result<Resident<Arc<B>>> {
        let width = texts.iter().map(Vec::len).max().unwrap_or(0);
        let padded = texts.iter().flat_map(|pages| pages.iter().copied().chain(std::iter::repeat(0)).take(width));
        self.step.program.upload(&Tensor::new([texts.len(), width], padded.collect())?)
    }
}

/// Appends as many pages or cells of zeros, each of this rank, as an empty tensor has rows.
fn growing(dtype: DType, rank: usize) -> Result<Diagram> {
    let g = Builder::new();
    let shape = |count| Vec::from_iter([count, "a", "b", "c"][..=rank].iter().map(|name| Dim::symbol(name)));
    let cache = g.input("cache", Type::new(dtype, shape("count")));
    g.input("added", "bool[added, 0]");
    g.finish([("grown", cache.concat(g.full(dtype, shape("added"), 0), 0))])
}

/// Writes one page's tokens to other slots.
fn copying(dtype: DType) -> Result<Diagram> {
    let g = Builder::new();
    let keys = g.input("keys", Type::new(dtype, ("pages", "heads", "key", PAGE)));
    let values = g.input("values", Type::new(dtype, ("pages", "heads", PAGE, "value")));
    let from = g.input("from", "i64[1]");
    let to = g.input("to", Type::new(DType::I64, [PAGE]));
    let rows =
        [keys.gather(from, 0).squeeze(0).transpose([2, 0, 1]), values.gather(from, 0).squeeze(0).swap_axes(0, 1)];
    g.finish(["new_keys", "new_values"].into_iter().zip(g.op(
        "write_pages",
        json!({}),
        &[keys, values, rows[0], rows[1], to],
    )))
}

impl<B: Backend> Step for OnBackend<B> {
    fn pools(&self) -> &[Pool] {
        &self.pools
    }

    fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    fn cell_bytes(&self) -> usize {
        self.ports.cells.iter().map(|shape| shape.iter().product::<usize>().max(1) * size_of::<f32>()).sum()
    }

    fn threshold(&self) -> Option<usize> {
        self.ports.threshold
    }

    fn source_page_bytes(&self) -> usize {
        self.ports.source_slots.iter().map(|slot| slot.page_bytes(self.dtype)).sum()
    }

    fn run(&mut self, batch: Batch) -> Result<Tensor> {
        let logits = self.run_part(&self.step.clone(), self.numbers(&batch.tokens)?, &batch)?.remove(0);
        self.step.program.download(logits)
    }

    fn encode(&mut self, source: &Tensor, source_places: Vec<i64>) -> Result<()> {
        let encoder = self.encoder.clone().ok_or_else(|| error!(Model, "the model has no encoder"))?;
        let batch = Batch { source_places, ..Batch::default() };
        self.run_part(&encoder, encoder.program.upload(source)?, &batch).map(drop)
    }

    fn add_pages(&mut self, pool: usize, count: usize) -> Result<()> {
        self.grow_by(count, self.slots_of(pool).into_iter().flat_map(|slot| [Feed::Keys(slot), Feed::Values(slot)]))
    }

    fn add_source_pages(&mut self, count: usize) -> Result<()> {
        let slots = 0..self.ports.source_slots.len();
        self.grow_by(count, slots.flat_map(|slot| [Feed::SourceKeys(slot), Feed::SourceValues(slot)]))
    }

    fn add_cells(&mut self, count: usize) -> Result<()> {
        let added = self.grow.upload(&Tensor::zeros(DType::Bool, [count, 0])?)?;
        for layer in 0..self.ports.cells.len() {
            let inputs = vec![self.take(Feed::Cells(layer))?, added.clone()];
            let grown = self.grow_cells[&self.ports.cells[layer].len()].step(inputs)?.remove(0);
            self.caches.insert(Feed::Cells(layer), grown);
        }
        Ok(())
    }

    fn copy_page(&mut self, pool: usize, from: usize, to: usize) -> Result<()> {
        let places = Vec::from_iter((to * PAGE..(to + 1) * PAGE).map(|place| place as i64));
        let from = self.numbers(&[from as i64])?;
        let to = self.numbers(&places)?;
        for slot in self.slots_of(pool) {
            let feeds = [Feed::Keys(slot), Feed::Values(slot)];
            let inputs = vec![self.take(feeds[0])?, self.take(feeds[1])?, from.clone(), to.clone()];
            self.caches.extend(feeds.into_iter().zip(self.copy.step(inputs)?));
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.caches.clear();
    }
}
