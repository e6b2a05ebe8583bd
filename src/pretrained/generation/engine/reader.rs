//! One model with its cache, which reads the next tokens of many texts in one step.

use std::sync::Arc;

use super::budget::Share;
use super::cells::{Cells, Trail};
use super::sources::{Encoded, Source, Sources};
use super::step::{Batch, Pool, Step};
use super::tree::{Copies, Hold, Tree};
use crate::pretrained::state::PAGE;
use crate::{Result, Tensor};

/// The cache's tensors grow by this many pages at a time.
const GROWTH: usize = 8;
/// Marks the tokens of a text that is longer than the model's threshold, so that it shares nothing with a shorter one.
const LONG: u32 = 1 << 31;

/// One text's place in the cache.
pub(super) struct Sequence {
    hold: Hold,
    trail: Trail,
    is_long: bool,
    /// Those that count, as the cache knows them.
    tokens: Vec<u32>,
    source: Option<Arc<Encoded>>,
}

impl Sequence {
    /// How many positions have been read.
    pub fn read(&self) -> usize {
        self.hold.read
    }
}

fn marked(tokens: &[u32], is_long: bool) -> impl Iterator<Item = u32> {
    tokens.iter().map(move |&token| if is_long { token | LONG } else { token })
}

/// Where a position of a text with these pages lies.
fn slot(pages: &[i64], position: usize) -> i64 {
    pages[position / PAGE] * PAGE as i64 + (position % PAGE) as i64
}

pub(super) struct Reader {
    step: Box<dyn Step>,
    tree: Tree,
    /// If the model has recurrent layers.
    cells: Option<Cells>,
    sources: Sources,
    /// The model's own.
    pub context: usize,
    /// The pages that the tensors have, in each pool.
    allocated: Vec<usize>,
    allocated_cells: usize,
    batch: Batch,
}

impl Reader {
    pub fn new(step: Box<dyn Step>, context: usize, shares: &[Share], cells: Cells, source_pages: usize) -> Reader {
        let tree = Tree::new(step.pools().iter().map(|pool| pool.window).zip(shares.iter().copied()));
        let allocated = vec![0; step.pools().len()];
        let cells = (step.cell_bytes() > 0).then_some(cells);
        let sources = Sources::new(source_pages);
        Reader { allocated, allocated_cells: 0, step, tree, cells, sources, context, batch: Batch::default() }
    }

    pub fn pools(&self) -> &[Pool] {
        self.step.pools()
    }

    pub fn vocabulary(&self) -> usize {
        self.step.vocabulary()
    }

    /// The most pages that a pool may have.
    pub fn most_pages(&self, pool: usize) -> usize {
        self.tree.extent(pool).1
    }

    pub fn most_source_pages(&self) -> usize {
        self.sources.most
    }

    pub fn bytes(&self) -> usize {
        let pages = self.pools().iter().zip(&self.allocated).map(|(pool, pages)| pool.page_bytes * pages);
        let sources = self.sources.size * self.step.source_page_bytes();
        pages.sum::<usize>() + self.allocated_cells * self.step.cell_bytes() + sources
    }

    /// Whether a text of this length is read otherwise than a short one.
    fn is_long(&self, length: usize) -> bool {
        self.step.threshold().is_some_and(|threshold| length > threshold)
    }

    /// Whether what a sequence has read still holds, once its text has this length.
    pub fn holds_for(&self, sequence: &Sequence, length: usize) -> bool {
        sequence.is_long == self.is_long(length)
    }

    /// A sequence that has read what is cached of these tokens. The last is always read anew, for its logits.
    pub fn attach(&mut self, tokens: &[u32], source: Option<&Arc<Source>>) -> Result<Sequence> {
        let is_long = self.is_long(tokens.len());
        // The keys and values of a text that has a source depend on that too, so it shares only with its own forks.
        let shared = if source.is_some() { 0 } else { tokens.len() - 1 };
        let source = source.map(|source| self.encode(source)).transpose()?;
        let mut tokens = Vec::from_iter(marked(&tokens[..shared], is_long));
        let (trail, most) = match &mut self.cells {
            Some(cells) => cells.attach(&tokens, |start| self.tree.known(start)),
            None => (Trail::default(), tokens.len()),
        };
        let (hold, copies) = self.tree.attach(&tokens[..most])?;
        self.copy(copies)?;
        tokens.truncate(hold.read);
        Ok(Sequence { hold, trail, is_long, tokens, source })
    }

    /// A sequence that has read what this one has kept. It shares all of its pages but an unfinished last one.
    pub fn fork(&mut self, sequence: &Sequence) -> Result<Sequence> {
        let Sequence { hold, trail, is_long, tokens, source } = sequence;
        let (hold, copies) = self.tree.fork(hold, tokens)?;
        self.copy(copies)?;
        let trail = self.cells.as_mut().map(|cells| cells.fork(trail)).unwrap_or_default();
        Ok(Sequence { hold, trail, is_long: *is_long, tokens: tokens.clone(), source: source.clone() })
    }

