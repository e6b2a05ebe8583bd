//! Whether two diagrams are one morphism.

#![allow(clippy::mutable_key_type, reason = "what an op caches is no part of its hash")]

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Diagram, Graph};
use crate::ops::Op;
use crate::types::Dim;

impl Diagram {
    /// Whether the two are one morphism by the laws of the category: the same types in, and the same ops behind each
    /// output. Names of wires and of computed sizes, the order of boxes, repeated boxes and unused ones make no difference.
    pub fn equivalent(&self, other: &Diagram) -> bool {
        let (a, b) = (self.graph(), other.graph());
        let mut terms = HashMap::new();
        a.types(a.sources()) == b.types(b.sources()) && a.terms(&mut terms) == b.terms(&mut terms)
    }
}

/// The number of a box, or 0 for the inputs, and a position among its results.
type Term = (usize, usize);

impl Graph {
    /// A canonical number for each output: wires get one number exactly when the same ops compute them.
    fn terms<'a>(&'a self, known: &mut HashMap<(Cow<'a, Op>, Vec<Term>), usize>) -> Vec<Term> {
        let mut numbers = vec![(0, 0); self.wire_count()];
        self.sources().iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (0, position));
        let computed = self.computed();
        // A computed size is called after the term that binds it.
        let mut names: HashMap<&str, Dim> = HashMap::new();
        let name = |term: usize, position: usize| Dim::symbol(&format!("_{term}_{position}"));
        for (label, edge) in self.boxes() {
            let bound = label.op.binds().iter().filter_map(|size| size.as_symbol());
            let new: Vec<&str> =
                bound.filter(|symbol| computed.contains_key(symbol) && !names.contains_key(symbol)).collect();
            names.extend(new.iter().enumerate().map(|(position, &symbol)| (symbol, name(0, position))));
            let op = match names.is_empty() {
                true => Cow::Borrowed(&label.op),
                false => Cow::Owned(label.op.substitute(&|symbol| names.get(symbol).copied())),
            };
            let fresh = known.len() + 1;
            let term = *known.entry((op, edge.sources.iter().map(|wire| numbers[wire.0]).collect())).or_insert(fresh);
            names.extend(new.iter().enumerate().map(|(position, &symbol)| (symbol, name(term, position))));
            edge.targets.iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (term, position));
        }
        self.targets().iter().map(|wire| numbers[wire.0]).collect()
    }
}
