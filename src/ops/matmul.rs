//! The matrix product.

use super::prelude::*;

op!(pub(crate) Matmul "matmul" {});

impl Rule for Matmul {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        product_flops(&operands[0], &results[0])
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (a, b, dtype) = (operands[0].shape(), operands[1].shape(), Promotion::of(operands).common);
        ensure!(dtype != DType::Bool, DType, "does not take bool");
        ensure!(!a.is_empty() && !b.is_empty(), Shape, "does not take a scalar");
        let ((a_batch, a_matrix), (b_batch, b_matrix)) = (split_batch(a), split_batch(b));
        let (rows, inner) = a_matrix.split_at(a_matrix.len() - 1);
        ensure!(inner[0] == b_matrix[0], Shape, "cannot contract {} with {}", inner[0], b_matrix[0]);
        Ok(vec![Type::new(dtype, [&check::broadcast([a_batch, b_batch])?, rows, &b_matrix[1..]].concat())])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::of(operands))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (a, b, result) = (operands[0], operands[1], site.result());
        if a.rank() == 1 || b.rank() == 1 {
            let columns = if b.rank() == 1 { b.unsqueeze(1) } else { b };
            return vec![a.with_rank(2).matmul(columns).reshape(result.shape())];
        }
        if a.rank() > 2 && b.rank() == 2 {
            // One tall product, rather than a copy of `b` for each matrix of the batch.
            return vec![a.flatten_rows().matmul(b).reshape(result.shape())];
        }
        let batch = split_batch(result.shape()).0;
        site.primitive(Primitive::Matmul, &[a, b].map(|x| x.broadcast([batch, split_batch(&x.shape()).1].concat())))
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (a, b, dy) = (at.operands[0], at.operands[1], at.seeds[0]);
        // A vector is a matrix of one row on the left, and of one column on the right.
        let (columns, dy) = if b.rank() == 1 { (b.unsqueeze(1), dy.unsqueeze(-1)) } else { (b, dy) };
        let (rows, dy) = if a.rank() == 1 { (a.unsqueeze(0), dy.unsqueeze(-2)) } else { (a, dy) };
        // A matrix that the whole batch shares gets one tall product, not a sum of many small ones.
        let over_batch = |left: Wire<'g>, right: Wire<'g>| left.flatten_rows().t().matmul(right.flatten_rows());
        let da =
            if rows.rank() == 2 && dy.rank() > 2 { over_batch(dy.t(), columns.t()) } else { dy.matmul(columns.t()) };
        let db = if columns.rank() == 2 { over_batch(rows, dy) } else { rows.t().matmul(dy) };
        Derivative::of([da, if b.rank() == 1 { db.squeeze(1) } else { db }])
    }
}

/// A multiply and an add for each element of the result and each of a row of `left`.
pub(super) fn product_flops(left: &Type, result: &Type) -> Dim {
    result.count() * left.shape()[left.rank() - 1] * 2
}

/// The batch axes, and the last one or two.
fn split_batch(shape: &[Dim]) -> (&[Dim], &[Dim]) {
    shape.split_at(shape.len().saturating_sub(2))
}

impl<'g> Wire<'g> {
    /// NumPy's `matmul`: either side may be a vector, and batch axes broadcast.
    #[track_caller]
    pub fn matmul(self, other: Wire<'g>) -> Wire<'g> {
        self.then(Matmul {}, &[other])
    }

    /// `[lead.., n]` as one matrix of `n` columns.
    pub(crate) fn flatten_rows(self) -> Wire<'g> {
        let rows: Dim = self.shape().into_iter().rev().skip(1).product();
        self.reshape((rows, self.dim(-1)))
    }
}
