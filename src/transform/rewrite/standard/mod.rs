//! The equations that marline applies unasked. They gather simple ops into the derived ops that backends have kernels
//! for, however a model's author or exporter spelt those out.

mod activations;
mod attention;
mod norms;
mod transposes;

use std::sync::LazyLock;

use super::{Match, Rewrite};
use crate::diagram::Wire;
use crate::ops::{Op, Site};
use crate::types::DType;

impl Rewrite {
    /// The equations that marline applies by itself, on importing an ONNX model and on preparing a program for a
    /// backend that has kernels for whole ops. They recognise norms, softmax, gated activations and attention.
    pub fn standard() -> &'static [Rewrite] {
        static RULES: LazyLock<Vec<Rewrite>> =
            LazyLock::new(|| [activations::rules(), norms::rules(), attention::rules(), transposes::rules()].concat());
        &RULES
    }
}

/// A rule that gathers ops into one. It is for `f32` alone: in a half type each op's rounding would show, and in
/// `f64` the digits that a literal such as √2 lacks. It leaves ops whose results are needed anyway.
fn gathering(
    name: &str,
    arity: usize,
    left: impl for<'g> Fn(&[Wire<'g>]) -> Wire<'g> + Send + Sync + 'static,
    right: impl for<'g> Fn(&Match<'_, 'g>, &[Wire<'g>]) -> Option<Wire<'g>> + Send + Sync + 'static,
) -> Rewrite {
    Rewrite::of_slices(name, arity, left, move |found, operands| {
        let is_f32 = found.result_type().dtype() == DType::F32 && operands[0].dtype() == DType::F32;
        if is_f32 && !found.is_shared() { right(found, operands) } else { None }
    })
}

/// Recognises an op of one operand from one of its spellings.
fn spelling(op: impl Into<Op>, left: impl for<'g> Fn(Wire<'g>) -> Wire<'g> + Send + Sync + 'static) -> Rewrite {
    let op = op.into();
    gathering(
        op.name(),
        1,
        move |operands| left(operands[0]),
        move |_, operands| Some(operands[0].then(op.clone(), &[])),
    )
}

/// Recognises a derived op of one operand, which keeps that one's type, from its own definition.
fn definition(op: impl Into<Op>) -> Rewrite {
    let op = op.into();
    spelling(op.clone(), move |x| op.rule().define(Site { g: x.builder(), results: &[x.ty()] }, &[x])[0])
}
