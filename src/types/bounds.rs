//! Proves that a dim is never negative. Sound, but not complete.

use std::cmp::Reverse;

use super::dim::{Atom, Dim, Piecewise, Term};

/// Each `min` or `max` splits a proof in two, so the search is cut off.
const PROOF_STEPS: usize = 200;

impl Dim {
    /// Whether `self >= other` for all sizes. `false` means "not proved".
    pub(crate) fn is_at_least(self, other: impl Into<Dim>) -> bool {
        let other = other.into();
        match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => a >= b,
            _ => never_negative(self - other, &mut PROOF_STEPS.clone()),
        }
    }
}

/// Replaces one compound atom at a time by what bounds it, until only symbols are left.
fn never_negative(dim: Dim, steps: &mut usize) -> bool {
    if dim.flaw().is_some() || *steps == 0 || has_counterexample(dim) {
        return false;
    }
    *steps -= 1;
    let terms = dim.terms();
    if terms.iter().all(|term| term.coefficient > 0 && term.atoms.iter().all(|atom| atom_never_negative(atom, steps))) {
        return true;
    }
    if let Some(piecewise) = Piecewise::of(dim) {
        let holds = piecewise.is_never_negative() && never_negative(piecewise.core(), steps);
        if holds || piecewise.core().as_symbol().is_some() {
            return holds;
        }
    }
    let mut compounds: Vec<&Atom> = terms.iter().flat_map(|term| &term.atoms).collect();
    compounds.retain(|atom| !matches!(atom, Atom::Symbol(_)));
    // The outermost first, since what bounds it may cancel the atoms within it.
    compounds.sort_by_key(|&atom| (Reverse(atom.depth()), atom));
    compounds.dedup();
    compounds.into_iter().any(|atom| *steps > 0 && holds_without(atom, &terms, steps))
}

/// Most claims that are put to the prover are false, and trying a few sizes is far cheaper than a search that fails.
fn has_counterexample(dim: Dim) -> bool {
    let trial = |sizes: [i64; 2]| dim.evaluate(&|symbol| Some(sizes[usize::from(symbol.bytes().last()? % 2)]));
    [[0, 0], [1, 1], [0, 1009], [1009, 0], [1009, 1009]].into_iter().filter_map(trial).any(|value| value < 0)
}

/// Proves that a sum is never negative, as `atom * cofactor + rest`.
fn holds_without(atom: &Atom, terms: &[Term], steps: &mut usize) -> bool {
    let unit = Term { atoms: vec![atom.clone()], coefficient: 1 };
    let cofactor = Dim::from_terms(terms.iter().filter_map(|term| term.divided_by(&unit)));
    let rest = Dim::from_terms(terms.iter().filter(|term| !term.atoms.contains(atom)).cloned());
    let grows = match cofactor.constant() {
        Some(number) => Some(number > 0),
        None if never_negative(cofactor, steps) => Some(true),
        None => never_negative(-cofactor, steps).then_some(false),
    };
    match *atom {
        Atom::Min(a, b) | Atom::Max(a, b) => {
            let mut holds_for = |value: Dim| never_negative(value * cofactor + rest, steps);
            let either_is_enough = grows == Some(matches!(atom, Atom::Max(..)));
            if either_is_enough { holds_for(a) || holds_for(b) } else { holds_for(a) && holds_for(b) }
        }
        Atom::FloorDiv(a, by) => by.constant().zip(grows).is_some_and(|(k, grows)| {
            // k * (a // k) lies in a - (k - 1) ..= a, and an integer above -1 is not negative.
            let bound = if grows { a - (k - 1) } else { a };
            never_negative(bound * cofactor + rest * k + (k - 1), steps)
        }),
        Atom::Symbol(_) => false,
    }
}

fn atom_never_negative(atom: &Atom, steps: &mut usize) -> bool {
    match *atom {
        Atom::Symbol(_) => true,
        Atom::FloorDiv(a, b) | Atom::Min(a, b) => never_negative(a, steps) && never_negative(b, steps),
        Atom::Max(a, b) => never_negative(a, steps) || never_negative(b, steps),
    }
}
