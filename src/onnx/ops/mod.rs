//! A rule for each ONNX op, a file for each family.

mod activation;
mod attention;
mod control;
mod conv;
mod einsum;
mod elementwise;
mod gather;
mod linear;
mod loss;
mod norm;
mod pool;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod shape;
mod slice;
mod source;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::node::Node;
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
}

impl Recipe {
    pub fn apply<'g>(&self, n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
        Ok(vec![match self {
            Recipe::Map(map) => map(n.input(0)).cast(n.input(0).dtype()),
            Recipe::Float(rule) => rule(n, fit::widened(n.input(0)))?.cast(n.input(0).dtype()),
            Recipe::Zip(zip) => {
                let [a, b] = fit::aligned([n.input(0), n.input(1)]);
                zip(a, b)
            }
            Recipe::One(rule) => rule(n)?,
            Recipe::Many(rule) => return rule(n),
        }])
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
    loss::OPS,
    norm::OPS,
    pool::OPS,
    quantize::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    shape::OPS,
    slice::OPS,
    source::OPS,
];

pub(super) fn all() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(node: &proto::Node) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, &Entry>> = LazyLock::new(|| all().map(|entry| (entry.0, entry)).collect());
    BY_NAME.get(node.op.as_str()).copied().filter(|_| proto::is_standard(&node.domain))
}

/// Why an op has no rule.
pub(super) fn refusal(node: &proto::Node) -> Error {
    let why = match node.op.as_str() {
        _ if !proto::is_standard(&node.domain) => "is not a standard op, and the model does not define it",
        "NonZero" | "Unique" | "Compress" | "NonMaxSuppression" | "Loop" => {
            "gives a size that depends on computed data"
        }
        op if op.starts_with("Random") || matches!(op, "Bernoulli" | "Multinomial") => {
            "is random, and diagrams are pure"
        }
        op if op.contains("Sequence") || op.starts_with("Optional") => "works on values that are not tensors",
        _ => "is not supported",
    };
    error!(Unsupported, "{why}")
}
