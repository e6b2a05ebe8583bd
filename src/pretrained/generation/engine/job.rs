//! One text in the engine: what it has read, what it writes, and where that goes.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::reader::{Reader, Sequence};
use super::sources::Source;
use crate::error::{Result, error};
use crate::pretrained::generation::sampler::{Branch, guide};
use crate::pretrained::generation::writer::Writer;
use crate::pretrained::generation::{Finish, Piece};

/// The most guesses for one text in one step.
pub(super) const MOST_GUESSES: usize = 11;

/// What passes between a job and whoever waits for it.
#[derive(Default)]
pub(crate) struct Mail {
    pub pieces: VecDeque<Piece>,
    /// Follows the last piece.
    pub outcome: Option<Result<Finish>>,
    pub is_cancelled: bool,
    pub cost: Cost,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub cached_tokens: usize,
    pub guessed_tokens: usize,
    pub prefill: Duration,
    /// After the prompt: the tokens that have been chosen since the first, and the time that they took.
    pub decoded_tokens: usize,
    pub decode: Duration,
}

#[derive(Default)]
pub(crate) struct Mailbox(Mutex<Mail>);

impl Mailbox {
    pub fn open(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Another text whose logits a job needs in each step: one of its other beams or, for guidance, its own text from the
/// prompt's last token on.
pub(super) struct Companion {
    pub tokens: Vec<u32>,
    pub sequence: Option<Sequence>,
}

pub(crate) struct Job {
    /// The prompt's, then those that have been chosen.
    pub(super) tokens: Vec<u32>,
    pub(super) prompt_length: usize,
    writer: Writer,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) source: Option<Arc<Source>>,
    /// Its holds on the cache, while it has a place there, and on the draft model's.
    pub(super) sequence: Option<Sequence>,
    pub(super) drafted: Option<Sequence>,
    pub(super) companions: Vec<Companion>,
    /// The beams of the next step, from when they are chosen until they have their places.
    branches: Vec<Branch>,
    /// What the coming step reads after the last token.
    pub(super) guesses: Vec<u32>,
    /// How many guesses its record has earned.
    trust: usize,
    started: Option<Instant>,
    prompt_read: Option<Instant>,
    cost: Cost,
}

impl Job {
    pub fn new(prompt: Vec<u32>, source: Option<Arc<Source>>, writer: Writer, mailbox: Arc<Mailbox>) -> Job {
        Job {
            prompt_length: prompt.len(),
            tokens: prompt,
            writer,
            mailbox,
            sequence: None,
            source,
            drafted: None,
            companions: Vec::new(),
            branches: Vec::new(),
            guesses: Vec::new(),
            trust: 3,
            started: None,
            prompt_read: None,
            cost: Cost::default(),
        }
    }

    pub(super) fn is_over(&self) -> bool {
        let mail = self.mailbox.open();
        mail.is_cancelled || mail.outcome.is_some()
    }

    /// Whether it has a place in the cache, or is between one and the next.
    pub(super) fn is_running(&self) -> bool {
        self.sequence.is_some() || !self.branches.is_empty()
    }

    pub(super) fn unread(&self) -> usize {
        self.tokens.len() - self.sequence.as_ref().map_or(0, |sequence| sequence.read())
    }

    pub(super) fn add_unprompted(&mut self) {
        self.companions.push(Companion { tokens: self.tokens[self.prompt_length - 1..].to_vec(), sequence: None });
    }

    /// The most texts that it has in the cache at once.
    pub(super) fn copies(&self) -> usize {
        self.writer.beams().max(1 + self.companions.len())
    }

    /// Takes a place in the cache, which has its source encoded.
    pub(super) fn start(&mut self, reader: &mut Reader) -> Result<()> {
        let now = Instant::now();
        let sequence = reader.attach(&self.tokens, self.source.as_ref())?;
        if self.started.is_none() {
            self.started = Some(now);
            self.cost.cached_tokens = sequence.read();
        }
        self.sequence = Some(sequence);
        Ok(())
    }

