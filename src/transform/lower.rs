//! Inlining and lowering, as functors.

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Definition, Diagram};
use crate::error::Result;
use crate::ops::{Level, Op};
use crate::types::{Dim, Type};

/// Says whether a backend has its own kernel for an op with operands and results of these types.
pub(crate) type Keep<'a> = &'a dyn Fn(&Op, &[Type], &[Type]) -> bool;

/// Inlines calls, but for the custom ops to `keep`.
struct Inline<'a> {
    keep: Keep<'a>,
    keeps_checkpoints: bool,
}

impl Inline<'_> {
    /// Leaves the calls that mean something to a gradient.
    const PLAIN_CALLS: Inline<'static> = Inline { keep: &|_, _, _| true, keeps_checkpoints: true };

    /// At no cost where there is nothing to do.
    fn apply(&self, diagram: &Diagram) -> Result<Diagram> {
        if diagram.graph().has_definitions() { diagram.map(self) } else { Ok(diagram.clone()) }
    }
}

impl Functor for Inline<'_> {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let is_kept = || (self.keep)(source.op, source.operand_types(), source.result_types());
        Ok(match source.op {
            Op::Invoke(call) if call.definition.is_custom_op() && is_kept() => OpImage::verbatim(),
            Op::Invoke(call) if !(call.checkpoint && self.keeps_checkpoints) => OpImage::inline(),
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
    /// The same program with every `call` replaced by its definition's boxes. A [custom op](Self::custom_op) stays,
    /// and so does a [checkpoint](Self::checkpoint).
    pub fn inline(&self) -> Result<Diagram> {
        self.map(&Inline::PLAIN_CALLS)
    }

    /// [`inline`](Self::inline), at no cost where there is nothing to do.
    pub(crate) fn without_calls(&self) -> Result<Diagram> {
        Inline::PLAIN_CALLS.apply(self)
    }

    /// Inlines checkpoints too, and custom ops unless they are to be kept.
    pub(crate) fn inline_unless(&self, keep: Keep) -> Result<Diagram> {
        Inline { keep, keeps_checkpoints: false }.apply(self)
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
        self.instance_within("", operands, &[])
    }

    /// As [`instance`](Self::instance), for a call that has a scope and `binds` sizes.
    pub(crate) fn instance_within(&self, scope: &str, operands: &[Type], binds: &[Dim]) -> Result<Diagram> {
        let sizes = self.graph().apart(self.bind_all(operands, binds), &mut self.graph().fresh.clone());
        let frame = Frame { scope: scope.to_owned(), sizes, ..Frame::default() };
        Mapper::new(&Inline::PLAIN_CALLS).diagram(&Builder::new(), self.diagram(), &frame)
    }
}
