//! Elementwise primitives.

use super::array::Array;
use super::elements::{Reader, generate};
use super::number::Number;
use super::unsupported;
use crate::error::Result;
use crate::interpreter::Call;
use crate::ops::primitive::MapOp;
use crate::tensor::Tensor;

pub(super) fn cast<N: Number>(x: &Array, call: &Call) -> Result<Tensor> {
    each::<N>(|element| element, x, call)
}

pub(super) fn unary<N: Number>(op: MapOp, x: &Array, call: &Call) -> Result<Tensor> {
    each(N::unary(op, x.dtype()).ok_or_else(|| unsupported(op, x.dtype()))?, x, call)
}

fn each<N: Number>(function: fn(N) -> N, x: &Array, call: &Call) -> Result<Tensor> {
    let x = x.to_tensor()?;
    let x = Reader::new(&x);
    generate(call, |position| function(x.at(position)))
}

pub(super) fn binary<N: Number>(op: MapOp, a: &Array, b: &Array, call: &Call) -> Result<Tensor> {
    let function: fn(N, N) -> N = match op {
        MapOp::Add => N::add,
        MapOp::Sub => N::sub,
        MapOp::Mul => N::mul,
        MapOp::Maximum => N::maximum,
        MapOp::Minimum => N::minimum,
        MapOp::Eq => |a, b| truth(a == b),
        MapOp::Ne => |a, b| truth(a != b),
        MapOp::Lt => |a, b| truth(a < b),
        MapOp::Le => |a, b| truth(a <= b),
        _ => N::binary(op).ok_or_else(|| unsupported(op, a.dtype()))?,
    };
    let (a, b) = (a.to_tensor()?, b.to_tensor()?);
    let (left, right) = (Reader::<N>::new(&a), Reader::<N>::new(&b));
    if b.dtype().is_integer() {
        (0..b.len()).try_for_each(|position| right.at(position).admit(op))?;
    }
    generate(call, |position| function(left.at(position), right.at(position)))
}

fn truth<N: Number>(holds: bool) -> N {
    if holds { N::ONE } else { N::ZERO }
}
