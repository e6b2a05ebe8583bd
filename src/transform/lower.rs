//! Inlining and lowering, as functors.

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Definition, Diagram};
use crate::error::Result;
use crate::ops::{Level, Op};
use crate::types::Type;

/// Says whether a backend has its own kernel for an op with operands and results of these types.
pub(crate) type Keep<'a> = &'a dyn Fn(&Op, &[Type], &[Type]) -> bool;

/// Inlines every call but those of custom ops that are to be kept.
struct Inline<'a>(Keep<'a>);

impl Functor for Inline<'_> {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let is_kept = || self.0(source.op, source.operand_types(), source.result_types());
        Ok(match source.op {
            Op::Invoke(call) if call.definition.is_custom_op() && is_kept() => OpImage::verbatim(),
            Op::Invoke(_) => OpImage::inline(),
            _ => OpImage::keep(),
        })
    }
}

struct Lower<'a>(Keep<'a>);

impl Functor for Lower<'_> {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let is_kept = || self.0(source.op, source.operand_types(), source.result_types());
        Ok(match source.op {
            Op::Invoke(call) if !(call.definition.is_custom_op() && is_kept()) => OpImage::inline(),
            op if op.level() == Level::Structural || is_kept() => OpImage::verbatim(),
            _ => OpImage::lower(),
        })
    }
}

impl Diagram {
    /// The same program with every `call` replaced by its definition's boxes. A [custom op](Self::custom_op) stays.
    pub fn inline(&self) -> Result<Diagram> {
        self.map(&Inline(&|_, _, _| true))
    }

    /// [`inline`](Self::inline), at no cost where there is nothing to do.
    pub(crate) fn without_calls(&self) -> Result<Diagram> {
        self.inline_unless(&|_, _, _| true)
    }

    /// Inlines custom ops too, unless they are to be kept.
    pub(crate) fn inline_unless(&self, keep: Keep) -> Result<Diagram> {
        if self.graph().has_definitions() { self.map(&Inline(keep)) } else { Ok(self.clone()) }
    }

    /// A typed listing of the program in the primitives that backends run.
    pub fn lowered_listing(&self) -> Result<String> {
        let lowered = self.lower(&|_, _, _| false)?;
        let mut listing = lowered.body_listing("main");
        for definition in lowered.definitions() {
            let body = definition.diagram().lower(&|_, _, _| false)?;
            listing = format!("{listing}\n{}", body.body_listing(definition.name()));
        }
        Ok(listing)
    }

    /// Primitives, params, `bind`, control flow and the ops to `keep`, with dead boxes dropped and equal ones merged.
    /// The result records no conditions: those of `self` stand.
    pub(crate) fn lower(&self, keep: Keep) -> Result<Diagram> {
        let functor = Lower(keep);
        let mut mapper = Mapper::new(&functor);
        mapper.prunes = true;
        mapper.diagram(&Builder::unconditional().sharing(), self, &Frame::default())
    }
}

impl Definition {
    /// The body as a call on operands of these types runs it: in the caller's symbols, and inlined.
    pub(crate) fn instance(&self, operands: &[Type]) -> Result<Diagram> {
        let sizes = self.graph().apart(self.bind(operands), &mut self.graph().fresh.clone());
        let frame = Frame { sizes, ..Frame::default() };
        Mapper::new(&Inline(&|_, _, _| true)).diagram(&Builder::new(), self.diagram(), &frame)
    }
}
