//! Aligned memory: recycled buffers for values, an arena for packed weights, and scratch space for kernels.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::fork::PerProcess;
use crate::error::Result;
use crate::tensor::aligned::{Aligned, CACHE_LINE, HUGE_PAGE, is_exact};
use crate::tensor::working::out_of_memory;

/// Smaller buffers are as quick to get from the allocator.
const SMALLEST_RECYCLED: usize = 4096;
/// What the process keeps of freed buffers. A fresh one costs a page fault for every page.
const RECYCLED_BYTES: usize = 256 << 20;
const RECYCLED_BUFFERS: usize = 2048;
/// How long it remembers work that needed more than that.
const PATIENCE: Duration = Duration::from_secs(10);

/// Initialised bytes, reached through a raw pointer alone.
struct Block {
    start: NonNull<u8>,
    capacity: usize,
    /// What `start` points into. Without it, the block is an exact allocation of its own.
    memory: Option<Aligned>,
}

// SAFETY: a block owns its allocation, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: as above; writers coordinate among themselves through raw pointers.
unsafe impl Sync for Block {}

impl Block {
    /// Zeros.
    fn new(capacity: usize) -> Option<Block> {
        if is_exact() && capacity > 0 {
            return Block::exact(capacity);
        }
        let mut memory = Aligned::zeroed(capacity)?;
        Some(Block { start: NonNull::from(memory.bytes_mut()).cast(), capacity, memory: Some(memory) })
    }

    #[cold]
    fn exact(capacity: usize) -> Option<Block> {
        let layout = Layout::from_size_align(capacity, CACHE_LINE).ok().filter(|layout| layout.size() > 0)?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Block { start, capacity, memory: None })
    }

    /// Stands in for a used block when memory is exact. Its bytes are a huge number in every dtype, so that an element
    /// that a kernel leaves unwritten shows.
    #[cold]
    fn dirty(capacity: usize) -> Option<Block> {
        // SAFETY: the block has that many bytes.
        Block::new(capacity).inspect(|block| unsafe { block.start.write_bytes(0x7b, capacity) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.memory.is_none() {
            // SAFETY: `exact` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), Layout::from_size_align_unchecked(self.capacity, CACHE_LINE)) }
        }
    }
}

/// Freed blocks, oldest first.
#[derive(Default)]
pub struct Recycler {
    blocks: VecDeque<Block>,
    bytes: usize,
    /// Of the blocks that are in use.
    lent: usize,
    demand: Option<Demand>,
}

/// Work that holds more than [`RECYCLED_BYTES`] at a time. If it comes again, as steps of training do, it keeps its blocks.
struct Demand {
    last_seen: Instant,
    most_lent: usize,
    /// Bytes given back to the system, and those that then had to be asked for again.
    released: usize,
    regretted: usize,
}

impl Recycler {
    pub fn lock() -> MutexGuard<'static, Recycler> {
        static RECYCLER: PerProcess<Mutex<Recycler>> = PerProcess::new();
        RECYCLER.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&mut self, capacity: usize) -> Option<Block> {
        self.lent += capacity;
        let newest = self.blocks.iter().rposition(|block| block.capacity == capacity);
        if self.lent > RECYCLED_BYTES {
            let last_seen = Instant::now();
            let demand = self.demand.get_or_insert(Demand { last_seen, most_lent: 0, released: 0, regretted: 0 });
            demand.last_seen = last_seen;
            demand.most_lent = demand.most_lent.max(self.lent);
        }
        if let Some(demand) = self.demand.as_mut().filter(|_| newest.is_none()) {
            demand.regretted = demand.released.min(demand.regretted + capacity);
        }
        let newest = newest?;
        self.bytes -= capacity;
        self.blocks.remove(newest)
    }

    fn put(&mut self, block: Block) {
        // A forked child frees blocks that its parent lent.
        self.lent = self.lent.saturating_sub(block.capacity);
        self.bytes += block.capacity;
        self.blocks.push_back(block);
        self.demand.take_if(|demand| demand.last_seen.elapsed() > PATIENCE);
        let more =
            self.demand.as_ref().map_or(0, |demand| demand.regretted.min(demand.most_lent.saturating_sub(self.lent)));
        while self.bytes > RECYCLED_BYTES + more || self.blocks.len() > RECYCLED_BUFFERS {
            let released = self.blocks.pop_front().map_or(0, |oldest| oldest.capacity);
            self.bytes -= released;
            self.demand.iter_mut().for_each(|demand| demand.released += released);
        }
    }
}

/// Bytes with arbitrary contents.
pub struct Buffer {
    block: Option<Block>,
    start: NonNull<u8>,
    recycles: bool,
}

