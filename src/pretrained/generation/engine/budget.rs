//! Sharing a budget of memory out among the pools of pages.

use super::cells::Cells;
use super::step::Pool;
use crate::error::{Result, ensure};
use crate::pretrained::state::PAGE;

/// The most tokens of one text in one step, which bounds the memory for activations.
pub(super) const CHUNK: usize = 512;
/// Positions that are kept beyond a window, so that the next turn of a chat can start a little before this one's end.
pub(super) const WINDOW_MARGIN: usize = 64;
/// Without a budget, finished texts are forgotten from this size on.
const RETAINED_BYTES: usize = 1 << 30;

impl Pool {
    /// The most pages that a text of this length holds at once. One is for the page that its last is copied from.
    pub fn pages_for(&self, length: usize) -> usize {
        let held = self.window.map_or(length, |window| length.min(window.saturating_add(WINDOW_MARGIN + CHUNK + PAGE)));
        held.div_ceil(PAGE) + 1
    }
}

/// How many pages a pool may have.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// Beyond this it forgets finished texts before it grows.
    pub retained: usize,
    pub most: usize,
}

/// How much of the cache is for recurrent states.
pub(super) struct CellPlan {
    /// How many texts may run at once.
    pub texts: usize,
    most: usize,
    most_saved: usize,
    bytes: usize,
}

impl CellPlan {
    /// They take up to half of a budget, or what one text needs if that is more.
    pub fn new(cell_bytes: usize, cells_per_text: usize, max_batch: usize, budget: Option<usize>) -> CellPlan {
        let affordable = budget.and_then(|bytes| (bytes / 2).checked_div(cell_bytes * cells_per_text));
        let texts = affordable.map_or(max_batch, |texts| texts.clamp(1, max_batch));
        let most = texts.saturating_mul(cells_per_text).saturating_add(1);
        let most_saved = (RETAINED_BYTES / 4 / cell_bytes.max(1)).clamp(4, 64);
        match budget {
            Some(_) => CellPlan { texts, most, most_saved, bytes: most.saturating_mul(cell_bytes) },
            None => CellPlan { texts, most: usize::MAX, most_saved, bytes: 0 },
        }
    }

    pub fn cells(&self) -> Cells {
        Cells::new(self.most, self.most_saved)
    }
}

/// The longest text that fits, and each pool's share. A text is read `copies` times side by side.
pub(super) fn plan(
    pools: &[Pool],
    context: usize,
    copies: usize,
    budget: Option<usize>,
    cells: &CellPlan,
) -> Result<(usize, Vec<Share>)> {
    let bytes_for = |length: usize| {
        pools
            .iter()
            .map(|pool| (copies * pool.pages_for(length)) as u128 * pool.page_bytes as u128)
            .sum::<u128>()
            .max(1)
    };
    let most = budget.map_or(bytes_for(context).max(RETAINED_BYTES as u128), |bytes| bytes as u128);
    let least = bytes_for(context.min(PAGE)) + cells.bytes as u128;
    ensure!(least <= most, Limit, "a cache of {most} bytes is too small for this model, which needs at least {least}");
    let most = most - cells.bytes as u128;
    let budget = budget.map(|bytes| bytes - cells.bytes);
    // Bisect for the longest text that fits. Each pool then gets a share in proportion to what that text needs.
    let (mut fits, mut too_long) = (1, context + 1);
    while fits + 1 < too_long {
        let middle = fits.midpoint(too_long);
        if bytes_for(middle) <= most { fits = middle } else { too_long = middle }
    }
    let share = |pool: &Pool| {
        let of = |bytes: u128| ((copies * pool.pages_for(fits)) as u128 * bytes / bytes_for(fits)) as usize;
        Share { retained: of(budget.unwrap_or(RETAINED_BYTES) as u128), most: of(most) }
    };
    Ok((fits, pools.iter().map(share).collect()))
}

/// How many pages the sources may have, each of so many bytes: up to half of a budget.
pub(super) fn source_pages(page_bytes: usize, longest: usize, max_batch: usize, budget: Option<usize>) -> usize {
    let for_one = longest.div_ceil(PAGE);
    let bytes = budget.map_or(RETAINED_BYTES, |bytes| bytes / 2);
    let affordable = bytes.checked_div(page_bytes).unwrap_or(0).min(for_one.saturating_mul(max_batch));
    if budget.is_some() { affordable } else { affordable.max(for_one) }
}
