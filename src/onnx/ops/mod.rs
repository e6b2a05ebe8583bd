//! A rule for each ONNX op, a file for each family.

mod activation;
mod attention;
mod control;
mod conv;
mod einsum;
mod elementwise;
mod gather;
mod linear;
mod linear_attention;
mod loops;
mod loss;
mod microsoft;
mod ml;
mod norm;
mod pool;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod selection;
mod sequence;
mod shape;
mod signal;
mod slice;
mod source;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::node::Node;
use super::sequence::Sequence;
use super::walk::Slot;
use super::{fit, proto};
use crate::diagram::Wire;
use crate::error::{Error, Result, error};

/// What a family's file needs.
mod prelude {
    pub(super) use super::Family;
    pub(super) use super::Recipe::*;
    pub(super) use crate::diagram::{Wire, check};
    pub(super) use crate::error::{Result, bail, ensure};
    pub(super) use crate::onnx::fit::{self, widened};
    pub(super) use crate::onnx::node::{Node, lacks, only};
    pub(super) use crate::ops::reduce::keepdims;
    pub(super) use crate::ops::slice::step;
    pub(super) use crate::types::{DType, Dim, Scalar};
}

/// How an op is written in marline's.
pub(super) enum Recipe {
    /// A function of the one input, in that input's dtype.
    Map(for<'g> fn(Wire<'g>) -> Wire<'g>),
    /// A function of the first input and the attributes. Halves compute in `f32`, and the result has the input's dtype.
    Float(for<'g> fn(&Node<'_, 'g>, Wire<'g>) -> Result<Wire<'g>>),
    /// A function of two inputs that broadcast.
    Zip(for<'g> fn(Wire<'g>, Wire<'g>) -> Wire<'g>),
    One(for<'g> fn(&Node<'_, 'g>) -> Result<Wire<'g>>),
    Many(for<'g> fn(&Node<'_, 'g>) -> Result<Vec<Wire<'g>>>),
    /// A rule whose one result is a sequence.
    List(for<'g> fn(&Node<'_, 'g>) -> Result<Sequence<'g>>),
}

impl Recipe {
    pub fn apply<'g>(&self, n: &Node<'_, 'g>) -> Result<Vec<Slot<'g>>> {
        let slot = |wire| Slot::Wire(n.sheet.as_literal(wire).unwrap_or(wire));
        Ok(vec![slot(match self {
            Recipe::Map(map) => map(n.input(0)).cast(n.input(0).dtype()),
            Recipe::Float(rule) => rule(n, fit::widened(n.input(0)))?.cast(n.input(0).dtype()),
            Recipe::Zip(zip) => {
                let [a, b] = fit::aligned([n.input(0), n.input(1)]);
                zip(a, b)
            }
            Recipe::One(rule) => rule(n)?,
            Recipe::Many(rule) => return Ok(rule(n)?.into_iter().map(slot).collect()),
            Recipe::List(rule) => {
                let sequence = rule(n)?;
                let mut sequences = n.sheet.sequences.borrow_mut();
                sequences.push(sequence);
                return Ok(vec![Slot::Sequence(sequences.len() - 1)]);
            }
        })])
    }
}

type Entry = (&'static str, Recipe);
type Family = &'static [Entry];

const FAMILIES: &[Family] = &[
    activation::OPS,
    attention::OPS,
    control::OPS,
    conv::OPS,
    einsum::OPS,
    elementwise::OPS,
    gather::OPS,
    linear::OPS,
    linear_attention::OPS,
    loops::OPS,
    loss::OPS,
    microsoft::attention::OPS,
    microsoft::fused::OPS,
    microsoft::quantized::OPS,
    ml::features::OPS,
    ml::linear::OPS,
    ml::trees::OPS,
    norm::OPS,
    pool::OPS,
    quantize::OPS,
    random::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sampling::OPS,
    selection::OPS,
    sequence::OPS,
    shape::OPS,
    signal::OPS,
    slice::OPS,
    source::OPS,
];

pub(super) fn all() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(node: &proto::Node) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, &Entry>> = LazyLock::new(|| all().map(|entry| (entry.0, entry)).collect());
    BY_NAME.get(node.full_op().as_str()).copied()
}

/// Why an op has no rule.
pub(super) fn refusal(node: &proto::Node) -> Error {
    let is_known = proto::is_standard(&node.domain) || matches!(node.domain.as_str(), "com.microsoft" | "ai.onnx.ml");
    let why = if is_known { "is not supported" } else { "is not a standard op, and the model does not define it" };
    error!(Unsupported, "{why}")
}
