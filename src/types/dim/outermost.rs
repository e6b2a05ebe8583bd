//! Taking a dim apart, for those who compute it in other arithmetic.

use super::{Atom, Dim, Term};

/// The last step in computing a dim.
pub(crate) enum Outermost {
    Number(i64),
    Symbol(&'static str),
    Sum(Dim, Dim),
    Product(Dim, Dim),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

impl Dim {
    /// Sums and products are split in the middle, so that recursion stays shallow.
    pub(crate) fn outermost(self) -> Outermost {
        match self.symbolic_terms() {
            [] => Outermost::Number(self.constant().unwrap_or(0)),
            [Term { atoms, coefficient }] => match (&atoms[..], *coefficient) {
                ([Atom::Symbol(name)], 1) => Outermost::Symbol(name),
                (&[Atom::FloorDiv(a, b)], 1) => Outermost::FloorDiv(a, b),
                (&[Atom::Min(a, b)], 1) => Outermost::Min(a, b),
                (&[Atom::Max(a, b)], 1) => Outermost::Max(a, b),
                (atoms, coefficient) => {
                    let (front, back) = atoms.split_at(atoms.len() / 2);
                    let term =
                        |atoms: &[Atom], coefficient| Dim::from_terms([Term { atoms: atoms.to_vec(), coefficient }]);
                    Outermost::Product(term(front, coefficient), term(back, 1))
                }
            },
            terms => {
                let (front, back) = terms.split_at(terms.len() / 2);
                Outermost::Sum(Dim::from_terms(front.to_vec()), Dim::from_terms(back.to_vec()))
            }
        }
    }
}
