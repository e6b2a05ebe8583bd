//! Elementwise regions, as small programs that know nothing of diagrams.

use super::Ticket;
use crate::ops::Op;
use crate::ops::activation::ActivationFn;
use crate::ops::primitive::{MapOp, Primitive, ReduceOp};
use crate::types::{DType, Type};

/// A function of the elements at one position. Casts aside, its operands and its result are `f32` or `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Function {
    /// The primitive of this name.
    Map(MapOp),
    /// Its operand, which may have any dtype, as an `f32`.
    Cast,
    /// A cast of an `f32` to `f16`, `bf16`, `u8` or `i8`. Only a [`Cast`](Self::Cast) reads it, or it is the result.
    Narrow(DType),
    /// The op `relu`.
    Relu,
    /// The op `rsqrt`.
    Rsqrt,
    /// The op `sigmoid`.
    Sigmoid,
    /// The op `silu`.
    Silu,
    /// The op `gelu`.
    Gelu,
    /// The op `gelu` with `approximate` set.
    GeluTanh,
}

impl Function {
    /// What an op computes, if a formula can.
    pub(super) fn of<'a>(op: &Op, mut operands: impl Iterator<Item = &'a Type>) -> Option<Function> {
        let function = match op {
            Op::Activation(activation) => match activation.kind {
                ActivationFn::Relu => Function::Relu,
                ActivationFn::Rsqrt => Function::Rsqrt,
                ActivationFn::Sigmoid => Function::Sigmoid,
                ActivationFn::Silu => Function::Silu,
            },
            Op::Gelu(gelu) if gelu.approximate => Function::GeluTanh,
            Op::Gelu(_) => Function::Gelu,
            Op::Lowered(lowered) => match lowered.primitive {
                Primitive::Map(op) => Function::Map(op),
                Primitive::Cast if lowered.result.dtype() == DType::F32 => return Some(Function::Cast),
                Primitive::Cast
                    if matches!(lowered.result.dtype(), DType::F16 | DType::BF16 | DType::U8 | DType::I8) =>
                {
                    Function::Narrow(lowered.result.dtype())
                }
                _ => return None,
            },
            _ => return None,
        };
        let takes_bool = matches!(function, Function::Map(_));
        operands.all(|ty| ty.dtype() == DType::F32 || takes_bool && ty.dtype() == DType::Bool).then_some(function)
    }
}

/// One step of a [`Formula`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Term {
    /// What it computes.
    pub function: Function,
    /// What from: the formula's inputs are numbered first, and then the terms before this one.
    pub operands: Vec<usize>,
}

/// A function of the elements at one position of some tensors, which broadcast as in NumPy.
#[derive(Clone, Debug)]
pub struct Formula {
    pub(super) inputs: Vec<Type>,
    pub(super) terms: Vec<Term>,
    pub(super) result: Type,
}

impl Formula {
    /// The inputs' types, before they broadcast.
    pub fn input_types(&self) -> &[Type] {
        &self.inputs
    }

    /// The steps, in order. The last one is the result.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The result's type, to whose shape the inputs broadcast.
    pub fn result_type(&self) -> &Type {
        &self.result
    }
}

/// What a [`Region`] may end in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reduction {
    /// What it computes.
    pub op: ReduceOp,
    /// How many of the last axes it is over.
    pub axes: usize,
}

/// Elementwise work that is one kernel. Its operands are the formula's inputs, and it has one result.
#[derive(Clone, Debug)]
pub struct Region {
    pub(super) formula: Formula,
    pub(super) reduction: Option<Reduction>,
    pub(crate) ticket: Ticket,
}

impl Region {
    /// What it computes for each position.
    pub fn formula(&self) -> &Formula {
        &self.formula
    }

    /// How the formula's `f32` result is then reduced. There is always an input of the formula's whole shape then.
    /// `None` unless the compiler [`reduces`](super::Compiler::reduces).
    pub fn reduction(&self) -> Option<Reduction> {
        self.reduction
    }
}
