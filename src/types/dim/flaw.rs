//! Why a dim has no value. Arithmetic passes the first flaw on, and whatever takes the dim reports it.

use std::fmt;

use crate::limits;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::types) enum Flaw {
    Overflow,
    DivisionByZero,
    BadName,
    BadText,
    TooManyTerms,
    TooDeep,
    /// The load or build has spent its [`Allowance`](super::Allowance).
    TooManyDims,
}

/// Words that follow "a size that".
impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flaw::Overflow => write!(f, "overflows 64 bits"),
            Flaw::DivisionByZero => write!(f, "divides by zero"),
            Flaw::BadName => write!(f, "misnames a symbol: a name is a letter or `_`, then letters, digits and `_`"),
            Flaw::BadText => write!(f, "comes from text that is no dim; `str::parse` says why"),
            Flaw::TooManyTerms => write!(f, "passes the limit of {} terms and factors", limits::DIM_SIZE),
            Flaw::TooDeep => write!(f, "nests deeper than the limit of {}", limits::DIM_DEPTH),
            Flaw::TooManyDims => write!(
                f,
                "passes the limit of {} terms and factors in all the dims of one load or build",
                limits::DIM_ALLOWANCE
            ),
        }
    }
}
