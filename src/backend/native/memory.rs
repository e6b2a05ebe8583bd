//! Aligned memory: recycled buffers for values, an arena for packed weights, and scratch space for kernels.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use crate::tensor::aligned::{Aligned, CACHE_LINE, HUGE_PAGE};

/// Smaller buffers are as quick to get from the allocator.
const SMALLEST_RECYCLED: usize = 4096;
/// What the process keeps of freed buffers. A fresh one costs a page fault for every page.
const RECYCLED_BYTES: usize = 256 << 20;
const RECYCLED_BUFFERS: usize = 512;

/// Initialised bytes, reached through a raw pointer alone.
struct Block {
    start: NonNull<u8>,
    capacity: usize,
    _memory: Aligned,
}

// SAFETY: a block owns its allocation, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: as above; writers coordinate among themselves through raw pointers.
unsafe impl Sync for Block {}

impl Block {
    fn new(capacity: usize) -> Option<Block> {
        let mut memory = Aligned::zeroed(capacity)?;
        Some(Block { start: NonNull::from(memory.bytes_mut()).cast(), capacity, _memory: memory })
    }
}

/// Freed blocks, oldest first, and their bytes.
static RECYCLED: Mutex<(VecDeque<Block>, usize)> = Mutex::new((VecDeque::new(), 0));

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
        if bytes < SMALLEST_RECYCLED {
            return Buffer::lasting(bytes);
        }
        // Four sizes to each doubling, so that shapes that vary still find a block.
        let capacity = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 2))?;
        let found = {
            let (blocks, held) = &mut *RECYCLED.lock().unwrap_or_else(PoisonError::into_inner);
            let newest = blocks.iter().rposition(|block| block.capacity == capacity);
            newest.and_then(|position| blocks.remove(position)).inspect(|_| *held -= capacity)
        };
        let block = found.or_else(|| Block::new(capacity))?;
        Some(Buffer { start: block.start, block: Some(block), recycles: capacity <= RECYCLED_BYTES })
    }

    /// Zeros that go back to the system when freed, for a size that will not be asked for again.
    pub fn lasting(bytes: usize) -> Option<Buffer> {
        Block::new(bytes).map(|block| Buffer { start: block.start, block: Some(block), recycles: false })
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
        let Some(block) = self.block.take().filter(|_| self.recycles) else { return };
        let (blocks, held) = &mut *RECYCLED.lock().unwrap_or_else(PoisonError::into_inner);
        *held += block.capacity;
        blocks.push_back(block);
        while *held > RECYCLED_BYTES || blocks.len() > RECYCLED_BUFFERS {
            *held -= blocks.pop_front().map_or(0, |oldest| oldest.capacity);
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
pub struct Region {
    chunk: Arc<Buffer>,
    offset: usize,
}

impl Arena {
    const LARGEST_CHUNK: usize = 64 << 20;

    /// For regions that come and go: a chunk is freed only with the last of its own, so chunks stay small.
    pub fn for_state() -> Arena {
        Arena { fixed_chunk: Some(2 * HUGE_PAGE), ..Arena::default() }
    }

    pub fn take(&mut self, bytes: usize) -> Option<Region> {
        let bytes = bytes.checked_next_multiple_of(CACHE_LINE)?;
        let capacity = self.chunk.as_ref().map_or(0, |chunk| chunk.capacity());
        if self.chunk.is_none() || bytes > capacity - self.used {
            let grown = self.fixed_chunk.unwrap_or((4 * capacity).min(Self::LARGEST_CHUNK)).max(bytes);
            (self.chunk, self.used) = (Some(Arc::new(Buffer::lasting(grown)?)), 0);
        }
        self.used += bytes;
        Some(Region { chunk: self.chunk.clone()?, offset: self.used - bytes })
    }
}

impl Region {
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
    pub fn of<T>(count: usize) -> Scratch {
        let bytes = count * size_of::<T>();
        let spare = SPARE_SCRATCH.with_borrow_mut(Vec::pop).filter(|block| block.capacity >= bytes);
        let block = spare.or_else(|| Block::new(bytes.next_power_of_two()));
        Scratch(Some(block.unwrap_or_else(|| alloc::handle_alloc_error(Layout::new::<T>()))))
    }

    pub fn start<T>(&self) -> *mut T {
        self.0.as_ref().map_or(std::ptr::null_mut(), |block| block.start.as_ptr().cast())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE_SCRATCH
            .with_borrow_mut(|spare| spare.extend(self.0.take().filter(|block| block.capacity <= Self::LARGEST_KEPT)));
    }
}
