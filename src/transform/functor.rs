//! The one mechanism for translating a diagram box by box.

use std::cell::Cell;

use serde_json::{Map, Value};

use super::mapper::Frame;
use crate::diagram::{Builder, Operation, Wire, scoped_name};
use crate::error::Result;
use crate::ops::Op;
use crate::types::Type;

/// A translation of diagrams that keeps their wiring: a rule for types and a rule for ops.
/// [`Diagram::map`](crate::Diagram::map) applies it.
pub trait Functor {
    /// The wires that stand for one wire of this type: any number, of any types.
    fn map_type(&self, ty: &Type) -> Vec<Type> {
        vec![ty.clone()]
    }

    /// What one box becomes. Return [`OpImage::expand`] for an op that has no rule.
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>>;

    /// The name of port `index` of the `count` that stand for the port `name`.
    fn port_name(&self, name: &str, index: usize, count: usize) -> String {
        if count == 1 { name.to_owned() } else { format!("{name}.{index}") }
    }
}

/// The box that a [`Functor`] is asked about.
#[derive(Debug)]
pub struct SourceOp<'a, 'g> {
    pub(super) g: &'g Builder,
    pub(crate) op: &'a Op,
    pub(super) operation: Operation<'a>,
    pub(super) operands: &'a [Vec<Wire<'g>>],
    pub(super) operand_types: &'a [Type],
    pub(super) result_types: &'a [Type],
    pub(super) frame: &'a Frame<'a>,
    pub(super) scope_was_read: &'a Cell<bool>,
}

impl<'a, 'g> SourceOp<'a, 'g> {
    /// The op's name in graph files, or `param`.
    pub fn name(&self) -> &'static str {
        self.op.name()
    }

    /// An attribute as a graph file would spell it, its default included.
    pub fn attribute(&self, key: &str) -> Option<Value> {
        self.op.attribute(key)
    }

    /// Every attribute, as [`attribute`](Self::attribute) gives it.
    pub fn attributes(&self) -> Map<String, Value> {
        self.op.attribute_map()
    }

    /// The scopes of the calls around the box, joined as in a param's full name: `layers.3`. A definition within which
    /// this is asked is translated for each of its calls, so the answers may differ.
    pub fn scope(&self) -> String {
        self.scope_was_read.set(true);
        scoped_name(&self.frame.outer_scope, &self.frame.scope)
    }

    /// The box as it stands in its own diagram or definition, before the translation. It has the names of its wires,
    /// and [what produced](Operation::producer) each operand.
    pub fn operation(&self) -> Operation<'a> {
        self.operation
    }

    /// For each operand, the wires that stand for it.
    pub fn operands(&self) -> &'a [Vec<Wire<'g>>] {
        self.operands
    }

    /// The operands' types before the translation.
    pub fn operand_types(&self) -> &'a [Type] {
        self.operand_types
    }

    /// The results' types before the translation.
    pub fn result_types(&self) -> &'a [Type] {
        self.result_types
    }

    /// The builder of the new diagram.
    pub fn builder(&self) -> &'g Builder {
        self.g
    }

    /// Applies this same op, with its attributes, to other wires.
    pub fn apply(&self, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        self.g.push_many(self.op.clone(), operands, self.result_types.len())
    }
}

/// What a [`Functor`] makes of one box.
#[derive(Debug)]
pub struct OpImage<'g>(pub(super) Choice<'g>);

#[derive(Debug)]
pub(super) enum Choice<'g> {
    Wires(Vec<Wire<'g>>),
    Keep,
    Verbatim,
    Expand,
    Inline,
    Lower,
}

impl<'g> OpImage<'g> {
    /// These wires: those that stand for the first result, then those for the next, and so on.
    pub fn wires(wires: impl Into<Vec<Wire<'g>>>) -> Self {
        OpImage(Choice::Wires(wires.into()))
    }

    /// The same op on the operands' images; `call`, `if` and `scan` run the images of their definitions.
    /// A custom op whose body the functor changes becomes an ordinary definition, without derivative or kernel.
    pub fn keep() -> Self {
        OpImage(Choice::Keep)
    }

    /// As [`keep`](Self::keep), with any definitions untouched.
    pub(crate) fn verbatim() -> Self {
        OpImage(Choice::Verbatim)
    }

    /// No rule. A derived op becomes the image of its definition; `call`, `if` and `scan` run the images of theirs;
    /// any other op is kept if its types map to themselves, and is an error if not.
    pub fn expand() -> Self {
        OpImage(Choice::Expand)
    }

    /// As [`expand`](Self::expand), but a `call` is replaced by the image of its definition's boxes.
    pub fn inline() -> Self {
        OpImage(Choice::Inline)
    }

    /// As [`expand`](Self::expand), and a basic op becomes its primitives.
    pub(crate) fn lower() -> Self {
        OpImage(Choice::Lower)
    }
}