    /// How many guesses could be of use.
    pub(super) fn room_for_guesses(&self) -> usize {
        if self.copies() > 1 { 0 } else { self.trust.min(self.writer.room().saturating_sub(1)) }
    }

    /// Takes a row of logits for the text, and one for each guess or companion. Gives how many guesses were right.
    pub(super) fn write(&mut self, rows: &[&[f32]], guidance: Option<f32>) -> usize {
        let is_first = self.prompt_read.is_none();
        let prompt_read = *self.prompt_read.get_or_insert_with(Instant::now);
        let mut pieces = Vec::new();
        let mut right = 0;
        // A caller's own step may panic, on the thread of another caller.
        let outcome = catch_unwind(AssertUnwindSafe(|| match guidance {
            Some(scale) => self.choose(&[&guide(rows[0], rows[1], scale)], &mut pieces, &mut right),
            None if self.writer.beams() > 1 => self.writer.search(rows, &mut pieces, &mut self.branches),
            None => self.choose(rows, &mut pieces, &mut right),
        }));
        let outcome = outcome.unwrap_or_else(|_| Err(error!(Value, "a step on the logits panicked")));
        if !self.guesses.is_empty() {
            self.trust = if right == self.guesses.len() {
                MOST_GUESSES.min(self.trust + 2)
            } else {
                (right + self.trust).div_ceil(2).max(1)
            };
        }
        self.guesses.clear();
        self.cost.guessed_tokens += right;
        self.cost.decoded_tokens += usize::from(!is_first) + right;
        self.cost.prefill = self.started.map_or(Duration::ZERO, |started| prompt_read - started);
        self.cost.decode = prompt_read.elapsed();

        let mut mail = self.mailbox.open();
        mail.pieces.extend(pieces);
        mail.cost = self.cost;
        mail.outcome = outcome.transpose();
        right
    }

    /// Chooses a token from each row, for as long as the guess that the next row follows was right.
    fn choose(&mut self, rows: &[&[f32]], pieces: &mut Vec<Piece>, right: &mut usize) -> Result<Option<Finish>> {
        for &row in rows {
            let finish = self.writer.write(row, pieces)?;
            let token = self.writer.chosen().get(self.tokens.len() - self.prompt_length).copied();
            self.tokens.extend(token);
            self.companions.iter_mut().for_each(|companion| companion.tokens.extend(token));
            let was_guessed = token.is_some() && self.guesses.get(*right) == token.as_ref();
            *right += usize::from(was_guessed);
            if finish.is_some() || !was_guessed {
                return Ok(finish);
            }
        }
        Ok(None)
    }

    /// Replaces its beams by those that were chosen. A beam's last branch takes over its place, and any others fork it.
    pub(super) fn branch(&mut self, reader: &mut Reader) -> Result<()> {
        let branches = &self.branches;
        if branches.is_empty() {
            return Ok(());
        }
        let last_branch = |beam: usize| branches.iter().rposition(|branch| branch.beam == beam);
        let mut beams = vec![Companion { tokens: std::mem::take(&mut self.tokens), sequence: self.sequence.take() }];
        beams.append(&mut self.companions);
        for (index, beam) in beams.iter_mut().enumerate() {
            if let Some(dead) = beam.sequence.take_if(|_| last_branch(index).is_none()) {
                reader.discard(dead);
            }
        }
        for (index, branch) in branches.iter().enumerate() {
            let beam = &mut beams[branch.beam];
            let sequence = match last_branch(branch.beam) == Some(index) {
                true => beam.sequence.take(),
                false => beam.sequence.as_ref().map(|own| reader.fork(own)).transpose()?,
            };
            self.companions.push(Companion { tokens: [&beam.tokens[..], &[branch.token]].concat(), sequence });
        }
        Companion { tokens: self.tokens, sequence: self.sequence } = self.companions.remove(0);
        self.branches.clear();
        Ok(())
    }
}
