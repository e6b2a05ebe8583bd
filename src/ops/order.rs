//! Positions of the largest and smallest elements.

use super::gather::Combine;
use super::prelude::*;
use super::primitive::{Nan, ReduceOp};
use super::reduce::Axes;

words!(pub(crate) Extreme { Largest "argmax", Smallest "argmin" });
op!(pub(crate) ArgExtreme(Extreme) { axis: Option<i64> = None, keepdims: bool = false, nan: Nan = Nan::Skip });

impl Rule for ArgExtreme {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axes) = (&operands[0], Axes::new(&self.axis.map(|axis| vec![axis]), self.keepdims));
        check::real(x.dtype())?;
        axes.require_filled(check, x)?;
        Ok(vec![axes.reduced(x, DType::I64)?])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::of(operands).with_bool_as(DType::U8))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = if self.axis.is_some() { operands[0] } else { operands[0].reshape([operands[0].ty().count()]) };
        let op = if self.kind == Extreme::Largest { ReduceOp::ArgMax(self.nan) } else { ReduceOp::ArgMin(self.nan) };
        vec![Axes::from(self.axis.unwrap_or(0)).lower(op, x, site.result())]
    }
}

op!(pub(crate) TopK "top_k" { k: Dim, axis: i64 = -1 });

impl Rule for TopK {
    fn result_count(&self) -> usize {
        2
    }

    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axis) = (&operands[0], check::axis(self.axis, operands[0].rank())?);
        check::real(x.dtype())?;
        check.sizes(&[self.k])?;
        check.require(x.shape()[axis], Relation::AtLeast, self.k, "an axis with at least `k` elements")?;
        let values = x.with_dim(axis, self.k);
        Ok(vec![values.clone(), values.with_dtype(DType::I64)])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::of(operands).with_bool_as(DType::U8))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0];
        let order = site.g.primitive(Primitive::Argsort { axis: x.axis(self.axis) }, &[x], site.results[1].clone());
        vec![x.take_along_axis(order, self.axis), order]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, _, dy) = at.first();
        Derivative::of([x.full_like(0).scatter_along_axis(at.results[1], dy, self.axis, Combine::Add)])
    }
}

impl<'g> Wire<'g> {
    /// The position of the first largest element, along one axis or, with `..`, in row-major order. Passes over NaN.
    #[track_caller]
    pub fn argmax(self, axis: impl Into<Axes>) -> Wire<'g> {
        self.argmax_with(axis, Nan::Skip)
    }

    /// As [`argmax`](Self::argmax), for the smallest element.
    #[track_caller]
    pub fn argmin(self, axis: impl Into<Axes>) -> Wire<'g> {
        self.argmin_with(axis, Nan::Skip)
    }

    /// [`argmax`](Self::argmax) with a choice of what NaN does.
    #[track_caller]
    pub fn argmax_with(self, axis: impl Into<Axes>, nan: Nan) -> Wire<'g> {
        self.arg_extreme(Extreme::Largest, axis.into(), nan)
    }

    /// [`argmin`](Self::argmin) with a choice of what NaN does.
    #[track_caller]
    pub fn argmin_with(self, axis: impl Into<Axes>, nan: Nan) -> Wire<'g> {
        self.arg_extreme(Extreme::Smallest, axis.into(), nan)
    }

    #[track_caller]
    fn arg_extreme(self, kind: Extreme, Axes { axes, keepdims }: Axes, nan: Nan) -> Wire<'g> {
        match axes.as_deref() {
            None | Some([_]) => self.then(ArgExtreme { kind, axis: axes.map(|axes| axes[0]), keepdims, nan }, &[]),
            Some(axes) => {
                self.builder().fail(crate::error::error!(Axis, "takes one axis, not {axes:?}").in_op(kind.word()))
            }
        }
    }

    /// The `k` largest elements along an axis, descending, and their positions.
    #[track_caller]
    pub fn top_k(self, k: impl Into<Dim>, axis: i64) -> [Wire<'g>; 2] {
        self.builder().push_n(TopK { k: k.into(), axis }, &[self])
    }
}
