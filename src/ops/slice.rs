//! Parts of an axis, and indexing with Rust's ranges.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::prelude::*;
use super::primitive::Lowered;

/// No axis is this long, so a bound or step beyond it acts as infinite. Clamping to it keeps the arithmetic in range.
const BEYOND_ANY_AXIS: i64 = 1 << 62;

op!(pub(crate) Slice "slice" { axis: i64, start: Option<Dim> = None, stop: Option<Dim> = None, step: i64 = 1 });

impl Slice {
    /// The first position taken from an axis of `size`, and how many are taken.
    pub fn span(&self, size: Dim) -> (Dim, Dim) {
        let step = self.step.clamp(-BEYOND_ANY_AXIS, BEYOND_ANY_AXIS);
        let (low, high) = if step > 0 { (Dim::ZERO, size) } else { (Dim::from(-1), size - 1) };
        let place = |bound: Dim| match bound.constant() {
            Some(BEYOND_ANY_AXIS..) => high,
            Some(far) if far <= -BEYOND_ANY_AXIS => low,
            // The factor is 1 for a negative bound, which counts from the end, and else 0.
            _ => (bound + size * (-bound).max(0).min(1)).min(high).max(low),
        };
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let (start, stop) = (self.start.map_or(first, place), self.stop.map_or(last, place));
        let reach = (stop - start) * step.signum();
        (start, if step.abs() == BEYOND_ANY_AXIS { reach.min(1) } else { reach.ceil_div(step.abs()) }.max(0))
    }
}

impl Rule for Slice {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axis) = (&operands[0], check::axis(self.axis, operands[0].rank())?);
        ensure!(self.step != 0, Attribute, "cannot take a step of 0");
        Ok(vec![x.with_dim(axis, self.span(x.shape()[axis]).1)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let step = self.step.clamp(-BEYOND_ANY_AXIS, BEYOND_ANY_AXIS);
        lowered(site, operands[0], self.axis, self.span(operands[0].dim(self.axis)).0, step)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, _, dy), axis) = (at.first(), self.axis);
        let (g, (start, length)) = (x.builder(), self.span(x.dim(axis)));
        Derivative::of([match self.step {
            1 => placed(dy, x, axis, start),
            -1 => placed(dy.reversed(axis), x, axis, start + 1 - length),
            step => x.full_like(0).scatter_add(g.arange(DType::I64, 0, length, 1) * step + g.dim(start), dy, axis),
        }])
    }
}

fn lowered<'g>(site: Site<'_, 'g>, x: Wire<'g>, axis: i64, start: Dim, step: i64) -> Vec<Wire<'g>> {
    let primitive = Primitive::Slice { axis: x.axis(axis), start: 0, step };
    vec![x.then(Lowered { primitive, start, result: site.result().clone() }, &[])]
}

/// `part` from `start` along one axis, among zeros of the shape of `whole`.
fn placed<'g>(part: Wire<'g>, whole: Wire<'g>, axis: i64, start: Dim) -> Wire<'g> {
    let margins = [start, whole.dim(axis) - start - part.dim(axis)];
    if margins == [Dim::ZERO; 2] {
        return part;
    }
    part.pad((0..whole.rank()).map(|each| if each == whole.axis(axis) { margins } else { [Dim::ZERO; 2] }), 0)
}

op!(pub(crate) Narrow "narrow" { axis: i64, start: Dim, length: Dim });

impl Rule for Narrow {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axis) = (&operands[0], check::axis(self.axis, operands[0].rank())?);
        check.sizes(&[self.length])?;
        check.require(self.start, Relation::AtLeast, Dim::ZERO, "a start that is not negative")?;
        check.require(x.shape()[axis], Relation::AtLeast, self.start + self.length, "a range within the axis")?;
        Ok(vec![x.with_dim(axis, self.length)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        lowered(site, operands[0], self.axis, self.start, 1)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([placed(at.seeds[0], at.operands[0], self.axis, self.start)])
    }
}

/// What to take from one axis: a position, which drops the axis, or a range. Negative ones count from the end.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    start: Option<Dim>,
    stop: Option<Dim>,
    step: i64,
    drops_axis: bool,
}

/// Every `step`th position of a range, as Python's `start:stop:step`: `step(.., -1)` reverses an axis.
pub fn step(range: impl Into<Index>, step: i64) -> Index {
    Index { step, ..range.into() }
}

const WHOLE: Index = Index { start: None, stop: None, step: 1, drops_axis: false };

impl<T: Into<Dim>> From<T> for Index {
    fn from(position: T) -> Index {
        Index { start: Some(position.into()), drops_axis: true, ..WHOLE }
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Index {
        WHOLE
    }
}

impl<T: Into<Dim>> From<Range<T>> for Index {
    fn from(range: Range<T>) -> Index {
        Index { start: Some(range.start.into()), stop: Some(range.end.into()), ..WHOLE }
    }
}

impl<T: Into<Dim>> From<RangeFrom<T>> for Index {
    fn from(range: RangeFrom<T>) -> Index {
        Index { start: Some(range.start.into()), ..WHOLE }
    }
}

impl<T: Into<Dim>> From<RangeTo<T>> for Index {
    fn from(range: RangeTo<T>) -> Index {
        Index { stop: Some(range.end.into()), ..WHOLE }
    }
}

/// An [`Index`] for each of the first axes: one alone, or a tuple such as `(.., 0, step(1.., 2))`.
#[derive(Clone, Debug)]
pub struct Indices(Vec<Index>);

impl<T: Into<Index>> From<T> for Indices {
    fn from(index: T) -> Indices {
        Indices(vec![index.into()])
    }
}

macro_rules! indices_from_tuples {
    ($(($($index:ident $field:tt)*))*) => {$(
        impl<$($index: Into<Index>),*> From<($($index,)*)> for Indices {
            fn from(indices: ($($index,)*)) -> Indices {
                Indices(vec![$(indices.$field.into()),*])
            }
        }
    )*};
}

indices_from_tuples!((A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));

impl<'g> Wire<'g> {
    /// Python's `x[:, 0, 1::2]` as `x.index((.., 0, step(1.., 2)))`.
    #[track_caller]
    pub fn index(self, indices: impl Into<Indices>) -> Wire<'g> {
        let mut result = self;
        // Last first, so that a dropped axis does not move the others.
        for (axis, index) in indices.into().0.into_iter().enumerate().rev() {
            result = result.slice(axis as i64, index);
        }
        result
    }

    /// Indexes one axis. A range clamps to the axis; a position has to lie within it, and drops it.
    #[track_caller]
    pub fn slice(self, axis: i64, index: impl Into<Index>) -> Wire<'g> {
        match index.into() {
            Index { start: Some(position), drops_axis: true, .. } => {
                let start = if Dim::from(-1).is_at_least(position) { position + self.dim(axis) } else { position };
                self.narrow(axis, start, 1).squeeze(axis)
            }
            Index { start: None, stop: None, step: 1, .. } if check::axis(axis, self.rank()).is_ok() => self,
            Index { start, stop, step, .. } => self.then(Slice { axis, start, stop, step }, &[]),
        }
    }

    /// `length` positions from `start`. It does not clamp: that they lie within the axis is a condition.
    #[track_caller]
    pub fn narrow(self, axis: i64, start: impl Into<Dim>, length: impl Into<Dim>) -> Wire<'g> {
        self.then(Narrow { axis, start: start.into(), length: length.into() }, &[])
    }
}
