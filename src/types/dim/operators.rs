//! Writing dims as ordinary Rust: from numbers and text, and with `+`, `-` and `*`.

use std::ops::{Add, Mul, Neg, Sub};

use super::{Dim, Flaw, Repr, Term};
use crate::limits;
use crate::types::parse;

impl From<i64> for Dim {
    fn from(value: i64) -> Dim {
        Dim(Repr::Constant(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Dim {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Dim {
        i64::try_from(value).map_or(Dim::OVERFLOW, Dim::from)
    }
}

/// A symbol or an expression. Text that does not parse gives a dim that every op refuses; `str::parse` says why.
impl From<&str> for Dim {
    fn from(text: &str) -> Dim {
        parse::unchecked(text).unwrap_or(Dim::invalid(Flaw::BadText))
    }
}

impl Dim {
    fn plus(self, other: Dim) -> Dim {
        match (self.0, other.0) {
            (Repr::Invalid(flaw), _) | (_, Repr::Invalid(flaw)) => Dim::invalid(flaw),
            (Repr::Constant(a), Repr::Constant(b)) => a.checked_add(b).map_or(Dim::OVERFLOW, Dim::from),
            (_, Repr::Constant(0)) => self,
            (Repr::Constant(0), _) => other,
            _ => Dim::from_terms(self.terms().into_iter().chain(other.terms())),
        }
    }

    fn times(self, other: Dim) -> Dim {
        match (self.0, other.0) {
            (Repr::Invalid(flaw), _) | (_, Repr::Invalid(flaw)) => return Dim::invalid(flaw),
            (Repr::Constant(a), Repr::Constant(b)) => return a.checked_mul(b).map_or(Dim::OVERFLOW, Dim::from),
            (_, Repr::Constant(1)) => return self,
            (Repr::Constant(1), _) => return other,
            _ => {}
        }
        let (left, right) = (self.terms(), other.terms());
        if left.len() * right.len() > 4 * limits::DIM_SIZE {
            return Dim::invalid(Flaw::TooManyTerms);
        }
        let products = left.iter().flat_map(|a| right.iter().map(move |b| a.times(b)));
        products.collect::<Option<Vec<_>>>().map_or(Dim::OVERFLOW, Dim::from_terms)
    }
}

impl<T: Into<Dim>> Add<T> for Dim {
    type Output = Dim;

    fn add(self, other: T) -> Dim {
        self.plus(other.into())
    }
}

impl<T: Into<Dim>> Sub<T> for Dim {
    type Output = Dim;

    fn sub(self, other: T) -> Dim {
        self.plus(other.into().neg())
    }
}

impl<T: Into<Dim>> Mul<T> for Dim {
    type Output = Dim;

    fn mul(self, other: T) -> Dim {
        self.times(other.into())
    }
}

/// A number on the left: `2 * n`.
macro_rules! number_first {
    ($($operator:ident::$method:ident),*) => {$(
        impl $operator<Dim> for i64 {
            type Output = Dim;

            fn $method(self, other: Dim) -> Dim {
                Dim::from(self).$method(other)
            }
        }
    )*};
}

number_first!(Add::add, Sub::sub, Mul::mul);

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self.times(Dim::from(-1))
    }
}

// These two gather their terms first, since every partial result would be interned for good.
impl std::iter::Sum for Dim {
    fn sum<I: Iterator<Item = Dim>>(dims: I) -> Dim {
        let (mut terms, mut number) = (Vec::new(), Dim::ZERO);
        for dim in dims {
            match dim.symbolic_terms() {
                [] => number = number + dim,
                more => terms.extend_from_slice(more),
            }
        }
        if terms.is_empty() || number.flaw().is_some() {
            return number;
        }
        Dim::from_terms(terms.into_iter().chain(number.terms()))
    }
}

impl std::iter::Product for Dim {
    fn product<I: Iterator<Item = Dim>>(dims: I) -> Dim {
        let (mut atoms, mut rest) = (Vec::new(), Dim::ONE);
        for dim in dims {
            if let [term] = dim.symbolic_terms() {
                atoms.extend_from_slice(&term.atoms);
                rest = rest * term.coefficient;
            } else {
                rest = rest * dim;
            }
        }
        atoms.sort();
        if atoms.is_empty() { rest } else { rest * Dim::from_terms([Term { atoms, coefficient: 1 }]) }
    }
}
