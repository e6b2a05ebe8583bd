//! Zeroed bytes that suit vector loads and long reads.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bytemuck::Pod;
use memmap2::MmapMut;

pub(crate) const CACHE_LINE: usize = 64;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Whether `MARLINE_EXACT_MEMORY=1` asks for every allocation to have its exact size and a single use. A memory checker
/// sees nothing wrong with an access that strays into padding, a neighbour in an arena or a recycled buffer.
#[inline]
pub(crate) fn is_exact() -> bool {
    const UNREAD: u8 = 2;
    // Not a `OnceLock`, which a forked child could find locked.
    static EXACT: AtomicU8 = AtomicU8::new(UNREAD);
    #[cold]
    fn read() -> bool {
        let exact = std::env::var_os("MARLINE_EXACT_MEMORY").is_some_and(|value| value == "1");
        EXACT.store(exact.into(), Relaxed);
        exact
    }
    match EXACT.load(Relaxed) {
        UNREAD => read(),
        known => known == 1,
    }
}

/// Bytes that start on a cache line, so that no vector straddles two. If there are enough they lie on huge pages, over
/// which a long read runs faster. They are not touched until they are used.
pub(crate) struct Aligned {
    allocation: Allocation,
    start: usize,
    length: usize,
}

enum Allocation {
    Heap(Vec<u8>),
    Pages(MmapMut),
    Exact(Box<dyn Words>),
}

/// A vector of integers of any width, as bytes.
trait Words: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Pod + Send + Sync> Words for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

/// Exactly `length` zeros, in the widest words that divide it, and so aligned for any dtype that does.
fn exact_words(length: usize) -> Option<Box<dyn Words>> {
    fn of<T: Pod + Send + Sync>(length: usize) -> Option<Box<dyn Words>> {
        Some(Box::new(bytemuck::allocation::try_zeroed_vec::<T>(length / size_of::<T>()).ok()?))
    }
    match length.trailing_zeros() {
        0 => of::<u8>(length),
        1 => of::<u16>(length),
        2 => of::<u32>(length),
        _ => of::<u64>(length),
    }
}

impl Aligned {
    /// `None` if the system has not that much memory.
    pub fn zeroed(length: usize) -> Option<Aligned> {
        if is_exact() {
            return Some(Aligned { allocation: Allocation::Exact(exact_words(length)?), start: 0, length });
        }
        // Aligned by hand, since only a weakly aligned request gets memory that is zero without being touched.
        if length < HUGE_PAGE {
            let bytes = bytemuck::allocation::try_zeroed_vec::<u8>(length + CACHE_LINE).ok()?;
            let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            return Some(Aligned { allocation: Allocation::Heap(bytes), start, length });
        }
        let pages = MmapMut::map_anon(length.checked_add(2 * HUGE_PAGE)?).ok()?;
        let start = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // A last page is huge if three quarters of it are used. A refusal costs only speed.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, start, (length + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE);
        Some(Aligned { allocation: Allocation::Pages(pages), start, length })
    }

    pub fn bytes(&self) -> &[u8] {
        let whole: &[u8] = match &self.allocation {
            Allocation::Heap(bytes) => bytes,
            Allocation::Pages(pages) => pages,
            Allocation::Exact(words) => words.bytes(),
        };
        &whole[self.start..][..self.length]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let whole: &mut [u8] = match &mut self.allocation {
            Allocation::Heap(bytes) => bytes,
            Allocation::Pages(pages) => pages,
            Allocation::Exact(words) => words.bytes_mut(),
        };
        &mut whole[self.start..][..self.length]
    }
}
