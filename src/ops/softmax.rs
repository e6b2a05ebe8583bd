//! Scores to probabilities.

use super::prelude::*;
use super::reduce::keepdims;

words!(pub(crate) SoftmaxFn { Plain "softmax", Log "log_softmax" });
op!(pub(crate) Softmax(SoftmaxFn) { axis: i64 = -1 });

impl Rule for Softmax {
    fn flops(&self, _: &[Type], results: &[Type]) -> Dim {
        results[0].count() * 5
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check::axis(self.axis, operands[0].rank())?;
        Ok(vec![operands[0].with_dtype(check::floating(operands)?)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        // The shift keeps `exp` from overflowing, and cancels out.
        let shifted = operands[0] - operands[0].max(keepdims(self.axis)).stop_gradient();
        let weights = shifted.exp();
        let total = weights.sum(keepdims(self.axis));
        vec![if self.kind == SoftmaxFn::Log { shifted - total.log() } else { weights / total }]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (_, y, dy) = at.first();
        Derivative::of([match self.kind {
            SoftmaxFn::Plain => y * (dy - (dy * y).sum(keepdims(self.axis))),
            SoftmaxFn::Log => dy - y.exp() * dy.sum(keepdims(self.axis)),
        }])
    }
}

impl<'g> Wire<'g> {
    /// `exp(x)` over its sum along an axis.
    #[track_caller]
    pub fn softmax(self, axis: i64) -> Wire<'g> {
        self.then(Softmax { kind: SoftmaxFn::Plain, axis }, &[])
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    #[track_caller]
    pub fn log_softmax(self, axis: i64) -> Wire<'g> {
        self.then(Softmax { kind: SoftmaxFn::Log, axis }, &[])
    }
}
