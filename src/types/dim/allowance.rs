//! How many dims one load or build may make.
//!
//! Dims are never freed, so without a bound a small file of dims that multiply out could fill the memory. A dim costs
//! the same whether or not the process has it already, so no graph's fate depends on those before it.

use std::cell::RefCell;
use std::collections::HashSet;

use super::interned::{Interned, Polynomial};
use crate::limits;

#[derive(Default)]
pub(crate) struct Allowance {
    paid: HashSet<Interned>,
    /// In terms and factors.
    spent: usize,
}

thread_local! {
    static PAYER: RefCell<Option<Allowance>> = const { RefCell::new(None) };
}

impl Allowance {
    /// Charges the dims that `work` makes to this allowance, unless a load or build around it is paying already.
    pub fn pay_for<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if PAYER.with_borrow(Option::is_some) {
            return work();
        }
        PAYER.set(Some(std::mem::take(self)));
        let _loan = Loan(self);
        work()
    }
}

/// Takes the allowance back from the thread, after a panic too.
struct Loan<'a>(&'a mut Allowance);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *self.0 = PAYER.take().unwrap_or_default();
    }
}

/// The one copy of this polynomial; `None` once the allowance that is paying has run out.
pub(super) fn intern(polynomial: Polynomial) -> Option<Interned> {
    PAYER.with_borrow_mut(|payer| {
        let Some(allowance) = payer else { return Some(Interned::new(polynomial)) };
        if allowance.spent > limits::DIM_ALLOWANCE {
            return None;
        }
        let interned = Interned::new(polynomial);
        if allowance.paid.insert(interned) {
            allowance.spent += interned.0.terms.iter().map(|term| term.atoms.len().max(1)).sum::<usize>();
        }
        Some(interned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Dim;

    #[test]
    fn an_allowance_pays_once_for_each_dim_and_stops_no_other() {
        let (a, b) = (Dim::symbol("a"), Dim::symbol("b"));
        let known_before = a * b;
        let mut allowance = Allowance { spent: limits::DIM_ALLOWANCE - 2, ..Allowance::default() };
        assert_eq!(allowance.pay_for(|| [a * b, b * a]), [known_before; 2]);
        assert_eq!(allowance.spent, limits::DIM_ALLOWANCE);
        let inner = allowance.pay_for(|| Allowance::default().pay_for(|| a + b + 1));
        assert!(inner.validate().is_err());
        assert!(Allowance::default().pay_for(|| a + b + 1).validate().is_ok());
    }
}
