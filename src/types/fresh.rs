//! Names for the sizes that are computed from data.

use super::Dim;

/// Hands out the symbols `_1`, `_2` and so on, past any that it has been told to avoid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fresh {
    last: u64,
}

impl Fresh {
    pub fn avoid<'a>(&mut self, sizes: impl IntoIterator<Item = &'a Dim>) {
        let number = |symbol: &str| symbol.strip_prefix('_')?.parse::<u32>().ok();
        let numbers = sizes.into_iter().flat_map(|size| size.symbols()).filter_map(number);
        self.last = numbers.map(u64::from).fold(self.last, u64::max);
    }

    /// Avoids all that another has handed out or avoided.
    pub fn follow(&mut self, other: Fresh) {
        self.last = self.last.max(other.last);
    }

    pub fn symbol(&mut self) -> Dim {
        self.last += 1;
        Dim::symbol(&format!("_{}", self.last))
    }
}
