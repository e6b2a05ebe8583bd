//! The parts of a polynomial: atoms, and the terms that multiply them.

use std::cmp::Ordering;

use super::interned::Interned;
use super::{Dim, Repr};

/// A factor that the normal form does not take apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::types) enum Atom {
    Symbol(Box<str>),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

/// A coefficient times a sorted product of atoms.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::types) struct Term {
    pub atoms: Vec<Atom>,
    pub coefficient: i64,
}

// Written out because `Dim` has no `Ord`, which would look like an order of sizes.
impl Ord for Atom {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Atom {
    fn sort_key(&self) -> (u8, &str, Repr, Repr) {
        match self {
            Atom::Symbol(name) => (0, name, Dim::ZERO.0, Dim::ZERO.0),
            Atom::FloorDiv(a, b) => (1, "", a.0, b.0),
            Atom::Min(a, b) => (2, "", a.0, b.0),
            Atom::Max(a, b) => (3, "", a.0, b.0),
        }
    }

    /// How deeply `//`, `min` and `max` nest in the operands.
    pub fn depth(&self) -> usize {
        let depth_of = |dim: Dim| if let Repr::Symbolic(Interned(inner)) = dim.0 { inner.depth } else { 0 };
        self.operands().map(depth_of).max().unwrap_or(0)
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = Dim> + use<> {
        match *self {
            Atom::Symbol(_) => None,
            Atom::FloorDiv(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => Some([a, b]),
        }
        .into_iter()
        .flatten()
    }
}

impl Term {
    /// `None` on overflow.
    pub(super) fn times(&self, other: &Term) -> Option<Term> {
        let mut atoms = [&self.atoms[..], &other.atoms[..]].concat();
        atoms.sort();
        Some(Term { atoms, coefficient: self.coefficient.checked_mul(other.coefficient)? })
    }

    /// `self / divisor`, if that is a term again.
    pub fn divided_by(&self, divisor: &Term) -> Option<Term> {
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.iter().position(|own| own == atom)?);
        }
        (self.coefficient.checked_rem(divisor.coefficient)? == 0)
            .then(|| Term { atoms, coefficient: self.coefficient / divisor.coefficient })
    }
}
