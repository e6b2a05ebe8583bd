//! Rotary position embedding.

use super::prelude::*;

op!(pub(crate) Rotary "rotary" {});

impl Rule for Rotary {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 3
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = &operands[0];
        let Some(&size) = x.shape().last() else { bail!(Shape, "does not take a scalar") };
        check.require(2.into(), Relation::Divides, size, "a last axis of even size")?;
        for table in &operands[1..] {
            check::broadcasts_to(table.shape(), x.with_dim(x.rank() - 1, size.floor_div(2)).shape())?;
        }
        Ok(vec![x.with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let ([first, second], cos, sin) = (operands[0].split_n(-1), operands[1], operands[2]);
        vec![(first * cos - second * sin).concat(second * cos + first * sin, -1)]
    }
}

impl<'g> Wire<'g> {
    /// Turns each pair `(x[i], x[i + d/2])` of the last axis by an angle. `cos` and `sin` broadcast to `[.., d/2]`.
    #[track_caller]
    pub fn rotary(self, cos: Wire<'g>, sin: Wire<'g>) -> Wire<'g> {
        self.then(Rotary {}, &[cos, sin])
    }
}
