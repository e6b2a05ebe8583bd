//! Choosing between two elements.

use crate::diagram::Operand;
use crate::ops::prelude::*;
use crate::ops::primitive::MapOp;

op!(pub(crate) Where "where" {});

impl Rule for Where {
    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(Promotion::of(&operands[1..]).common, check::broadcast(operands.iter().map(Type::shape))?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion { operands: 1..3, ..Promotion::of(&operands[1..]) })
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let operands = [operands[0].cast(DType::Bool), operands[1], operands[2]];
        site.primitive(Primitive::Map(MapOp::Where), &operands.map(|operand| operand.broadcast(site.result().shape())))
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (condition, _, dy) = at.first();
        Derivative::of([None, Some(condition.select(dy, 0)), Some(condition.select(0, dy))])
    }
}

impl<'g> Wire<'g> {
    /// The `where` op: `if_true` where this wire is not zero, else `if_false`.
    #[track_caller]
    pub fn select(self, if_true: impl Operand<'g>, if_false: impl Operand<'g>) -> Wire<'g> {
        let neighbour = if_true.as_wire().or(if_false.as_wire()).unwrap_or(self);
        self.then(Where {}, &[if_true.beside(neighbour), if_false.beside(neighbour)])
    }
}
