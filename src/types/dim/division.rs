//! Dividing dims, so that equal quotients have one normal form where they can.

use super::{Atom, Dim, Flaw, Repr, Term};
use crate::limits;

impl Dim {
    /// Division that rounds down, as Python's `//`.
    pub fn floor_div(self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        match (self.0, divisor.0) {
            (Repr::Invalid(flaw), _) | (_, Repr::Invalid(flaw)) => Dim::invalid(flaw),
            (_, Repr::Constant(0)) => Dim::invalid(Flaw::DivisionByZero),
            (Repr::Constant(a), Repr::Constant(b)) => floor_div(a, b).map_or(Dim::OVERFLOW, Dim::from),
            (_, Repr::Constant(b)) if b < 0 => (-self).floor_div(-divisor),
            (_, Repr::Constant(b)) => self.floor_div_by_positive(b),
            _ => self.exact_div(divisor).unwrap_or_else(|| Dim::atom(Atom::FloorDiv(self, divisor))),
        }
    }

    /// Division that rounds up, in the form that a window's places have, so that `x[::2]` matches a stride of 2.
    pub(crate) fn ceil_div(self, divisor: i64) -> Dim {
        (self - divisor.signum()).floor_div(divisor) + 1
    }

    /// Takes whole multiples out of the division, and merges nested ones, so that equal quotients look equal.
    fn floor_div_by_positive(self, divisor: i64) -> Dim {
        let part = |of: fn(i64, i64) -> i64| {
            Dim::from_terms(
                self.terms().into_iter().map(|term| Term { coefficient: of(term.coefficient, divisor), ..term }),
            )
        };
        let (whole, rest) = (part(i64::div_euclid), part(i64::rem_euclid));
        if rest.constant().is_some() {
            return whole;
        }
        if rest.flaw().is_some() {
            return rest;
        }
        // `(2*n + 1)//4` is `n//2`.
        let terms = rest.terms();
        let common = terms
            .iter()
            .filter(|term| !term.atoms.is_empty())
            .fold(divisor, |common, term| gcd(common, term.coefficient));
        if common > 1 {
            return whole + rest.floor_div_by_positive(common).floor_div(divisor / common);
        }
        if let Some(quotient) = rest.floor_div_within_clamp(divisor) {
            return whole + quotient;
        }
        // `(n//2 + m)//3` is `(n + 2*m)//6`.
        for term in &terms {
            if let ([Atom::FloorDiv(inner, by)], 1) = (&term.atoms[..], term.coefficient)
                && by.constant().is_some()
            {
                let others = rest - Dim::from_terms([term.clone()]);
                return whole + (*inner + others * *by).floor_div(*by * divisor);
            }
        }
        whole + Dim::atom(Atom::FloorDiv(rest, divisor.into()))
    }

    /// The polynomial that gives `self` when multiplied by `divisor`, if there is one.
    pub(crate) fn exact_div(self, divisor: Dim) -> Option<Dim> {
        let leading = |dim: Dim| dim.terms().into_iter().max_by_key(|term| (term.atoms.len(), term.atoms.clone()));
        let by = leading(divisor)?;
        let mut rest = self;
        let mut quotient = Dim::ZERO;
        // Long division: each step cancels the leading term of what is left.
        for _ in 0..limits::DIM_SIZE {
            if rest == Dim::ZERO {
                return Some(quotient);
            }
            let step = Dim::from_terms([leading(rest)?.divided_by(&by)?]);
            rest = rest - step * divisor;
            quotient = quotient + step;
        }
        None
    }
}

pub(super) fn floor_div(a: i64, b: i64) -> Option<i64> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
