//! One model with its cache, which reads the next tokens of many texts in one step.

use super::budget::Share;
use super::step::{Batch, Pool, Step};
use super::tree::{Sequence, Tree};
use crate::pretrained::state::PAGE;
use crate::{Result, Tensor};

/// The cache's tensors grow by this many pages at a time.
const GROWTH: usize = 8;

pub(super) struct Reader {
    step: Box<dyn Step>,
    pub tree: Tree,
    /// The model's own.
    pub context: usize,
    /// The pages that the tensors have, in each pool.
    allocated: Vec<usize>,
    batch: Batch,
}

impl Reader {
    pub fn new(step: Box<dyn Step>, context: usize, shares: &[Share]) -> Reader {
        let tree = Tree::new(step.pools().iter().map(|pool| pool.window).zip(shares.iter().copied()));
        Reader { allocated: vec![0; step.pools().len()], step, tree, context, batch: Batch::default() }
    }

    pub fn pools(&self) -> &[Pool] {
        self.step.pools()
    }

    pub fn vocabulary(&self) -> usize {
        self.step.vocabulary()
    }

    pub fn bytes(&self) -> usize {
        self.pools().iter().zip(&self.allocated).map(|(pool, pages)| pool.page_bytes * pages).sum()
    }

    /// A sequence that has read what is cached of these tokens. The last is always read anew, for its logits.
    pub fn attach(&mut self, tokens: &[u32]) -> Result<Sequence> {
        let (sequence, copies) = self.tree.attach(&tokens[..tokens.len() - 1])?;
        self.allocate()?;
        for (pool, (from, to)) in copies.into_iter().enumerate() {
            self.step.copy_page(pool, from, to)?;
        }
        Ok(sequence)
    }

    /// Adds a sequence's next tokens to the coming step, and asks for the logits after the last `wanted` of them.
    pub fn add(&mut self, sequence: &mut Sequence, tokens: &[u32], wanted: usize) -> Result<()> {
        let positions = sequence.read..sequence.read + tokens.len();
        self.tree.reserve(sequence, positions.end)?;
        sequence.read = positions.end;

        let (batch, pools) = (&mut self.batch, self.allocated.len());
        batch.places.resize(pools, Vec::new());
        batch.pages.resize(pools, Vec::new());
        batch.texts.extend(std::iter::repeat_n(batch.pages[0].len() as i64, tokens.len()));
        batch.tokens.extend(tokens.iter().map(|&token| i64::from(token)));
        batch.positions.extend(positions.clone().map(|position| position as i64));
        batch.wanted.extend((batch.tokens.len() - wanted..batch.tokens.len()).map(|row| row as i64));
        for pool in 0..pools {
            let pages = self.tree.pages(sequence, pool);
            batch.places[pool].extend(positions.clone().map(|at| pages[at / PAGE] * PAGE as i64 + (at % PAGE) as i64));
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
        Ok(())
    }

    /// After an error. No earlier sequence may be used again.
    pub fn clear(&mut self) {
        self.step.clear();
        self.tree.clear();
        self.allocated.fill(0);
        self.batch = Batch::default();
    }
}
