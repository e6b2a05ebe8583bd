//! Inlining and lowering, as functors.

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Diagram};
use crate::error::Result;
use crate::ops::{Level, Op};
use crate::types::Type;

/// Says whether a backend has its own kernel for an op on operands of these types.
pub(crate) type Keep<'a> = &'a dyn Fn(&Op, &[Type]) -> bool;

struct Inline;

impl Functor for Inline {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(if source.op.definitions().is_empty() { OpImage::keep() } else { OpImage::inline() })
    }
}

struct Lower<'a>(Keep<'a>);

impl Functor for Lower<'_> {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(match source.op {
            Op::Call(_) => OpImage::inline(),
            op if op.level() == Level::Structural || self.0(op, source.operand_types()) => OpImage::verbatim(),
            _ => OpImage::lower(),
        })
    }
}

impl Diagram {
    /// The same program with every `call` replaced by its definition's boxes.
    pub fn inline(&self) -> Result<Diagram> {
        self.map(&Inline)
    }

    /// A typed listing of the program in the primitives that backends run.
    pub fn lowered_listing(&self) -> Result<String> {
        let lowered = self.lower(&|_, _| false)?;
        let mut listing = lowered.body_listing("main");
        for definition in lowered.definitions() {
            listing =
                format!("{listing}\n{}", definition.diagram().lower(&|_, _| false)?.body_listing(definition.name()));
        }
        Ok(listing)
    }

    /// Primitives, params, `if`, `scan` and the ops to `keep`, with dead boxes dropped and equal ones merged.
    /// The result records no conditions: those of `self` stand.
    pub(crate) fn lower(&self, keep: Keep) -> Result<Diagram> {
        let functor = Lower(keep);
        let mut mapper = Mapper::new(&functor);
        mapper.prunes = true;
        mapper.diagram(&Builder::unconditional().sharing(), self, &Frame::default())
    }
}
