//! Facts about sizes that an op needs and the checker cannot prove.

use std::fmt;

use super::Dim;

/// Something that must hold of the symbols. It is tested as soon as they are bound: before any kernel runs,
/// unless one is computed from data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub(crate) left: Dim,
    pub(crate) relation: Relation,
    pub(crate) right: Dim,
    /// The op that needs it.
    pub(crate) op: &'static str,
    /// What the op needs, as words that follow "needs": "an axis that is not empty".
    pub(crate) need: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Equals,
    AtLeast,
    Divides,
}

impl Condition {
    /// Whether it holds for all sizes or for none; `None` if that depends on them, or is not proved.
    pub(crate) fn decide(&self) -> Option<bool> {
        let (left, right) = (self.left, self.right);
        let exceeds = |a: Dim, b: Dim| a.is_at_least(b + 1);
        match self.relation {
            Relation::Equals if left == right => Some(true),
            Relation::Equals => (exceeds(left, right) || exceeds(right, left)).then_some(false),
            Relation::AtLeast if left.is_at_least(right) => Some(true),
            Relation::AtLeast => exceeds(right, left).then_some(false),
            Relation::Divides if right == Dim::ZERO || right.exact_div(left).is_some() => Some(true),
            Relation::Divides => left.constant().and(right.constant()).map(|_| false),
        }
    }

    pub(crate) fn holds(&self, size_of: &dyn Fn(&str) -> Option<i64>) -> bool {
        let (Some(left), Some(right)) = (self.left.evaluate(size_of), self.right.evaluate(size_of)) else {
            return false;
        };
        match self.relation {
            Relation::Equals => left == right,
            Relation::AtLeast => left >= right,
            Relation::Divides => right == 0 || right.checked_rem(left) == Some(0),
        }
    }

    pub(crate) fn symbols(&self) -> Vec<&'static str> {
        [self.left.symbols(), self.right.symbols()].concat()
    }

    pub(crate) fn substitute(&self, by: &dyn Fn(&str) -> Option<Dim>) -> Condition {
        Condition { left: self.left.substitute(by), right: self.right.substitute(by), ..*self }
    }

    /// Why it is needed, such as `max needs an axis that is not empty`.
    pub fn reason(&self) -> String {
        format!("{} needs {}", self.op, self.need)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = match self.relation {
            Relation::Equals => "==",
            Relation::AtLeast => ">=",
            Relation::Divides => "divides",
        };
        write!(f, "{} {relation} {}", self.left, self.right)
    }
}
