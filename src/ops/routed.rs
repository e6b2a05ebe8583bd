//! Products in which each row chooses its matrices from a stack, as in a mixture of experts.

use super::prelude::*;
use crate::blocks::Format;

op!(pub(crate) RoutedMatmul "routed_matmul" { format: Option<&'static Format> = None });

impl Rule for RoutedMatmul {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        results[0].count() * operands[0].shape()[2] * 2
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, choices) = (&operands[0], &operands[2]);
        let stack =
            self.format.map_or(Ok(operands[1].clone()), |format| super::blocks::unpacked(format, &operands[1]))?;
        let (&[rows, own, inner], &[_, outputs, depth], &[choosers, chosen]) =
            (x.shape(), stack.shape(), choices.shape())
        else {
            bail!(Shape, "needs an input [n, c or 1, k], a stack [matrices, m, k] and choices [n, c]")
        };
        ensure!(choices.dtype() == DType::I64, DType, "needs its choices as i64, not {}", choices.dtype());
        let is_alike = x.dtype().is_float() && x.dtype() == stack.dtype();
        ensure!(is_alike, DType, "needs floats of one dtype, not {} and {}", x.dtype(), stack.dtype());
        ensure!(inner == depth, Shape, "cannot contract {inner} with {depth}");
        let fits = rows == choosers && (own == chosen || own == Dim::ONE);
        ensure!(fits, Shape, "needs an input [{choosers}, {chosen} or 1, {depth}], not {x}");
        Ok(vec![x.with_shape([rows, chosen, outputs])])
    }

    /// Row by row, so that only one row's matrices are gathered at a time.
    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = if self.format.is_some() { super::blocks::rounded(operands[0]) } else { operands[0] };
        let g = Builder::new();
        let stack = g.input("stack", operands[1].ty());
        let [row, choices] = [("row", x), ("choices", operands[2])]
            .map(|(name, all)| g.input(name, all.ty().with_shape(&all.shape()[1..])));
        let products = self.unpacked(stack.gather(choices, 0)).matmul(row.unsqueeze(2)).squeeze(2);
        vec![match g.finish([("same", stack), ("products", products)]) {
            Ok(body) => site.g.root().scan(&body.define("route"), &[operands[1]], &[x, operands[2]])[1],
            Err(mistake) => site.g.fail(mistake),
        }]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, _, dy), stack, choices) = (at.first(), self.unpacked(at.operands[1]), at.operands[2]);
        let each = dy.routed_matmul(stack.t(), choices);
        let dx = if x.dim(1) == each.dim(1) { each } else { each.sum(1).unsqueeze(1) };
        let d_stack = self.format.is_none().then(|| {
            let (count, pairs) = (stack.dim(0), choices.dim(0) * choices.dim(1));
            let matrices = x.builder().arange(DType::I64, 0, count, 1);
            let is_chosen = matrices.gather(choices.reshape([pairs]), 0).eq(matrices.reshape((count, 1, 1)));
            is_chosen.select(dy.flatten_rows().t(), 0).matmul(x.broadcast(each.shape()).flatten_rows())
        });
        Derivative::of([Some(dx), d_stack, None])
    }
}

impl RoutedMatmul {
    fn unpacked<'g>(&self, stack: Wire<'g>) -> Wire<'g> {
        self.format.map_or(stack, |format| stack.unpack_blocks(format.name))
    }
}

impl<'g> Wire<'g> {
    /// Each row of this `[n, c, k]` times the transpose of the matrix in the stack `[matrices, m, k]` that its choice,
    /// of `i64[n, c]`, names. An input `[n, 1, k]` serves all `c` choices. No other matrix is read.
    #[track_caller]
    pub fn routed_matmul(self, stack: Wire<'g>, choices: Wire<'g>) -> Wire<'g> {
        self.then(RoutedMatmul { format: None }, &[stack, choices])
    }
}
