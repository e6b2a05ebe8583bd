//! Wires with and without the batch's axis, and the ways of lining them up.

use crate::diagram::{Builder, Diagram, Wire};
use crate::ops::Op;
use crate::types::{Dim, Type};

/// What stands for one wire of the source.
#[derive(Clone, Copy)]
pub(super) struct Value<'g> {
    pub wire: Wire<'g>,
    /// Whether its first axis is the batch's. If not, it is the same for every example.
    pub is_mapped: bool,
}

impl<'g> Value<'g> {
    pub fn mapped(wire: Wire<'g>) -> Self {
        Value { wire, is_mapped: true }
    }

    pub fn shared(wire: Wire<'g>) -> Self {
        Value { wire, is_mapped: false }
    }

    /// The shape for one example.
    pub fn shape(self) -> Vec<Dim> {
        self.wire.shape().split_off(usize::from(self.is_mapped).min(self.wire.rank()))
    }

    /// Ready to broadcast against a mapped wire whose examples have so many axes.
    pub fn aligned(self, rank: usize) -> Wire<'g> {
        if !self.is_mapped {
            return self.wire;
        }
        let own = self.shape();
        self.wire.reshape([vec![self.wire.dim(0)], vec![Dim::ONE; rank.saturating_sub(own.len())], own].concat())
    }
}

/// The builder of a batched diagram or definition, and the size of the batch there.
#[derive(Clone, Copy)]
pub(super) struct Batch<'g> {
    pub g: &'g Builder,
    pub size: Dim,
}

impl<'g> Batch<'g> {
    pub fn ty(self, example: &Type) -> Type {
        example.with_shape([&[self.size], example.shape()].concat())
    }

    pub fn ty_if(self, is_mapped: bool, example: &Type) -> Type {
        if is_mapped { self.ty(example) } else { example.clone() }
    }

    /// An input for each of the diagram's.
    #[track_caller]
    pub fn inputs(self, diagram: &Diagram, is_mapped: &[bool]) -> Vec<Value<'g>> {
        let mut inputs = Vec::new();
        for (port, &is_mapped) in diagram.inputs().iter().zip(is_mapped) {
            inputs.push(Value { wire: self.g.input(port.name(), self.ty_if(is_mapped, port.ty())), is_mapped });
        }
        inputs
    }

    /// With the batch's axis, along which a shared value repeats.
    pub fn for_each(self, value: Value<'g>) -> Wire<'g> {
        if value.is_mapped { value.wire } else { value.wire.broadcast(self.ty(&value.wire.ty()).shape()) }
    }

    pub fn for_each_if(self, is_mapped: bool, value: Value<'g>) -> Wire<'g> {
        if is_mapped { self.for_each(value) } else { value.wire }
    }

    /// `[batch, n, ..]` as `[batch * n, ..]`.
    pub fn merged(self, value: Value<'g>) -> Wire<'g> {
        self.already_merged(value).unwrap_or_else(|| self.for_each(value).reshape(self.merged_shape(value)))
    }

    /// The [merged](Self::merged) wire that a value was made from. Going back to it leaves no reshape between two ops
    /// that would otherwise fuse.
    pub fn already_merged(self, value: Value<'g>) -> Option<Wire<'g>> {
        let result = value.wire.node().filter(|_| value.is_mapped && value.wire.rank() > 1)?;
        let source = self.g.with_graph(|graph| {
            let (label, edge) = graph.producer(result)?;
            matches!(label.op, Op::Reshape(_)).then(|| edge.sources[0])
        })?;
        Some(Wire::new(self.g, Some(source))).filter(|source| source.shape() == self.merged_shape(value))
    }

    fn merged_shape(self, value: Value) -> Vec<Dim> {
        let mut shape = value.shape();
        if let Some(first) = shape.first_mut() {
            *first = self.size * *first;
        }
        shape
    }
}

/// A box of which some operand is mapped.
#[derive(Clone, Copy)]
pub(super) struct Mapped<'a, 'g> {
    pub batch: Batch<'g>,
    pub op: &'a Op,
    pub operands: &'a [Value<'g>],
    /// The types of its operands and results for one example.
    pub takes: &'a [Type],
    pub gives: &'a [Type],
}

impl<'g> Mapped<'_, 'g> {
    /// Which operands are mapped.
    pub fn marks(self) -> Vec<bool> {
        self.operands.iter().map(|operand| operand.is_mapped).collect()
    }

    pub fn apply(self, op: &Op, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        self.batch.g.push_many(op.clone(), operands, self.gives.len())
    }

    /// Gives each result its shape, with the batch's axis in front.
    pub fn shaped(self, results: impl IntoIterator<Item = Wire<'g>>) -> Vec<Wire<'g>> {
        results.into_iter().zip(self.gives).map(|(wire, ty)| wire.reshape(self.batch.ty(ty).shape())).collect()
    }

    /// For an op that takes any leading axes on the operands at `positions`. No other may be mapped.
    pub fn leading(self, op: &Op, positions: &[usize]) -> Option<Vec<Wire<'g>>> {
        Some(self.apply(op, &self.arranged(positions, |value| self.batch.for_each(value))?))
    }

    /// For an op whose operands at `positions`, and results, start with an axis of independent items.
    pub fn merging(self, positions: &[usize]) -> Option<Vec<Wire<'g>>> {
        Some(self.shaped(self.apply(self.op, &self.arranged(positions, |value| self.batch.merged(value))?)))
    }

    fn arranged(self, positions: &[usize], arrange: impl Fn(Value<'g>) -> Wire<'g>) -> Option<Vec<Wire<'g>>> {
        let operand = |(position, &value): (usize, &Value<'g>)| match positions.contains(&position) {
            true => Some(arrange(value)),
            false => (!value.is_mapped).then_some(value.wire),
        };
        self.operands.iter().enumerate().map(operand).collect()
    }
}
