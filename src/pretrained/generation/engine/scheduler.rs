//! Which texts have a place in the cache, and which of their tokens the next step reads.
//!
//! Texts keep the order in which they came. When the cache cannot hold them all, the latest give up their places and
//! later read their tokens again, which changes none of their bits.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Activity;
use super::budget::CHUNK;
use super::guess;
use super::job::{Companion, Job, MOST_GUESSES};
use super::reader::Reader;
use crate::error::{Result, error};

/// The tokens of prompts in a step that others are waiting on for their next token.
const SHARED_CHUNK: usize = 128;
/// With more rows than this a step is bound by arithmetic, and guesses are no longer nearly free.
const CHEAP_ROWS: usize = 16;
/// Positions that a text must have room to grow by before it is let in, so that it is not put out again at once.
const HEADROOM: usize = 64;

pub(super) struct Scheduler {
    pub reader: Reader,
    pub draft: Option<Reader>,
    pub jobs: Vec<Job>,
    pub context: usize,
    pub max_batch: usize,
    pub looks_up: bool,
    pub guidance: Option<f32>,
}

/// What one job has in a step.
struct Turn {
    job: usize,
    /// How many of its tokens it will have read, guesses aside.
    read: usize,
    rows: usize,
}

impl Scheduler {
    /// Advances every text that has a place. A failure ends those, and no others.
    pub fn step(&mut self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.try_step()));
        if let Err(cause) =
            outcome.unwrap_or_else(|_| Err(error!(Backend, "the backend panicked in a step of the model")))
        {
            let failed = self.jobs.iter().rposition(Job::is_running).map_or(1, |last| last + 1);
            for job in self.jobs.drain(..failed.min(self.jobs.len())) {
                job.mailbox.open().outcome.get_or_insert(Err(cause.clone()));
            }
            self.reader.clear();
            self.draft.iter_mut().for_each(Reader::clear);
        }
        self.sweep();
    }

    /// Drops the texts that have ended or been cancelled.
    pub fn sweep(&mut self) {
        for index in (0..self.jobs.len()).rev() {
            if self.jobs[index].is_over() {
                self.put_out(index);
                self.jobs.remove(index);
            }
        }
    }

    pub fn activity(&self) -> Activity {
        let running = self.jobs.iter().filter(|job| job.sequence.is_some()).count();
        let cache_bytes = self.reader.bytes() + self.draft.as_ref().map_or(0, Reader::bytes);
        Activity { running, waiting: self.jobs.len() - running, cache_bytes }
    }

    fn try_step(&mut self) -> Result<()> {
        self.sweep();
        let admitted = self.admitted();
        for index in 0..self.jobs.len() {
            if index >= admitted || self.has_crossed_threshold(&self.jobs[index]) {
                self.put_out(index);
            }
        }
        self.guess(admitted)?;
        let turns = self.add_tokens(admitted)?;
        if turns.is_empty() {
            return Ok(());
        }
        let logits = self.reader.run()?;
        let mut rows = logits.as_slice::<f32>()?.chunks(self.reader.vocabulary());
        for Turn { job, read, rows: count } in turns {
            let job = &mut self.jobs[job];
            let own = Vec::from_iter(rows.by_ref().take(count));
            let right = read + if own.is_empty() { 0 } else { job.write(&own, self.guidance) };
            if let Some(sequence) = &mut job.sequence {
                self.reader.keep(sequence, &job.tokens[..right]);
            }
            for Companion { tokens, sequence } in &mut job.companions {
                sequence.iter_mut().for_each(|own| self.reader.keep(own, &tokens[..own.read()]));
            }
            if let Some((draft, sequence)) = self.draft.as_mut().zip(job.drafted.as_mut()) {
                draft.keep(sequence, &job.tokens[..sequence.read().min(right)]);
            }
            job.branch(&mut self.reader)?;
        }
        Ok(())
    }

    /// How many of the first texts the cache has room for, if none shares a page. The first always fits.
    fn admitted(&self) -> usize {
        let mut source_pages = 0;
        let stocks = [&self.reader].into_iter().chain(&self.draft);
        let mut stocks = Vec::from_iter(stocks.flat_map(|reader| {
            reader.pools().iter().enumerate().map(|(index, pool)| (pool, reader.most_pages(index)))
        }));
        let fits = |job: &&Job| {
            let growth = if job.sequence.is_some() { MOST_GUESSES } else { HEADROOM };
            let length = self.context.min(job.tokens.len() + growth);
            source_pages += job.source.as_ref().map_or(0, |source| source.pages());
            let has_room = stocks.iter_mut().all(|(pool, left)| {
                left.checked_sub(job.copies() * pool.pages_for(length)).map(|rest| *left = rest).is_some()
            });
            has_room && source_pages <= self.reader.most_source_pages()
        };
        // Beams are held to a length at which they fit with no room to grow.
        self.jobs.iter().take(self.max_batch).take_while(fits).count().max(self.jobs.len().min(1))
    }

    /// Whether the text has grown so long that the model reads all of it in another way.
    fn has_crossed_threshold(&self, job: &Job) -> bool {
        let companions = job.companions.iter().map(|companion| (&companion.sequence, &companion.tokens));
        let mut all = [(&job.sequence, &job.tokens)].into_iter().chain(companions);
        all.any(|(sequence, tokens)| sequence.as_ref().is_some_and(|own| !self.reader.holds_for(own, tokens.len())))
    }

    fn put_out(&mut self, index: usize) {
        let job = &mut self.jobs[index];
        let companions = job.companions.iter_mut().filter_map(|companion| companion.sequence.take());
        for sequence in job.sequence.take().into_iter().chain(companions) {
            self.reader.release(sequence);
        }
        if let Some((draft, sequence)) = self.draft.as_mut().zip(job.drafted.take()) {
            draft.release(sequence);
        }
    }

    fn guess(&mut self, admitted: usize) -> Result<()> {
        let each = (CHEAP_ROWS / admitted.max(1)).saturating_sub(1);
        let mut unguessed = Vec::new();
        for job in self.jobs[..admitted].iter_mut().filter(|job| job.sequence.is_some() && job.unread() == 1) {
            let count = each.min(job.room_for_guesses());
            let holds = job.sequence.as_ref().is_some_and(|own| self.reader.holds_for(own, job.tokens.len() + count));
            let count = if holds { count } else { 0 };
            if self.looks_up && count > 0 {
                job.guesses = match &job.source {
                    Some(source) => guess::from_text(&[&source.tokens[..], &job.tokens].concat(), count),
                    None => guess::from_text(&job.tokens, count),
                };
                // A source may be in another vocabulary.
                job.guesses.retain(|&token| (token as usize) < self.reader.vocabulary());
            }
            if job.guesses.is_empty() && count > 0 {
                unguessed.push((job, count));
            }
        }
        self.draft.as_mut().map_or(Ok(()), |draft| guess::from_draft(draft, unguessed, self.reader.vocabulary()))
    }

    /// A token of each text that is being written, and as much of the earliest prompts as a step should take.
    fn add_tokens(&mut self, admitted: usize) -> Result<Vec<Turn>> {
        // Texts take their turns in order. Prompts share a budget of tokens, and only one that is read to its end
        // asks for logits: a row for its last token, one for each guess, and one for each companion.
        let is_writing = |job: &Job| job.sequence.is_some() && job.unread() == 1;
        let mut budget = if self.jobs[..admitted].iter().any(is_writing) { SHARED_CHUNK } else { CHUNK };
        let mut turns = Vec::new();
        for (index, job) in self.jobs[..admitted].iter_mut().enumerate() {
            if budget == 0 && !is_writing(job) {
                continue;
            }
            // Only now, so that it finds what the prompts before it have read.
            let mut encoded = 0;
            if job.sequence.is_none() {
                job.start(&mut self.reader)?;
                encoded = job.source.as_ref().map_or(0, |source| source.length);
            }
            let unread = job.unread();
            // Chunks of even length, since a short last one would read all the weights for a few tokens.
            let mut count = unread.div_ceil(unread.div_ceil(budget.max(1)));
            budget = if count < unread { 0 } else { budget.saturating_sub(count - 1 + encoded) };
            let mut rows = if count == unread { 1 + job.guesses.len() } else { 0 };
            if rows > 0 && catch_up(&mut self.reader, job)? {
                count = 0;
                rows = 0;
            }
            let Some(sequence) = &mut job.sequence else { continue };
            let read = sequence.read() + count;
            self.reader.add(sequence, &[&job.tokens[sequence.read()..read], &job.guesses].concat(), rows)?;
            for Companion { tokens, sequence } in &mut job.companions {
                if let Some(own) = sequence.as_mut().filter(|_| rows > 0) {
                    self.reader.add(own, &tokens[own.read()..], 1)?;
                    rows += 1;
                }
            }
            turns.push(Turn { job: index, read, rows });
        }
        Ok(turns)
    }
}

/// A job and its companions have to reach their ends in one step. Adds a chunk of each that is too far behind for
/// that, and says whether there was any.
fn catch_up(reader: &mut Reader, job: &mut Job) -> Result<bool> {
    let mut is_behind = false;
    for Companion { tokens, sequence } in &mut job.companions {
        let sequence = match sequence {
            Some(sequence) => sequence,
            empty => empty.insert(reader.attach(tokens, job.source.as_ref())?),
        };
        if tokens.len() - sequence.read() > CHUNK {
            reader.add(sequence, &tokens[sequence.read()..][..CHUNK], 0)?;
            is_behind = true;
        }
    }
    Ok(is_behind)
}
