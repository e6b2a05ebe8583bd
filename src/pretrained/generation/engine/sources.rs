//! Which pages hold the keys and values of which sources.
//!
//! A source is encoded once. Its beams share its pages, and so do later texts, for as long as someone keeps the source.

use std::sync::{Arc, Weak};

use crate::Tensor;
use crate::error::{Result, ensure};
use crate::pretrained::state::PAGE;

/// What an encoder reads.
pub(crate) struct Source {
    pub(super) input: Tensor,
    /// Of what the encoder makes of it.
    pub(super) length: usize,
    /// None for a sound.
    pub tokens: Vec<u32>,
}

impl Source {
    pub fn of_text(tokens: Vec<u32>) -> Arc<Source> {
        let input = Tensor::vector(tokens.iter().map(|&token| i64::from(token)).collect());
        Arc::new(Source { input, length: tokens.len(), tokens })
    }

    /// Samples that the encoder makes so many positions of.
    pub fn of_sound(samples: Vec<f32>, length: usize) -> Arc<Source> {
        Arc::new(Source { input: Tensor::vector(samples), length, tokens: Vec::new() })
    }

    pub(super) fn pages(&self) -> usize {
        self.length.div_ceil(PAGE)
    }
}

/// A source's place in the cache. Each text that attends to it has a share in this.
pub(super) struct Encoded {
    source: Weak<Source>,
    pub pages: Vec<i64>,
    pub length: usize,
}

pub(super) struct Sources {
    /// Oldest first.
    encoded: Vec<Arc<Encoded>>,
    free: Vec<i64>,
    /// How many pages have been given out, and the most that may be.
    pub size: usize,
    pub most: usize,
}

impl Sources {
    pub fn new(most: usize) -> Sources {
        Sources { encoded: Vec::new(), free: Vec::new(), size: 0, most }
    }

    pub fn find(&self, source: &Arc<Source>) -> Option<Arc<Encoded>> {
        self.encoded.iter().find(|encoded| encoded.source.as_ptr() == Arc::as_ptr(source)).cloned()
    }

    /// Pages for a source, which the caller has to fill.
    pub fn add(&mut self, source: &Arc<Source>) -> Result<Arc<Encoded>> {
        let needed = source.pages();
        self.forget(|encoded| encoded.source.strong_count() == 0);
        if self.free.len() + self.most - self.size < needed {
            self.forget(|_| true);
        }
        let new = needed.saturating_sub(self.free.len());
        ensure!(self.size + new <= self.most, Limit, "the cache has no room for another source");
        self.free.extend((self.size..self.size + new).map(|page| page as i64));
        self.size += new;
        // In order, since every step reads them from first to last.
        self.free.sort_unstable();
        let pages = self.free.drain(..needed).collect();
        let encoded = Arc::new(Encoded { source: Arc::downgrade(source), pages, length: source.length });
        self.encoded.push(encoded.clone());
        Ok(encoded)
    }

    /// Frees those of these that no text attends to.
    fn forget(&mut self, which: impl Fn(&Encoded) -> bool) {
        for unused in self.encoded.extract_if(.., |encoded| Arc::strong_count(encoded) == 1 && which(encoded)) {
            self.free.extend(&unused.pages);
        }
    }
}
