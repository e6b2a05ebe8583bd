//! A wire under construction. Its methods for each op sit with that op.

use std::fmt;

use open_hypergraphs::lax::NodeId;

use super::{Builder, check};
use crate::error::error;
use crate::limits;
use crate::ops::Op;
use crate::types::{DType, Dim, Scalar, Type};

/// A typed value in a diagram that is being built. Using it twice copies it; not using it discards it.
///
/// `+ - * / %`, `& | ^`, `-x` and `!x` are the ops `add`, `sub`, `mul`, `div`, `mod`, `and`, `or`, `xor`, `neg` and
/// `not`. Negative axes count from the end.
#[derive(Clone, Copy)]
pub struct Wire<'g> {
    builder: &'g Builder,
    /// `None` for the result of a mistake.
    node: Option<NodeId>,
}

impl<'g> Wire<'g> {
    pub(crate) fn new(builder: &'g Builder, node: Option<NodeId>) -> Wire<'g> {
        Wire { builder, node }
    }

    pub(crate) fn node(self) -> Option<NodeId> {
        self.node
    }

    /// The builder that this wire belongs to.
    pub fn builder(self) -> &'g Builder {
        self.builder
    }

    /// The inferred type. After a mistake it means nothing, but has every axis that the caller might index.
    pub fn ty(self) -> Type {
        let graph = &self.builder.state.borrow().graph;
        match self.node.filter(|node| node.0 < graph.wire_count()) {
            Some(node) => graph.ty(node).clone(),
            None => Type::new(DType::F32, [Dim::ONE; limits::RANK]),
        }
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.ty().dtype()
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.ty().rank()
    }

    /// The size of each axis.
    pub fn shape(self) -> Vec<Dim> {
        self.ty().shape().to_vec()
    }

    /// The sizes of a wire of known rank: `let [batch, length, width] = x.shape_n()`.
    #[track_caller]
    pub fn shape_n<const N: usize>(self) -> [Dim; N] {
        let shape =
            self.shape().try_into().map_err(|_| error!(Shape, "expected {N} axes, but the wire is {}", self.ty()));
        self.builder.attempt(shape).unwrap_or([Dim::ONE; N])
    }

    /// The size of one axis.
    #[track_caller]
    pub fn dim(self, axis: i64) -> Dim {
        self.ty().shape().get(self.axis(axis)).copied().unwrap_or(Dim::ONE)
    }

    /// An axis counted from the front.
    #[track_caller]
    pub(crate) fn axis(self, axis: i64) -> usize {
        self.builder.attempt(check::axis(axis, self.rank()).map_err(|cause| cause.in_op("dim"))).unwrap_or(0)
    }

    /// Gives the wire a name for graph files, errors and drawings. Inputs and params keep theirs.
    pub fn named(self, name: &str) -> Wire<'g> {
        if let Some(node) = self.node {
            self.builder.with_graph(|graph| graph.suggest_name(node, Some(&name.into())));
        }
        self
    }

    /// Applies an op to this wire and `others`.
    #[track_caller]
    pub(crate) fn then(self, op: impl Into<Op>, others: &[Wire<'g>]) -> Wire<'g> {
        self.builder.push(op, &[&[self], others].concat())
    }
}

impl fmt::Debug for Wire<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wire({})", self.ty())
    }
}

/// A [`Wire`] or a Rust number. A number takes the dtype of the wire beside it where it fits: `x * 0.5` keeps `f16`.
pub trait Operand<'g>: Copy + IntoWire<'g> {}

/// Unnameable outside the crate, which seals [`Operand`].
pub trait IntoWire<'g> {
    #[track_caller]
    fn beside(self, neighbour: Wire<'g>) -> Wire<'g>;
    fn as_wire(&self) -> Option<Wire<'g>>;
}

impl<'g, T: Copy + IntoWire<'g>> Operand<'g> for T {}

impl<'g> IntoWire<'g> for Wire<'g> {
    fn beside(self, _: Wire<'g>) -> Wire<'g> {
        self
    }

    fn as_wire(&self) -> Option<Wire<'g>> {
        Some(*self)
    }
}

impl<'g, T: Into<Scalar>> IntoWire<'g> for T {
    fn beside(self, neighbour: Wire<'g>) -> Wire<'g> {
        let value = self.into();
        neighbour.builder.full(value.dtype_beside(neighbour.dtype()), (), value)
    }

    fn as_wire(&self) -> Option<Wire<'g>> {
        None
    }
}
