//! Shapes that a model computes from data. Only the elements that have to be are bound to symbols, so the others stay
//! the dims that they were.

use std::collections::HashSet;

use super::facts::{self, Fact};
use super::fit;
use super::sheet::{Producer, Sheet};
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::elementwise::BinaryFn;
use crate::types::{DType, Dim};

/// A size with more computed symbols, such as the sum of a count for each class, gets one symbol of its own.
const MOST_SYMBOLS: usize = 4;

/// Whether a box is one of those that exporters put shapes together with.
fn assembles(Producer { op, operands, .. }: &Producer, result: Wire) -> bool {
    let is_list = result.ty().count() != Dim::ONE;
    let assembles = match op {
        Op::Reshape(_) | Op::Squeeze(_) | Op::Broadcast(_) | Op::Concat(_) => true,
        Op::Cast(_) => matches!(operands[0].dtype(), DType::I32 | DType::I64) && result.dtype() == DType::I64,
        Op::Where(_) | Op::Slice(_) | Op::Transpose(_) => is_list,
        Op::Binary(binary) => is_list && binary.kind == BinaryFn::Eq,
        _ => false,
    };
    assembles && operands.iter().all(|operand| facts::is_small(&operand.ty()) && !operand.dtype().is_float())
}

impl<'g> Sheet<'g> {
    /// Binds a symbol to each element that goes into this shape and is not known. `None` if it is no short list.
    pub fn bind_sizes(&self, shape: Wire<'g>) -> Option<Vec<Dim>> {
        let mut pending = vec![shape];
        let mut seen = HashSet::new();
        while let Some(wire) = pending.pop() {
            if !seen.insert(wire.node()?.0) || self.fact(wire).ratios().is_some() {
                continue;
            }
            match self.producer(wire).filter(|producer| assembles(producer, wire)) {
                Some(producer) => pending.extend(producer.operands.iter().rev()),
                None => drop(self.bind_elements(wire)?),
            }
        }
        self.forget_unknown(&seen);
        self.fact(shape).sizes().or_else(|| self.bind_elements(shape))
    }

    /// Whether a shape is put together from parts, some of which may be known.
    pub fn is_assembled(&self, shape: Wire<'g>) -> bool {
        self.producer(shape).is_some_and(|producer| assembles(&producer, shape))
    }

    /// Binds a symbol to each element of a short list of integers.
    pub fn bind_elements(&self, wire: Wire<'g>) -> Option<Vec<Dim>> {
        let count = wire.ty().count().constant().filter(|&count| count <= 2 * crate::limits::RANK as i64)?;
        let list = wire.dtype().integer_range().map(|_| wire.cast(DType::I64))?;
        let element = |index| if count == 1 { list.reshape(()) } else { list.reshape([count]).index(index) };
        let sizes: Vec<Dim> = (0..count).map(|index| element(index).bind()).collect();
        self.note(wire, Fact::Sized(sizes.iter().map(|&size| size.into()).collect()));
        Some(sizes)
    }

    pub fn is_computed(&self, symbol: &str) -> bool {
        self.g.with_graph(|graph| graph.binds(symbol))
    }

    /// `x`, with a symbol for its size along an axis if that has grown too long to reason about.
    pub fn abbreviated(&self, x: Wire<'g>, axis: i64) -> Wire<'g> {
        let size = x.dim(axis);
        let computed: HashSet<&str> = size.symbols().into_iter().filter(|symbol| self.is_computed(symbol)).collect();
        if computed.len() <= MOST_SYMBOLS { x } else { fit::sized(x, axis, self.g.dim(size).bind()) }
    }

    /// The wire that one element was before it was reshaped.
    fn bare(&self, mut wire: Wire<'g>) -> Wire<'g> {
        while let Some(Producer { op: Op::Reshape(_) | Op::Squeeze(_), operands, .. }) = self.producer(wire) {
            wire = operands[0];
        }
        wire
    }

    /// `to - from`, if the one element of `to` is that of `from` plus a number.
    pub fn distance(&self, from: Wire<'g>, to: Wire<'g>) -> Option<i64> {
        let Producer { op: Op::Binary(sum), operands, .. } = self.producer(self.bare(to))? else { return None };
        let side = operands.iter().position(|&operand| self.bare(operand).node() == self.bare(from).node())?;
        let number =
            self.number(operands[1 - side]).filter(|_| sum.kind == BinaryFn::Add && from.ty().count() == Dim::ONE)?;
        i64::try_from(number.to_integer()?).ok()
    }
}
