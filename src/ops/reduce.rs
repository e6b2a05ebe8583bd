//! Sums, extremes and statistics over any set of axes.

use std::ops::RangeFull;

use super::derivative::product_of_others;
use super::prelude::*;
use super::primitive::ReduceOp;

/// The axes of a reduction: one (`-1`), several (`[0, 2]`) or all (`..`). [`keepdims`] keeps them, with size one.
#[derive(Clone, Debug)]
pub struct Axes {
    pub(crate) axes: Option<Vec<i64>>,
    pub(crate) keepdims: bool,
}

/// Keeps the reduced axes, with size one: `x - x.mean(keepdims(-1))`.
pub fn keepdims(axes: impl Into<Axes>) -> Axes {
    Axes { keepdims: true, ..axes.into() }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes { axes: None, keepdims: false }
    }
}

impl From<Vec<i64>> for Axes {
    fn from(axes: Vec<i64>) -> Axes {
        Axes { axes: Some(axes), keepdims: false }
    }
}

impl<const N: usize> From<[i64; N]> for Axes {
    fn from(axes: [i64; N]) -> Axes {
        axes.to_vec().into()
    }
}

impl From<i64> for Axes {
    fn from(axis: i64) -> Axes {
        [axis].into()
    }
}

impl Axes {
    pub(crate) fn new(axes: &Option<Vec<i64>>, keepdims: bool) -> Axes {
        Axes { axes: axes.clone(), keepdims }
    }

    /// The axes counted from the front, ascending.
    pub(crate) fn resolve(&self, rank: usize) -> Result<Vec<usize>> {
        let mut axes = self.axes.as_ref().map_or_else(|| Ok((0..rank).collect()), |axes| check::axes(axes, rank))?;
        axes.sort_unstable();
        Ok(axes)
    }

    /// What is left of `x`.
    pub(crate) fn reduced(&self, x: &Type, dtype: DType) -> Result<Type> {
        let axes = self.resolve(x.rank())?;
        let left = |(axis, &size)| if axes.contains(&axis) { self.keepdims.then_some(Dim::ONE) } else { Some(size) };
        Ok(Type::new(dtype, x.shape().iter().enumerate().filter_map(left).collect::<Vec<_>>()))
    }

    pub(crate) fn require_filled(&self, check: &mut Check, x: &Type) -> Result<()> {
        let mut axes = self.resolve(x.rank())?.into_iter();
        axes.try_for_each(|axis| {
            check.require(x.shape()[axis], Relation::AtLeast, Dim::ONE, "an axis that is not empty")
        })
    }

    /// How many elements of `x` go into each result.
    pub(crate) fn count(&self, x: Wire) -> Dim {
        self.resolve(x.rank()).unwrap_or_default().into_iter().map(|axis| x.dim(axis as i64)).product()
    }

    /// The operand, the result and its gradient, the last two with the reduced axes kept so that they broadcast.
    fn aligned<'g>(&self, at: Reverse<'_, 'g>) -> (Wire<'g>, Wire<'g>, Wire<'g>) {
        let (x, y, dy) = at.first();
        let kept = x.builder().attempt(keepdims(self.clone()).reduced(&x.ty(), x.dtype())).unwrap_or(y.ty());
        (x, y.reshape(kept.shape()), dy.reshape(kept.shape()))
    }

    /// The primitive, reshaped to `result`.
    pub(super) fn lower<'g>(&self, op: ReduceOp, x: Wire<'g>, result: &Type) -> Wire<'g> {
        let g = x.builder();
        let dropped = Axes::new(&self.axes, false).reduced(&x.ty(), result.dtype());
        match g.attempt(self.resolve(x.rank())).zip(g.attempt(dropped)) {
            Some((axes, dropped)) if !axes.is_empty() => g.primitive(Primitive::Reduce { op, axes }, &[x], dropped),
            _ => x,
        }
        .reshape(result.shape())
    }
}

/// A gradient divided equally among the elements that tie for an extreme.
pub(super) fn shared_by<'g>(winners: Wire<'g>, dy: Wire<'g>, axes: Axes) -> Wire<'g> {
    winners.select(dy / winners.cast(dy.dtype()).sum(keepdims(axes)).or_one(), 0)
}

/// Counting needs more than a bool.
fn summed(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I32 } else { dtype }
}

words!(pub(crate) Reduction { Sum "sum", Prod "prod", Max "max", Min "min", Any "any", All "all" });
op!(pub(crate) Reduce(Reduction) { axes: Option<Vec<i64>> = None, keepdims: bool = false });

impl Rule for Reduce {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axes) = (&operands[0], Axes::new(&self.axes, self.keepdims));
        let dtype = match self.kind {
            Reduction::Sum | Reduction::Prod => summed(x.dtype()),
            Reduction::Max | Reduction::Min => axes.require_filled(check, x).and(check::real(x.dtype()))?,
            Reduction::Any | Reduction::All => DType::Bool,
        };
        Ok(vec![axes.reduced(x, dtype)?])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        match self.kind {
            Reduction::Sum | Reduction::Prod => Some(Promotion::of(operands).with_bool_as(DType::I32)),
            Reduction::Max | Reduction::Min => Some(Promotion::of(operands).with_bool_as(DType::U8)),
            Reduction::Any | Reduction::All => None,
        }
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let truths = || operands[0].cast(DType::Bool).cast(DType::U8);
        let (op, x) = match self.kind {
            Reduction::Sum => (ReduceOp::Sum, operands[0]),
            Reduction::Prod => (ReduceOp::Prod, operands[0]),
            Reduction::Max => (ReduceOp::Max, operands[0]),
            Reduction::Min => (ReduceOp::Min, operands[0]),
            Reduction::Any => (ReduceOp::Max, truths()),
            Reduction::All => (ReduceOp::Min, truths()),
        };
        vec![Axes::new(&self.axes, self.keepdims).lower(op, x, &site.result().with_dtype(x.dtype()))]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let axes = Axes::new(&self.axes, true);
        let (x, y, dy) = axes.aligned(at);
        Derivative::of([match self.kind {
            Reduction::Any | Reduction::All => return Derivative::ZERO,
            Reduction::Sum => dy.broadcast(x.shape()),
            Reduction::Prod => dy * product_of_others(x, |x| x.sum(axes.clone()), |x| x.prod(axes.clone())),
            Reduction::Max | Reduction::Min => shared_by(x.eq(y), dy, axes),
        }])
    }
}

