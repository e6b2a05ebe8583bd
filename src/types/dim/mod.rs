//! Sizes as polynomials over non-negative symbols, kept in a normal form.

mod allowance;
mod clamp;
mod division;
mod flaw;
mod interned;
mod operators;
#[cfg(feature = "onnx")]
pub(super) mod outermost;
mod term;

use std::collections::BTreeMap;
use std::fmt;

pub(crate) use self::allowance::Allowance;
pub(super) use self::clamp::Piecewise;
pub(super) use self::flaw::Flaw;
use self::interned::{Interned, Polynomial};
pub(super) use self::term::{Atom, Term};
use crate::error::{Result, error};
use crate::limits;

/// The size of an axis: an integer, or an expression over non-negative symbols.
///
/// Two dims are `==` when their normal forms are, so `2*n` equals `n + n`, and `n - min(n, 1)` equals `max(n - 1, 0)`.
/// Expressions are interned for the life of the process, which makes a dim `Copy`. Arithmetic that overflows gives a
/// dim that every op refuses.
///
/// ```
/// use marline::Dim;
/// let (batch, length) = (Dim::symbol("b"), Dim::symbol("s"));
/// assert_eq!((batch * length * 12).floor_div(batch * 4), "3*s".parse().unwrap());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim(Repr);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Symbolic(Interned),
    Constant(i64),
    Invalid(Flaw),
}

impl Dim {
    pub(crate) const ZERO: Dim = Dim(Repr::Constant(0));
    pub(crate) const ONE: Dim = Dim(Repr::Constant(1));
    const OVERFLOW: Dim = Dim(Repr::Invalid(Flaw::Overflow));

