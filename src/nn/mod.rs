//! Common layers, with params named and laid out as PyTorch's.

use crate::{Dim, Scope, Wire};

/// `x @ weight.T + bias`, with `weight` of `[outputs, inputs]`.
#[track_caller]
pub fn linear<'g>(p: Scope<'g>, x: Wire<'g>, outputs: impl Into<Dim>) -> Wire<'g> {
    let outputs = outputs.into();
    linear_no_bias(p, x, outputs) + p.param("bias", [outputs])
}

/// `x @ weight.T`, with `weight` of `[outputs, inputs]`.
#[track_caller]
pub fn linear_no_bias<'g>(p: Scope<'g>, x: Wire<'g>, outputs: impl Into<Dim>) -> Wire<'g> {
    x.matmul(p.param("weight", (outputs.into(), x.dim(-1))).t())
}