/// Norms and spreads are real, even of complex numbers.
fn magnitude_dtype(dtype: DType) -> DType {
    if dtype == DType::C64 { DType::F32 } else { dtype.float_valued() }
}

fn squared_magnitude(x: Wire) -> Wire {
    let real = if x.dtype() == DType::C64 { x.abs() } else { x };
    real * real
}

words!(pub(crate) AverageFn { Mean "mean", Norm "norm" });
op!(pub(crate) Average(AverageFn) { axes: Option<Vec<i64>> = None, keepdims: bool = false });

impl Rule for Average {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count() * if self.kind == AverageFn::Norm { 2 } else { 1 }
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let x = &operands[0];
        let dtype = if self.kind == AverageFn::Mean { x.dtype().float_valued() } else { magnitude_dtype(x.dtype()) };
        Ok(vec![Axes::new(&self.axes, self.keepdims).reduced(x, dtype)?])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, axes) = (operands[0], Axes::new(&self.axes, self.keepdims));
        vec![match self.kind {
            AverageFn::Mean => x.sum(axes.clone()) / x.size_as_value(axes.count(x)),
            AverageFn::Norm => squared_magnitude(x).sum(axes).sqrt(),
        }]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let axes = Axes::new(&self.axes, true);
        let (x, y, dy) = axes.aligned(at);
        Derivative::of([match self.kind {
            AverageFn::Mean => (dy / x.size_as_value(axes.count(x))).broadcast(x.shape()),
            AverageFn::Norm => x * (dy / y.or_one()),
        }])
    }
}

words!(pub(crate) SpreadFn { Var "var", Std "std" });
op!(pub(crate) Spread(SpreadFn) { axes: Option<Vec<i64>> = None, keepdims: bool = false, ddof: i64 = 0 });

impl Rule for Spread {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count() * 4
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        ensure!(self.ddof >= 0, Attribute, "cannot take the negative `ddof` {}", self.ddof);
        Ok(vec![Axes::new(&self.axes, self.keepdims).reduced(&operands[0], magnitude_dtype(operands[0].dtype()))?])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::floating(operands))
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, axes) = (operands[0], Axes::new(&self.axes, self.keepdims));
        if self.kind == SpreadFn::Std {
            return vec![x.var(axes, self.ddof).sqrt()];
        }
        // Two passes, so that data far from zero does not cancel.
        let squares = squared_magnitude(x - x.mean(keepdims(axes.clone())));
        vec![squares.sum(axes.clone()) / squares.size_as_value((axes.count(x) - self.ddof).max(0))]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let axes = Axes::new(&self.axes, true);
        let (x, y, dy) = axes.aligned(at);
        let slope = if self.kind == SpreadFn::Std { dy / y.or_one() } else { dy * 2.0 };
        let freedom = x.size_as_value((axes.count(x) - self.ddof).max(0));
        Derivative::of([(x - x.mean(axes)) * (slope / freedom)])
    }
}

op!(pub(crate) Cumsum "cumsum" { axis: i64 });

impl Rule for Cumsum {
    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check::axis(self.axis, operands[0].rank())?;
        Ok(vec![operands[0].with_dtype(summed(operands[0].dtype()))])
    }

    fn promotion(&self, operands: &[Type]) -> Option<Promotion> {
        Some(Promotion::of(operands).with_bool_as(DType::I32))
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        site.primitive(Primitive::Cumulate { axis: operands[0].axis(self.axis) }, operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0].reversed(self.axis).cumsum(self.axis).reversed(self.axis)])
    }
}

macro_rules! methods {
    ($($method:ident($($ddof:ident)?) $op:ident $kind:path, $doc:literal;)*) => {
        impl<'g> Wire<'g> {$(
            #[doc = $doc]
            #[track_caller]
            pub fn $method(self, axes: impl Into<Axes> $(, $ddof: i64)?) -> Wire<'g> {
                let Axes { axes, keepdims } = axes.into();
                self.then($op { kind: $kind, axes, keepdims $(, $ddof)? }, &[])
            }
        )*}
    };
}

methods! {
    sum() Reduce Reduction::Sum, "The sum, as accurate as pairwise summation.";
    prod() Reduce Reduction::Prod, "The product.";
    max() Reduce Reduction::Max, "The largest element; NaN wins.";
    min() Reduce Reduction::Min, "The smallest element; NaN wins.";
    any() Reduce Reduction::Any, "Whether any element is not zero.";
    all() Reduce Reduction::All, "Whether no element is zero.";
    mean() Average AverageFn::Mean, "The arithmetic mean.";
    norm() Average AverageFn::Norm, "The Euclidean length.";
    var(ddof) Spread SpreadFn::Var, "The variance: squared deviations from the mean, over `count - ddof`.";
    std(ddof) Spread SpreadFn::Std, "The square root of [`var`](Self::var).";
}

impl<'g> Wire<'g> {
    /// Running sums along an axis.
    #[track_caller]
    pub fn cumsum(self, axis: i64) -> Wire<'g> {
        self.then(Cumsum { axis }, &[])
    }
}
