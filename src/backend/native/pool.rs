//! A lasting pool of threads that spin briefly between jobs, then sleep.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::fork::PerProcess;
use super::simd::prefetch;
use crate::error::{Error, Result};

/// Longer than the gaps between one model's kernels, and than sampling a token; waking a sleeper takes about 50 µs.
const SPIN: Duration = Duration::from_micros(1000);
/// Work of fewer cycles than this is done before a second thread's cache misses are.
const SHARED_WORK: usize = 12_000;
/// A few tasks for each thread let a quick one take over from one that was interrupted.
const TASKS_PER_THREAD: usize = 8;

/// What a waiting worker asks for of the memory that comes next: most of a second-level cache.
const READ_AHEAD: usize = 384 << 10;

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// Keeps a much-written value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

struct Job<'a> {
    task: Task<'a>,
    count: usize,
    panicked: AtomicBool,
}

#[derive(Default)]
struct Board {
    /// The job that workers may join, or null.
    job: Padded<AtomicPtr<Job<'static>>>,
    jobs_posted: Padded<AtomicUsize>,
    /// Workers that may be looking at the job.
    joined: Padded<AtomicUsize>,
    /// For each thread, how many tasks of its share have been taken.
    taken: Vec<Padded<AtomicUsize>>,
    /// Memory that a later job is likely to read, or null.
    upcoming: Padded<AtomicPtr<u8>>,
    closed: AtomicBool,
}

pub struct ThreadPool {
    threads: usize,
    crew: PerProcess<Crew>,
}

/// The pool's threads in one process.
struct Crew {
    board: Arc<Board>,
    /// Started by the first job that is worth sharing.
    workers: OnceLock<Vec<Thread>>,
    busy: AtomicBool,
}

/// The first error among the tasks of a job.
#[derive(Default)]
pub struct Failure(OnceLock<Error>);

impl Failure {
    #[inline]
    pub fn record(&self, outcome: Result<()>) {
        if let Err(cause) = outcome {
            self.0.get_or_init(|| cause);
        }
    }

