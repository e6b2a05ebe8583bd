//! Zeroed bytes that suit vector loads and long reads.

use memmap2::MmapMut;

pub(crate) const CACHE_LINE: usize = 64;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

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
}

impl Aligned {
    /// `None` if the system has not that much memory.
    pub fn zeroed(length: usize) -> Option<Aligned> {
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
        };
        &whole[self.start..][..self.length]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let whole: &mut [u8] = match &mut self.allocation {
            Allocation::Heap(bytes) => bytes,
            Allocation::Pages(pages) => pages,
        };
        &mut whole[self.start..][..self.length]
    }
}
