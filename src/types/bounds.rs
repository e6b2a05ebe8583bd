//! Proves that a dim is never negative. Sound, but not complete.

use super::dim::{Atom, Dim, Term};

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
    if dim.is_invalid() || *steps == 0 {
        return false;
    }
    *steps -= 1;
    let terms = dim.terms();
    if terms.iter().all(|term| term.coefficient > 0 && term.atoms.iter().all(|atom| atom_never_negative(atom, steps))) {
        return true;
    }
    terms.iter().any(|term| {
        let Some(at) = term.atoms.iter().position(|atom| !matches!(atom, Atom::Symbol(_))) else { return false };
        let mut cofactor = term.clone();
        let atom = cofactor.atoms.remove(at);
        cofactor.atoms.iter().all(|atom| atom_never_negative(atom, steps))
            && holds_without(&atom, cofactor, dim - Dim::from_terms([term.clone()]), steps)
    })
}

/// Proves `atom * cofactor + rest >= 0`, where the cofactor has its coefficient's sign.
fn holds_without(atom: &Atom, cofactor: Term, rest: Dim, steps: &mut usize) -> bool {
    let grows = cofactor.coefficient > 0;
    let cofactor = Dim::from_terms([cofactor]);
    match *atom {
        Atom::Min(a, b) | Atom::Max(a, b) => {
            let mut holds_for = |value: Dim| never_negative(value * cofactor + rest, steps);
            let either_is_enough = matches!(atom, Atom::Max(..)) == grows;
            if either_is_enough { holds_for(a) || holds_for(b) } else { holds_for(a) && holds_for(b) }
        }
        Atom::FloorDiv(a, by) => by.constant().is_some_and(|k| {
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