    /// A non-negative size known only at run time. The name is a letter or `_`, then letters, digits and `_`.
    pub fn symbol(name: &str) -> Dim {
        let starts_well = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
        if starts_well && name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            Dim::atom(Atom::Symbol(name.into()))
        } else {
            Dim::invalid(Flaw::BadName)
        }
    }

    /// The integer, if this dim has no symbols.
    pub fn constant(self) -> Option<i64> {
        if let Repr::Constant(value) = self.0 { Some(value) } else { None }
    }

    /// The name, if this dim is one symbol standing alone.
    pub(crate) fn as_symbol(self) -> Option<&'static str> {
        match self.symbolic_terms() {
            [Term { atoms, coefficient: 1 }] => match &atoms[..] {
                [Atom::Symbol(name)] => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// The symbols that occur in this dim, with repeats.
    pub(crate) fn symbols(self) -> Vec<&'static str> {
        let of_atom = |atom: &'static Atom| match atom {
            Atom::Symbol(name) => vec![&**name],
            _ => atom.operands().flat_map(Dim::symbols).collect(),
        };
        self.symbolic_terms().iter().flat_map(|term| &term.atoms).flat_map(of_atom).collect()
    }

    /// Whether this dim is free of `//`, `min` and `max`, so that its normal form is unique.
    pub(crate) fn is_polynomial(self) -> bool {
        self.symbolic_terms().iter().flat_map(|term| &term.atoms).all(|atom| matches!(atom, Atom::Symbol(_)))
    }

    /// An error's message follows the name of what has this dim.
    pub(crate) fn validate(self) -> Result<Dim> {
        self.flaw().map_or(Ok(self), |flaw| Err(error!(Limit, "has a size that {flaw}")))
    }

    /// The smaller of two dims.
    pub fn min(self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        if let Some((low, _)) = self.ordered(other) {
            return low;
        }
        self.excess_over(other).map_or_else(|| Dim::atom(self.commuting(other, Atom::Min)), |excess| self - excess)
    }

    /// The larger of two dims.
    pub fn max(self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        if let Some((_, high)) = self.ordered(other) {
            return high;
        }
        self.excess_over(other).map_or_else(|| Dim::atom(self.commuting(other, Atom::Max)), |excess| other + excess)
    }

    fn commuting(self, other: Dim, atom: fn(Dim, Dim) -> Atom) -> Atom {
        atom(Dim(self.0.min(other.0)), Dim(self.0.max(other.0)))
    }

    /// The two dims, smaller first, if their order is the same for all sizes.
    fn ordered(self, other: Dim) -> Option<(Dim, Dim)> {
        if let Some(flaw) = self.flaw().or(other.flaw()) {
            Some((Dim::invalid(flaw), Dim::invalid(flaw)))
        } else if other.is_at_least(self) {
            Some((self, other))
        } else {
            self.is_at_least(other).then_some((other, self))
        }
    }

    /// Replaces each symbol for which `by` has a dim.
    pub(crate) fn substitute(self, by: &dyn Fn(&str) -> Option<Dim>) -> Dim {
        let Repr::Symbolic(Interned(polynomial)) = self.0 else { return self };
        if self.symbols().into_iter().filter_map(by).count() == 0 {
            return self;
        }
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(name) => by(name).unwrap_or_else(|| Dim::symbol(name)),
            Atom::FloorDiv(a, b) => a.substitute(by).floor_div(b.substitute(by)),
            Atom::Min(a, b) => a.substitute(by).min(b.substitute(by)),
            Atom::Max(a, b) => a.substitute(by).max(b.substitute(by)),
        };
        polynomial.terms.iter().map(|term| term.atoms.iter().map(of_atom).product::<Dim>() * term.coefficient).sum()
    }

    /// The value for these sizes; `None` if a symbol has none, or on overflow or division by zero.
    pub(crate) fn evaluate(self, size_of: &dyn Fn(&str) -> Option<i64>) -> Option<i64> {
        let Repr::Symbolic(Interned(polynomial)) = self.0 else { return self.constant() };
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(name) => size_of(name),
            Atom::FloorDiv(a, b) => division::floor_div(a.evaluate(size_of)?, b.evaluate(size_of)?),
            Atom::Min(a, b) => Some(a.evaluate(size_of)?.min(b.evaluate(size_of)?)),
            Atom::Max(a, b) => Some(a.evaluate(size_of)?.max(b.evaluate(size_of)?)),
        };
        let of_term =
            |term: &Term| term.atoms.iter().try_fold(term.coefficient, |p, atom| p.checked_mul(of_atom(atom)?));
        polynomial.terms.iter().try_fold(0i64, |sum, term| sum.checked_add(of_term(term)?))
    }

    fn symbolic_terms(self) -> &'static [Term] {
        if let Repr::Symbolic(Interned(polynomial)) = self.0 { &polynomial.terms } else { &[] }
    }

    pub(super) fn terms(self) -> Vec<Term> {
        match self.0 {
            Repr::Constant(coefficient) if coefficient != 0 => vec![Term { atoms: Vec::new(), coefficient }],
            _ => self.symbolic_terms().to_vec(),
        }
    }

    fn atom(atom: Atom) -> Dim {
        Dim::from_terms([Term { atoms: vec![atom], coefficient: 1 }])
    }

    /// The normal form of a sum of terms: like terms merged, the constant last.
    pub(super) fn from_terms(terms: impl IntoIterator<Item = Term>) -> Dim {
        let mut merged = BTreeMap::new();
        for Term { atoms, coefficient } in terms {
            let total: &mut i64 = merged.entry((atoms.is_empty(), atoms)).or_default();
            let Some(sum) = total.checked_add(coefficient) else { return Dim::OVERFLOW };
            *total = sum;
        }
        merged.retain(|_, coefficient| *coefficient != 0);
        let terms: Vec<Term> =
            merged.into_iter().map(|((_, atoms), coefficient)| Term { atoms, coefficient }).collect();
        if terms.iter().all(|term| term.atoms.is_empty()) {
            return terms.first().map_or(0, |term| term.coefficient).into();
        }
        let mut size: usize = terms.iter().map(|term| term.atoms.len().max(1)).sum();
        let mut depth = 0;
        for operand in terms.iter().flat_map(|term| &term.atoms).flat_map(Atom::operands) {
            if let Repr::Symbolic(Interned(inner)) = operand.0 {
                size += inner.size;
                depth = depth.max(inner.depth + 1);
            }
        }
        if depth > limits::DIM_DEPTH {
            return Dim::invalid(Flaw::TooDeep);
        }
        if size > limits::DIM_SIZE {
            return Dim::invalid(Flaw::TooManyTerms);
        }
        // The most negative coefficient has no magnitude to print.
        if terms.iter().any(|term| term.coefficient == i64::MIN) {
            return Dim::OVERFLOW;
        }
        let interned = allowance::intern(Polynomial { terms, size, depth });
        interned.map_or(Dim::invalid(Flaw::TooManyDims), |interned| Dim(Repr::Symbolic(interned)))
    }

    fn invalid(flaw: Flaw) -> Dim {
        Dim(Repr::Invalid(flaw))
    }

    pub(super) fn flaw(self) -> Option<Flaw> {
        if let Repr::Invalid(flaw) = self.0 { Some(flaw) } else { None }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
