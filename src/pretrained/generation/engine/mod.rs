//! The decoding engine: continuous batching over a paged cache.
//!
//! It has no thread. Whoever waits for a text takes the scheduler, if it is free, and runs one step for all the texts.

mod budget;
mod cells;
mod guess;
mod job;
mod options;
mod part;
mod reader;
mod scheduler;
mod sources;
mod step;
mod tree;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(super) use job::{Cost, Job, Mailbox};
pub use options::EngineOptions;
pub(crate) use sources::Source;

use self::budget::CellPlan;
use self::cells::CELLS_PER_TEXT;
use self::job::MOST_GUESSES;
use self::reader::Reader;
use self::scheduler::Scheduler;
use self::step::{OnBackend, Pool, Step};
use super::described::Described;
use crate::Backend;
use crate::error::{Result, ensure};
use crate::pretrained::state::PAGE;

const MAX_BATCH: usize = 64;

/// What a [`Generator`](super::Generator) is doing, as of its last step.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Activity {
    /// Texts that have a place in the cache.
    pub running: usize,
    /// Texts that wait for one.
    pub waiting: usize,
    /// The size of the KV cache, with what it keeps of finished texts.
    pub cache_bytes: usize,
}

pub(super) struct Engine {
    desk: Mutex<Desk>,
    stepped: Condvar,
    /// The longest text that the model and the cache allow.
    pub context: usize,
    /// The same for a source; zero if the model has no encoder.
    pub longest_source: usize,
    pub vocabulary: usize,
    /// Each pool of the model and of its draft, with the most pages that it may have.
    pools: Vec<(Pool, usize)>,
    is_guided: bool,
}

struct Desk {
    /// Away while someone runs a step.
    scheduler: Option<Box<Scheduler>>,
    arrivals: Vec<Job>,
    activity: Activity,
}

impl Engine {
    pub fn new<B: Backend>(
        backend: B,
        model: Described,
        draft: Option<Described>,
        guidance: Option<f32>,
        options: &EngineOptions,
    ) -> Result<Engine> {
        let max_batch = options.max_batch.unwrap_or(MAX_BATCH);
        ensure!(max_batch > 0, Attribute, "a batch needs room for at least one text");
        let backend = Arc::new(backend);
        let prepare =
            |Described { diagram, weights, ports, cache_dtype, context, .. }| -> Result<(Box<dyn Step>, usize)> {
                Ok((Box::new(OnBackend::new(&backend, &diagram, &weights, ports, cache_dtype)?), context))
            };
        let own_longest_source = model.longest_source;
        let (step, own_context) = prepare(model)?;
        let draft = draft.map(prepare).transpose()?;
        // The budget is shared out in turn: to the recurrent states' cells, to the sources' pages, and what is left to
        // the pools of the model and then of its draft. The pools decide how long a text can be.
        let pools = [step.pools(), draft.as_ref().map_or(&[], |(step, _)| step.pools())].concat();
        let copies = 1 + usize::from(guidance.is_some());
        let guesses = if options.prompt_lookup || draft.is_some() { MOST_GUESSES } else { 0 };
        let cell_bytes = step.cell_bytes() + draft.as_ref().map_or(0, |(step, _)| step.cell_bytes());
        let cells = CellPlan::new(cell_bytes, copies * CELLS_PER_TEXT + guesses, max_batch, options.cache_bytes);
        let source_pages =
            budget::source_pages(step.source_page_bytes(), own_longest_source, max_batch, options.cache_bytes);
        let budget = options.cache_bytes.map(|bytes| bytes - source_pages * step.source_page_bytes());
        let (context, shares) = budget::plan(&pools, own_context, copies, budget, &cells)?;
        let draft =
            draft.map(|(own, context)| Reader::new(own, context, &shares[step.pools().len()..], cells.cells(), 0));
        let vocabulary = step.vocabulary();
        let reader = Reader::new(step, own_context, &shares, cells.cells(), source_pages);
        let scheduler = Scheduler {
            reader,
            draft,
            jobs: Vec::new(),
            context,
            max_batch: cells.texts,
            looks_up: options.prompt_lookup,
            guidance,
        };
        let desk = Desk { scheduler: Some(Box::new(scheduler)), arrivals: Vec::new(), activity: Activity::default() };
        Ok(Engine {
            desk: Mutex::new(desk),
            stepped: Condvar::new(),
            context,
            longest_source: own_longest_source.min(source_pages * PAGE),
            vocabulary,
            pools: pools.into_iter().zip(shares.iter().map(|share| share.most)).collect(),
            is_guided: guidance.is_some(),
        })
    }

    /// The longest text of which the cache holds so many beams, if they share no page.
    pub fn context_for(&self, beams: usize) -> usize {
        let longest = |&(pool, most): &(Pool, usize)| match pool.pages_for(self.context) <= most / beams {
            true => self.context,
            false => (most / beams).saturating_sub(1) * PAGE,
        };
        self.pools.iter().map(longest).fold(self.context, usize::min)
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn submit(&self, mut job: Job) {
        if self.is_guided {
            job.add_unprompted();
        }
        self.desk().arrivals.push(job);
    }

    pub fn activity(&self) -> Activity {
        let desk = self.desk();
        Activity { waiting: desk.activity.waiting + desk.arrivals.len(), ..desk.activity }
    }

    /// Runs steps, or waits for those that others run, until there is mail.
    pub fn await_mail(&self, mailbox: &Mailbox) {
        let has_mail = || {
            let mail = mailbox.open();
            !mail.pieces.is_empty() || mail.outcome.is_some() || mail.is_cancelled
        };
        let mut desk = self.desk();
        while !has_mail() {
            let Some(mut scheduler) = desk.scheduler.take() else {
                desk = self.stepped.wait(desk).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            scheduler.jobs.append(&mut desk.arrivals);
            drop(desk);
            scheduler.step();
            desk = self.desk();
            desk.scheduler = Some(scheduler);
            desk.tidy();
            self.stepped.notify_all();
        }
    }

    /// Ends a text, and frees its pages at once or when the step in progress ends.
    pub fn cancel(&self, mailbox: &Mailbox) {
        mailbox.open().is_cancelled = true;
        self.desk().tidy();
        self.stepped.notify_all();
    }
}

impl Desk {
    fn tidy(&mut self) {
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.jobs.append(&mut self.arrivals);
            scheduler.sweep();
            self.activity = scheduler.activity();
        }
    }
}
