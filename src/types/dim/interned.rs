//! The one copy of each polynomial, which lasts as long as the process.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::Term;
use crate::limits;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Polynomial {
    pub terms: Vec<Term>,
    pub size: usize,
    pub depth: usize,
}

#[derive(Clone, Copy, Eq)]
pub(super) struct Interned(pub &'static Polynomial);

impl PartialEq for Interned {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

// By structure, not by address, so that a dim prints the same in every process.
impl Ord for Interned {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.terms.cmp(&other.0.terms) }
    }
}

impl PartialOrd for Interned {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Interned {
    /// `None` once the process has made as many as it may.
    pub fn new(polynomial: Polynomial) -> Option<Self> {
        TABLE.lock().unwrap_or_else(PoisonError::into_inner).intern(polynomial)
    }
}

static TABLE: LazyLock<Mutex<Table>> =
    LazyLock::new(|| Mutex::new(Table { known: HashSet::new(), room: limits::INTERNED_FACTORS }));

struct Table {
    known: HashSet<&'static Polynomial>,
    /// In factors. Nothing is freed, so without a bound a small file of dims that multiply out could fill the memory.
    room: usize,
}

impl Table {
    fn intern(&mut self, polynomial: Polynomial) -> Option<Interned> {
        if let Some(known) = self.known.get(&polynomial) {
            return Some(Interned(known));
        }
        self.room = self.room.checked_sub(polynomial.terms.iter().map(|term| term.atoms.len().max(1)).sum())?;
        let fresh = &*Box::leak(Box::new(polynomial));
        self.known.insert(fresh);
        Some(Interned(fresh))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::dim::{Dim, Repr};

    fn polynomial(text: &str) -> Polynomial {
        Polynomial { terms: text.parse::<Dim>().unwrap().terms(), size: 0, depth: 0 }
    }

    #[test]
    fn a_full_table_takes_nothing_new_and_still_finds_what_it_has() {
        let mut table = Table { known: HashSet::new(), room: 4 };
        let first = table.intern(polynomial("a*b + 1"));
        assert!(first.is_some() && table.intern(polynomial("a + b")).is_none());
        assert!(table.intern(polynomial("1 + b*a")) == first);
    }

    #[test]
    fn long_sums_and_products_leave_no_partial_results_behind() {
        let symbols: Vec<String> = (0..50).map(|index| format!("unshared{index}")).collect();
        for operator in ["+", "*"] {
            let dim: Dim = symbols.join(operator).parse().unwrap();
            assert_eq!(dim.substitute(&|_| None), dim);
        }
        let table = TABLE.lock().unwrap();
        let made = table.known.iter().filter(|&&known| {
            let dim = Dim(Repr::Symbolic(Interned(known)));
            dim.symbols().iter().any(|symbol| symbol.starts_with("unshared"))
        });
        assert_eq!(made.count(), symbols.len() + 2);
    }
}