// SAFETY: `start` points into the block, which is `Send` and `Sync`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if the system has not that much memory.
    pub fn new(bytes: usize) -> Option<Buffer> {
        if is_exact() {
            return Block::dirty(bytes).map(Buffer::unrecycled);
        }
        if bytes < SMALLEST_RECYCLED {
            return Buffer::lasting(bytes);
        }
        // Four sizes to each doubling, so that shapes that vary still find a block.
        let capacity = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 2))?;
        if capacity > RECYCLED_BYTES {
            return Buffer::lasting(capacity);
        }
        // A block that another test has freed would hide the shortage.
        #[cfg(test)]
        if super::tests::shortage::is_rationed() {
            return Buffer::lasting(capacity);
        }
        let found = Recycler::lock().take(capacity);
        let Some(block) = found.or_else(|| Block::new(capacity)) else {
            Recycler::lock().lent -= capacity;
            return None;
        };
        Some(Buffer { start: block.start, block: Some(block), recycles: true })
    }

    /// Zeros that go back to the system when freed, for a size that will not be asked for again.
    pub fn lasting(bytes: usize) -> Option<Buffer> {
        Block::new(bytes).map(Buffer::unrecycled)
    }

    fn unrecycled(block: Block) -> Buffer {
        Buffer { start: block.start, block: Some(block), recycles: false }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    fn capacity(&self) -> usize {
        self.block.as_ref().map_or(0, |block| block.capacity)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take().filter(|_| self.recycles) {
            Recycler::lock().put(block);
        }
    }
}

/// Hands out zeroed regions of large blocks, so that they lie on huge pages, one after another.
#[derive(Default)]
pub struct Arena {
    chunk: Option<Arc<Buffer>>,
    used: usize,
    /// The size of every chunk. Without one they start small and grow.
    fixed_chunk: Option<usize>,
}

/// A part of an arena's chunk that nothing else uses.
pub struct Allotment {
    chunk: Arc<Buffer>,
    offset: usize,
}

impl Arena {
    const LARGEST_CHUNK: usize = 64 << 20;

    /// For regions that come and go: a chunk is freed only with the last of its own, so chunks stay small.
    pub fn for_state() -> Arena {
        Arena { fixed_chunk: Some(2 * HUGE_PAGE), ..Arena::default() }
    }

    pub fn take(&mut self, bytes: usize) -> Option<Allotment> {
        if is_exact() {
            return Some(Allotment { chunk: Arc::new(Buffer::lasting(bytes)?), offset: 0 });
        }
        let bytes = bytes.checked_next_multiple_of(CACHE_LINE)?;
        let capacity = self.chunk.as_ref().map_or(0, |chunk| chunk.capacity());
        if self.chunk.is_none() || bytes > capacity - self.used {
            let grown = self.fixed_chunk.unwrap_or((4 * capacity).min(Self::LARGEST_CHUNK)).max(bytes);
            self.chunk = Some(Arc::new(Buffer::lasting(grown)?));
            self.used = 0;
        }
        self.used += bytes;
        Some(Allotment { chunk: self.chunk.clone()?, offset: self.used - bytes })
    }
}

impl Allotment {
    pub fn start(&self) -> *mut u8 {
        self.chunk.start().wrapping_add(self.offset)
    }
}

thread_local! {
    static SPARE_SCRATCH: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Working space of modest size that stays with its thread, and so in that core's cache.
pub struct Scratch(Option<Block>);

impl Scratch {
    const LARGEST_KEPT: usize = 4 << 20;

    /// Room for `count` elements of `T`, with arbitrary contents.
    pub fn of<T>(count: usize) -> Result<Scratch> {
        let block = count.checked_mul(size_of::<T>()).and_then(Scratch::block);
        Ok(Scratch(Some(block.ok_or_else(|| out_of_memory::<T>(count))?)))
    }

    fn block(bytes: usize) -> Option<Block> {
        if is_exact() {
            return Block::dirty(bytes);
        }
        let spare = SPARE_SCRATCH.with_borrow_mut(Vec::pop).filter(|block| block.capacity >= bytes);
        spare.or_else(|| Block::new(bytes.checked_next_power_of_two()?))
    }

    pub fn start<T>(&self) -> *mut T {
        self.0.as_ref().map_or(std::ptr::null_mut(), |block| block.start.as_ptr().cast())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let kept = self.0.take().filter(|block| block.capacity <= Self::LARGEST_KEPT && !is_exact());
        SPARE_SCRATCH.with_borrow_mut(|spare| spare.extend(kept));
    }
}