    pub fn into_result(self) -> Result<()> {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}

impl ThreadPool {
    pub fn new(threads: usize) -> ThreadPool {
        ThreadPool { threads, crew: PerProcess::new() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    fn crew(&self) -> &Crew {
        self.crew.get_or_init(|| {
            let board = Board { taken: (0..self.threads).map(|_| Padded::default()).collect(), ..Board::default() };
            Crew { board: Arc::new(board), workers: OnceLock::new(), busy: AtomicBool::new(false) }
        })
    }

    /// Calls `task` once for each index below `count`; all of them take about `cycles`. Each thread starts on a run of
    /// consecutive indices. Small work, and a caller who finds the pool busy, stay on the caller's thread.
    pub fn for_each(&self, count: usize, cycles: usize, task: Task) {
        if count < 2 || cycles < SHARED_WORK || self.threads() < 2 || self.crew().busy.swap(true, Acquire) {
            return (0..count).for_each(task);
        }
        let crew = self.crew();
        let board = &*crew.board;
        let job = Job { task, count, panicked: AtomicBool::new(false) };
        board.taken.iter().for_each(|taken| taken.0.store(0, Relaxed));
        board.job.0.store((&raw const job).cast_mut().cast(), SeqCst);
        board.jobs_posted.0.fetch_add(1, SeqCst);
        crew.workers.get_or_init(|| crew.start_workers()).iter().for_each(Thread::unpark);
        board.work(&job, 0);
        // A worker that comes late finds no job, so only those at work are waited for.
        board.job.0.store(std::ptr::null_mut(), SeqCst);
        let mut spins = 0u32;
        while board.joined.0.load(SeqCst) > 0 {
            spins = spins.saturating_add(1);
            if spins > 2000 { thread::yield_now() } else { std::hint::spin_loop() }
        }
        crew.busy.store(false, Release);
        assert!(!job.panicked.into_inner(), "a native kernel panicked");
    }

    /// Covers `0..count` with ranges, where each item takes about `cycles_each`.
    pub fn for_ranges(&self, count: usize, cycles_each: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        let cycles = count.saturating_mul(cycles_each.max(1));
        let threads = self.threads();
        let tasks =
            (cycles / SHARED_WORK * 2).next_multiple_of(threads).clamp(1, threads * TASKS_PER_THREAD).min(count);
        self.for_each(tasks, cycles, &|index| task(share(count, tasks, index)));
    }

    /// As [`for_each`](Self::for_each), for tasks that can fail. The others still run.
    pub fn try_for_each(&self, count: usize, cycles: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let failure = Failure::default();
        self.for_each(count, cycles, &|index| failure.record(task(index)));
        failure.into_result()
    }

    /// As [`for_ranges`](Self::for_ranges), for tasks that can fail. The others still run.
    pub fn try_for_ranges(
        &self,
        count: usize,
        cycles_each: usize,
        task: impl Fn(Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let failure = Failure::default();
        self.for_ranges(count, cycles_each, &|range| failure.record(task(range)));
        failure.into_result()
    }

    /// The index that has the same place from the end of a thread's run as this one has from its start.
    pub fn mirrored(&self, count: usize, index: usize) -> usize {
        let own = (0..self.threads).map(|thread| share(count, self.threads, thread)).find(|run| run.contains(&index));
        own.map_or(index, |run| run.start + run.end - 1 - index)
    }

    /// Lets one worker fetch the memory from `start` on while it next waits, when the memory bus is idle too.
    pub fn read_ahead_when_idle(&self, start: *const u8) {
        self.crew().board.upcoming.0.store(start.cast_mut(), Relaxed);
    }
}

impl Crew {
    fn start_workers(&self) -> Vec<Thread> {
        let start = |index: usize| {
            let board = self.board.clone();
            thread::Builder::new().name(format!("marline-{index}")).spawn(move || board.serve(index)).ok()
        };
        // The share of a thread that the system refuses is taken by the others.
        (1..self.board.taken.len()).filter_map(start).map(|handle| handle.thread().clone()).collect()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        self.workers.get().into_iter().flatten().for_each(Thread::unpark);
    }
}

/// Part `index` of `0..count` cut into `parts` nearly equal ones.
fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| index * (count / parts) + index.min(count % parts);
    edge(index)..edge(index + 1)
}

impl Board {
    /// Does this thread's share, then helps with the others'.
    fn work(&self, job: &Job, thread: usize) {
        let threads = self.taken.len();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (thread..threads).chain(0..thread) {
                let tasks = share(job.count, threads, owner);
                while let Some(index) = tasks.clone().nth(self.taken[owner].0.fetch_add(1, Relaxed)) {
                    (job.task)(index);
                }
            }
        }));
        if outcome.is_err() {
            job.panicked.store(true, Relaxed);
        }
    }

    fn serve(&self, thread: usize) {
        let mut seen = 0;
        while let Some(posted) = self.wait_for_job(seen) {
            seen = posted;
            self.joined.0.fetch_add(1, SeqCst);
            // SAFETY: the poster withdraws the pointer, then waits until `joined` is zero before the job goes away.
            if let Some(job) = unsafe { self.job.0.load(SeqCst).as_ref() } {
                self.work(job, thread);
            }
            self.joined.0.fetch_sub(1, SeqCst);
        }
    }

    /// The count of jobs once it differs from `seen`; `None` when the pool is dropped.
    fn wait_for_job(&self, seen: usize) -> Option<usize> {
        let upcoming = self.upcoming.0.swap(std::ptr::null_mut(), Relaxed);
        let lines = (0..if upcoming.is_null() { 0 } else { READ_AHEAD }).step_by(64);
        lines
            .take_while(|_| self.jobs_posted.0.load(Relaxed) == seen)
            .for_each(|line| prefetch(upcoming.wrapping_add(line)));
        let since = Instant::now();
        while !self.closed.load(Relaxed) {
            for _ in 0..256 {
                match self.jobs_posted.0.load(Acquire) {
                    posted if posted != seen => return Some(posted),
                    _ => std::hint::spin_loop(),
                }
            }
            if since.elapsed() > SPIN { thread::park() } else { thread::yield_now() }
        }
        None
    }
}

/// A pointer that the tasks of one job share. Each writes a part that no other task touches.
pub struct Shared<T>(*mut T);

// SAFETY: the pointer is only dereferenced in `unsafe` blocks, which answer for tasks keeping apart.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(pointer: *const T) -> Self {
        Shared(pointer.cast_mut())
    }

    pub fn at(&self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset)
    }

    /// # Safety
    /// The range is in bounds, and nothing else uses it while the slice lives.
    pub unsafe fn slice<'a>(&self, start: usize, length: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.at(start), length) }
    }
}
