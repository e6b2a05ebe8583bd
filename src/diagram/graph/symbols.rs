//! Which of a graph's symbols its caller gives, and which its own boxes compute.
//!
//! A box may name a computed size without reading any wire of the box that binds it, as `full` does. It depends on that
//! box all the same, so every pass that drops or moves boxes has to know.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;

use super::Graph;
use crate::error::{Result, ensure};
use crate::ops::Op;
use crate::types::{Dim, Fresh};

pub(crate) struct Symbols {
    pub given: BTreeSet<&'static str>,
    /// Each with a result of the box that binds it.
    pub computed: IndexMap<&'static str, NodeId>,
}

impl Graph {
    /// A symbol is computed if a box binds it before anything else has named it.
    pub fn symbols(&self) -> Symbols {
        let mut given: BTreeSet<&str> = self.sources().iter().flat_map(|&wire| self.ty(wire).symbols()).collect();
        let mut computed = IndexMap::new();
        for (label, edge) in self.boxes() {
            let bound = label.op.binds().iter().filter_map(|size| size.as_symbol());
            for (symbol, &wire) in bound.filter(|symbol| !given.contains(symbol)).zip(edge.targets.iter().cycle()) {
                computed.entry(symbol).or_insert(wire);
            }
            given.extend(label.op.symbols().into_iter().filter(|symbol| !computed.contains_key(symbol)));
        }
        Symbols { given, computed }
    }

    /// [`Symbols::computed`], at no cost where there are none.
    pub fn computed(&self) -> IndexMap<&'static str, NodeId> {
        if self.bound.is_empty() { IndexMap::new() } else { self.symbols().computed }
    }

    /// Whether a box binds this symbol, or checks it. This may be asked of a lax graph.
    pub fn binds(&self, symbol: &str) -> bool {
        self.bound.contains(symbol)
    }

    /// Whether any box binds a size, here or in a definition.
    pub fn has_bindings(&self) -> bool {
        !self.bound.is_empty() || self.binds_within
    }

    /// `sizes`, and a new name for each computed symbol that it does not replace.
    pub fn apart<'a>(&self, mut sizes: HashMap<&'a str, Dim>, fresh: &mut Fresh) -> HashMap<&'a str, Dim> {
        let computed = self.computed();
        if !computed.is_empty() {
            fresh.avoid(sizes.values());
        }
        for symbol in computed.into_keys() {
            sizes.entry(symbol).or_insert_with(|| fresh.symbol());
        }
        sizes
    }

    /// Gives fresh names to the sizes that an op binds, unless it has names for them.
    pub(super) fn name_sizes(&mut self, op: &mut Op) -> Result<()> {
        let (named, count) = (op.binds().len(), op.bind_count());
        ensure!(named == 0 || named == count, Attribute, "needs {count} sizes in `binds`, not {named}");
        if named < count {
            op.set_binds((0..count).map(|_| self.fresh.symbol()).collect());
        }
        Ok(())
    }

    pub(super) fn note_bindings(&mut self, op: &Op) {
        self.fresh.avoid(op.binds());
        self.bound.extend(op.binds().iter().filter_map(|size| size.as_symbol()));
        self.binds_within |= op.definitions().iter().any(|(_, definition)| definition.graph().has_bindings());
    }
}
