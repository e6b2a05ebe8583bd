//! The one copy of each polynomial, which lasts as long as the process.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::Term;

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
    pub fn new(polynomial: Polynomial) -> Self {
        let mut table = TABLE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = table.get(&polynomial) {
            return Interned(known);
        }
        let fresh = &*Box::leak(Box::new(polynomial));
        table.insert(fresh);
        Interned(fresh)
    }
}

static TABLE: LazyLock<Mutex<HashSet<&'static Polynomial>>> = LazyLock::new(Mutex::default);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::dim::{Dim, Repr};

    #[test]
    fn long_sums_and_products_leave_no_partial_results_behind() {
        let symbols: Vec<String> = (0..50).map(|index| format!("unshared{index}")).collect();
        for operator in ["+", "*"] {
            let dim: Dim = symbols.join(operator).parse().unwrap();
            assert_eq!(dim.substitute(&|_| None), dim);
        }
        let table = TABLE.lock().unwrap();
        let made = table.iter().filter(|&&known| {
            let dim = Dim(Repr::Symbolic(Interned(known)));
            dim.symbols().iter().any(|symbol| symbol.starts_with("unshared"))
        });
        assert_eq!(made.count(), symbols.len() + 2);
    }
}
