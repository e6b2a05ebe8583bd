//! Einstein summation, in which one size may go by several names.

use super::prelude::*;
use crate::ops::einsum::Equation;

pub(super) const OPS: Family = &[("Einsum", Float(|n, _| einsum(n)))];

fn einsum<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let operands: Vec<Wire> = n.inputs().into_iter().map(widened).collect();
    let equation = Equation::parse(&n.text("equation").ok_or_else(|| lacks("equation"))?, &operands)?;
    let shapes = equation.shapes(&operands, fit::joint);
    let stretched = operands.iter().zip(shapes).map(|(&x, shape)| fit::stretchable(x, &shape).broadcast(shape));
    Ok(equation.apply(&Vec::from_iter(stretched)))
}
