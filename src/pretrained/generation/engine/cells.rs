//! Which cells hold the recurrent state of which texts.
//!
//! Such a state cannot be wound back. So a text holds on to the state after each token that may turn out to be its
//! last, and a later text can start only where a state was saved: where an earlier one ended, a little before the end
//! of a prompt, and where two prompts were seen to part.

use std::ops::Range;

use crate::error::{Result, bail};

/// The cell that is never written, and so is the state of the empty text.
const EMPTY: usize = 0;
/// The most that a text holds at once, guesses aside: the state that it had, the one that it gets, and two to save.
pub(super) const CELLS_PER_TEXT: usize = 4;
/// The next turn of a chat may lay out this many of a prompt's last tokens in another way.
const UNSETTLED: usize = 8;
/// A state is not saved to spare fewer tokens than this.
const LEAST_GAIN: usize = 16;

pub(super) struct Cells {
    /// For each cell that has been given out, the texts and saved states that need it.
    holders: Vec<usize>,
    most: usize,
    /// Texts with their states, the latest used last.
    saved: Vec<(Vec<u32>, usize)>,
    most_saved: usize,
}

/// One text's hold on the cells.
#[derive(Default)]
pub(super) struct Trail {
    /// The numbers of tokens after which it has a state, in order, each with its cell.
    states: Vec<(usize, usize)>,
    /// Those after which to save one.
    marks: Vec<usize>,
    kept: usize,
}

impl Cells {
    pub fn new(most: usize, most_saved: usize) -> Cells {
        Cells { holders: vec![1], most, saved: Vec::new(), most_saved }
    }

    /// Forgets everything. No earlier trail may be used again.
    pub fn clear(&mut self) {
        *self = Cells::new(self.most, self.most_saved);
    }

    /// How many have been given out.
    pub fn extent(&self) -> usize {
        self.holders.len()
    }

    /// Starts from the longest saved start of these tokens that the pages have too, and gives its length. `usable`
    /// says how much of some tokens they have.
    pub fn attach(&mut self, tokens: &[u32], usable: impl Fn(&[u32]) -> usize) -> (Trail, usize) {
        let starts = |&index: &usize| {
            let (own, _) = &self.saved[index];
            tokens.starts_with(own) && usable(own) == own.len()
        };
        let best = (0..self.saved.len()).filter(starts).max_by_key(|&index| self.saved[index].0.len());
        let (read, cell) = best.map_or((0, EMPTY), |index| (self.saved[index].0.len(), self.saved[index].1));
        if let Some(index) = best {
            self.saved[index..].rotate_left(1);
        }
        self.holders[cell] += 1;
        let settled = tokens.len().saturating_sub(UNSETTLED);
        let marks = [usable(tokens).min(settled), settled].into_iter().filter(|&mark| mark >= read + LEAST_GAIN);
        (Trail { states: vec![(read, cell)], marks: marks.collect(), kept: read }, read)
    }

    /// A second hold on the state that a text has kept. The first of them to write takes another cell.
    pub fn fork(&mut self, trail: &Trail) -> Trail {
        trail.states.iter().for_each(|&(_, cell)| self.holders[cell] += 1);
        Trail { states: trail.states.clone(), marks: Vec::new(), kept: trail.kept }
    }

    /// The cell that each of the text's next tokens reads, and the one that it writes. It may end after any of the
    /// last `wanted`.
    pub fn advance(&mut self, trail: &mut Trail, positions: Range<usize>, wanted: usize) -> Result<Vec<[usize; 2]>> {
        // A token writes over the state that it reads, unless that one is still needed, or another text holds it too.
        let step = |position: usize| {
            let read = trail.states.last().map_or(EMPTY, |&(_, cell)| cell);
            let may_end_here = position == positions.start || position + wanted > positions.end;
            let is_needed = position > trail.kept && (may_end_here || trail.marks.contains(&position));
            if !is_needed {
                trail.states.pop();
            }
            let write = if is_needed || self.holders[read] > 1 { self.take()? } else { read };
            self.holders[read] -= usize::from(!is_needed && write != read);
            trail.states.push((position + 1, write));
            Ok([read, write])
        };
        positions.clone().map(step).collect()
    }

    /// Says that the text is these tokens, and forgets any states after them.
    pub fn keep(&mut self, trail: &mut Trail, tokens: &[u32]) {
        for (length, cell) in std::mem::take(&mut trail.states) {
            if length <= tokens.len() && length > trail.kept && trail.marks.contains(&length) {
                self.save(&tokens[..length], cell);
            }
            if length == tokens.len() { trail.states.push((length, cell)) } else { self.holders[cell] -= 1 }
        }
        trail.kept = tokens.len();
    }

    /// `tokens` are those that were last kept.
    pub fn release(&mut self, trail: Trail, tokens: &[u32]) {
        for (length, cell) in trail.states {
            if length == tokens.len() && length >= LEAST_GAIN {
                self.save(tokens, cell);
            }
            self.holders[cell] -= 1;
        }
    }

    fn save(&mut self, tokens: &[u32], cell: usize) {
        if self.saved.iter().all(|(own, _)| own != tokens) {
            self.holders[cell] += 1;
            self.saved.push((tokens.to_vec(), cell));
        }
        if self.saved.len() > self.most_saved {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let (_, cell) = self.saved.remove(0);
        self.holders[cell] -= 1;
    }

    fn take(&mut self) -> Result<usize> {
        loop {
            match self.holders.iter().position(|&holders| holders == 0) {
                Some(free) => {
                    self.holders[free] = 1;
                    return Ok(free);
                }
                None if self.holders.len() < self.most => self.holders.push(0),
                None if self.saved.is_empty() => bail!(Limit, "the cache has no room for another recurrent state"),
                None => self.forget_oldest(),
            }
        }
    }
}
