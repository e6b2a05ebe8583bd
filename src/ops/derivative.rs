//! What the ops' derivative rules share.

use super::prelude::*;

/// A box as the reverse sweep meets it. Its operands have been promoted already.
#[derive(Clone, Copy)]
pub(crate) struct Reverse<'a, 'g> {
    pub operands: &'a [Wire<'g>],
    pub results: &'a [Wire<'g>],
    /// The gradient that has reached each result.
    pub seeds: &'a [Wire<'g>],
}

impl<'g> Reverse<'_, 'g> {
    /// The first operand, the first result and its gradient.
    pub fn first(self) -> (Wire<'g>, Wire<'g>, Wire<'g>) {
        (self.operands[0], self.results[0], self.seeds[0])
    }
}

/// What an op passes back to its operands.
pub(crate) enum Derivative<'g> {
    /// Whatever its definition does.
    OfDefinition,
    /// A gradient for each of the first operands, where it is not zero. One may have the shape and dtype that its
    /// operand was broadcast and promoted to: the sweep undoes both, and drops those that nobody needs.
    Gradients(Vec<Option<Wire<'g>>>),
}

impl<'g> Derivative<'g> {
    pub const ZERO: Derivative<'g> = Derivative::Gradients(Vec::new());

    pub fn of(gradients: impl IntoIterator<Item = impl Into<Option<Wire<'g>>>>) -> Derivative<'g> {
        Derivative::Gradients(gradients.into_iter().map(Into::into).collect())
    }
}

impl<'g> Wire<'g> {
    /// The adjoint of broadcasting and promoting a wire of type `ty`.
    pub(crate) fn summed_to(self, ty: &Type) -> Wire<'g> {
        let (shape, added) = (self.shape(), self.rank().saturating_sub(ty.rank()));
        let stretched = |&axis: &usize| axis < added || ty.shape()[axis - added] == Dim::ONE && shape[axis] != Dim::ONE;
        let axes: Vec<i64> = (0..shape.len()).filter(stretched).map(|axis| axis as i64).collect();
        let total = match axes.len() {
            0 => self,
            count if count == added => self.sum(axes),
            _ => {
                let kept = self.sum(super::reduce::keepdims(axes));
                kept.reshape(kept.shape().get(added..).unwrap_or_default())
            }
        };
        total.cast(ty.dtype()).conform(ty)
    }

    pub(crate) fn reversed(self, axis: i64) -> Wire<'g> {
        self.slice(axis, super::slice::step(.., -1))
    }

    /// One where this wire is zero, so that it can be divided by.
    pub(super) fn or_one(self) -> Wire<'g> {
        self.eq(0).select(1, self)
    }
}

/// For each factor, the product of the others in its group, with no division by zero. `sum` and `product` give each
/// element its group's total.
pub(super) fn product_of_others<'g>(
    factors: Wire<'g>,
    sum: impl Fn(Wire<'g>) -> Wire<'g>,
    product: impl Fn(Wire<'g>) -> Wire<'g>,
) -> Wire<'g> {
    let (is_zero, sum_of_others) = (factors.eq(0), |x: Wire<'g>| sum(x) - x);
    let other_zeros = sum_of_others(is_zero.cast(DType::I64));
    // A lone zero among the others enters as itself, not as a literal, which keeps the second derivative.
    let zeros = other_zeros.eq(1).select(sum_of_others(is_zero.select(factors, 0)), other_zeros.eq(0));
    product(factors.or_one()) / factors.or_one() * zeros
}