    fn copy(&mut self, copies: Copies) -> Result<()> {
        self.allocate()?;
        copies.into_iter().enumerate().try_for_each(|(pool, (from, to))| self.step.copy_page(pool, from, to))
    }

    fn encode(&mut self, source: &Arc<Source>) -> Result<Arc<Encoded>> {
        if let Some(encoded) = self.sources.find(source) {
            return Ok(encoded);
        }
        let allocated = self.sources.size;
        let encoded = self.sources.add(source)?;
        if self.sources.size > allocated {
            self.step.add_source_pages(self.sources.size - allocated)?;
        }
        self.step.encode(&source.input, (0..source.length).map(|at| slot(&encoded.pages, at)).collect())?;
        Ok(encoded)
    }

    /// Says that these are the tokens at the positions that count, and forgets any that were read after them.
    pub fn keep(&mut self, sequence: &mut Sequence, tokens: &[u32]) {
        sequence.tokens.extend(marked(&tokens[sequence.tokens.len()..], sequence.is_long));
        self.tree.keep(&mut sequence.hold, &sequence.tokens);
        if let Some(cells) = &mut self.cells {
            cells.keep(&mut sequence.trail, &sequence.tokens);
        }
    }

    /// Gives up a sequence that no later text will start as.
    pub fn discard(&mut self, sequence: Sequence) {
        self.tree.discard(sequence.hold);
        if let Some(cells) = &mut self.cells {
            cells.release(sequence.trail, &[]);
        }
    }

    pub fn release(&mut self, sequence: Sequence) {
        if sequence.source.is_some() {
            return self.discard(sequence);
        }
        self.tree.release(sequence.hold);
        if let Some(cells) = &mut self.cells {
            cells.release(sequence.trail, &sequence.tokens);
        }
    }

    /// Adds a sequence's next tokens to the coming step, and asks for the logits after the last `wanted` of them.
    pub fn add(&mut self, sequence: &mut Sequence, tokens: &[u32], wanted: usize) -> Result<()> {
        let positions = sequence.read()..sequence.read() + tokens.len();
        self.tree.reserve(&mut sequence.hold, positions.end)?;
        sequence.hold.read = positions.end;

        let batch = &mut self.batch;
        let pools = self.allocated.len();
        batch.places.resize(pools, Vec::new());
        batch.pages.resize(pools, Vec::new());
        batch.texts.extend(std::iter::repeat_n(batch.pages[0].len() as i64, tokens.len()));
        batch.tokens.extend(tokens.iter().map(|&token| i64::from(token)));
        batch.positions.extend(positions.clone().map(|position| position as i64));
        batch.wanted.extend((batch.tokens.len() - wanted..batch.tokens.len()).map(|row| row as i64));
        batch.is_long.resize(batch.tokens.len(), sequence.is_long.into());
        if let Some(source) = &sequence.source {
            // With one row for all its beams, a source is read from memory once for them all.
            if batch.source_pages.last() != Some(&source.pages) {
                batch.source_pages.push(source.pages.clone());
            }
            batch.sources.resize(batch.tokens.len(), batch.source_pages.len() as i64 - 1);
            batch.source_ends.resize(batch.tokens.len(), source.length as i64 - 1);
        }
        if let Some(cells) = &mut self.cells {
            for [read, write] in cells.advance(&mut sequence.trail, positions.clone(), wanted)? {
                batch.reads.push(read as i64);
                batch.writes.push(write as i64);
            }
        }
        for pool in 0..pools {
            let pages = self.tree.pages(&sequence.hold, pool);
            batch.places[pool].extend(positions.clone().map(|at| slot(&pages, at)));
            batch.pages[pool].push(pages);
        }
        Ok(())
    }

    /// Reads all that has been added. Gives the wanted logits in the order in which they were asked for.
    pub fn run(&mut self) -> Result<Tensor> {
        self.allocate()?;
        self.step.run(std::mem::take(&mut self.batch))
    }

    fn allocate(&mut self) -> Result<()> {
        for (pool, allocated) in self.allocated.iter_mut().enumerate() {
            let (needed, most) = self.tree.extent(pool);
            if needed > *allocated {
                let grown = needed.next_multiple_of(GROWTH).min(most);
                self.step.add_pages(pool, grown - *allocated)?;
                *allocated = grown;
            }
        }
        if let Some(needed) = self.cells.as_ref().map(Cells::extent).filter(|&needed| needed > self.allocated_cells) {
            self.step.add_cells(needed - self.allocated_cells)?;
            self.allocated_cells = needed;
        }
        Ok(())
    }

    /// After an error. No earlier sequence may be used again.
    pub fn clear(&mut self) {
        self.step.clear();
        self.tree.clear();
        self.cells.iter_mut().for_each(Cells::clear);
        self.sources = Sources::new(self.sources.most);
        self.allocated.fill(0);
        self.allocated_cells = 0;
        self.batch = Batch::default();
    }
}
