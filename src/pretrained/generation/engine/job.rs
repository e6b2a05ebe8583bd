//! One text in the engine: what it has read, what it writes, and where that goes.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::guess::MOST_GUESSES;
use super::reader::Sequence;
use crate::error::{Result, error};
use crate::pretrained::generation::sampler::guide;
use crate::pretrained::generation::writer::Writer;
use crate::pretrained::generation::{Finish, Piece};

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

pub(crate) struct Job {
    /// The prompt's, then those that have been chosen.
    pub(super) tokens: Vec<u32>,
    pub(super) prompt_length: usize,
    writer: Writer,
    pub(super) mailbox: Arc<Mailbox>,
    /// Its holds on the cache, while it has a place there: for the text; for the text from the prompt's last token on,
    /// which guidance compares it with; and on the draft model's cache.
    pub(super) sequence: Option<Sequence>,
    pub(super) unprompted: Option<Sequence>,
    pub(super) drafted: Option<Sequence>,
    /// What the coming step reads after the last token.
    pub(super) guesses: Vec<u32>,
    /// How many guesses its record has earned.
    trust: usize,
    started: Option<Instant>,
    prompt_read: Option<Instant>,
    cost: Cost,
}

impl Job {
    pub fn new(prompt: Vec<u32>, writer: Writer, mailbox: Arc<Mailbox>) -> Job {
        Job {
            prompt_length: prompt.len(),
            tokens: prompt,
            writer,
            mailbox,
            sequence: None,
            unprompted: None,
            drafted: None,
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

    pub(super) fn unread(&self) -> usize {
        self.tokens.len() - self.sequence.as_ref().map_or(0, |sequence| sequence.read())
    }

    pub(super) fn start(&mut self, sequence: Sequence) {
        if self.started.is_none() {
            self.started = Some(Instant::now());
            self.cost.cached_tokens = sequence.read();
        }
        self.sequence = Some(sequence);
    }

    /// How many guesses could be of use.
    pub(super) fn room_for_guesses(&self) -> usize {
        self.trust.min(self.writer.room().saturating_sub(1))
    }

    /// Chooses a token from each row of logits, for as long as the guess that the next row follows was right. Gives
    /// how many were. With guidance, the two rows are those of the text with and without its prompt.
    pub(super) fn write(&mut self, rows: &[&[f32]], guidance: Option<f32>) -> usize {
        let is_first = self.prompt_read.is_none();
        let prompt_read = *self.prompt_read.get_or_insert_with(Instant::now);
        let guided = guidance.map(|scale| guide(rows[0], rows[1], scale));
        let (mut right, mut pieces, mut outcome) = (0, Vec::new(), Ok(None));
        for &row in rows {
            // A caller's own step may panic, on the thread of another caller.
            let written =
                catch_unwind(AssertUnwindSafe(|| self.writer.write(guided.as_deref().unwrap_or(row), &mut pieces)));
            outcome = written.unwrap_or_else(|_| Err(error!(Value, "a step on the logits panicked")));
            let token = self.writer.chosen().get(self.tokens.len() - self.prompt_length).copied();
            self.tokens.extend(token);
            self.cost.decoded_tokens += usize::from(!is_first || right > 0);
            if token.is_none() || self.guesses.get(right) != token.as_ref() {
                break;
            }
            right += 1;
            if !matches!(outcome, Ok(None)) {
                break;
            }
        }
        if !self.guesses.is_empty() {
            self.trust = if right == self.guesses.len() {
                MOST_GUESSES.min(self.trust + 2)
            } else {
                (right + self.trust).div_ceil(2).max(1)
            };
        }
        self.guesses.clear();
        self.cost.guessed_tokens += right;
        self.cost.prefill = self.started.map_or(Duration::ZERO, |started| prompt_read - started);
        self.cost.decode = prompt_read.elapsed();

        let mut mail = self.mailbox.open();
        mail.pieces.extend(pieces);
        mail.cost = self.cost;
        mail.outcome = outcome.transpose();
        right
    }
}
