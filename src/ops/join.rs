//! Putting tensors together along an axis, and taking them apart.

use super::prelude::*;
use crate::limits;

op!(pub(crate) Concat "concat" { axis: i64 });

impl Rule for Concat {
    fn work(&self) -> Work {
        Work::View
    }

    fn arity(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (first, axis) = (&operands[0], check::axis(self.axis, operands[0].rank())?);
        for other in operands {
            let fits =
                other.rank() == first.rank() && other.with_dim(axis, first.shape()[axis]).shape() == first.shape();
            ensure!(fits, Shape, "cannot join {first} and {other} along axis {axis}: the other axes must match");
        }
        let total = operands.iter().map(|ty| ty.shape()[axis]).sum();
        Ok(vec![first.with_dim(axis, total).with_dtype(Promotion::of(operands).common)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let parts: Vec<Wire> = operands.iter().map(|part| part.cast(site.result().dtype())).collect();
        if parts.len() == 1 {
            parts
        } else {
            site.primitive(Primitive::Concat { axis: parts[0].axis(self.axis) }, &parts)
        }
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let sizes: Vec<Dim> = at.operands.iter().map(|part| part.dim(self.axis)).collect();
        Derivative::of(at.seeds[0].split(self.axis, sizes))
    }
}

op!(pub(crate) Split "split" { axis: i64, parts: Option<i64> = None, sizes: Option<Vec<Dim>> = None });

impl Rule for Split {
    fn work(&self) -> Work {
        Work::View
    }

    fn result_count(&self) -> usize {
        let parts = self.parts.and_then(|parts| usize::try_from(parts).ok());
        parts.or(self.sizes.as_ref().map(Vec::len)).unwrap_or(1).min(limits::PARTS)
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, axis) = (&operands[0], check::axis(self.axis, operands[0].rank())?);
        let whole = x.shape()[axis];
        let sizes = match (self.parts, &self.sizes) {
            (Some(parts), None) => {
                ensure!(parts >= 1, Attribute, "cannot make {parts} parts");
                ensure!(parts as usize <= limits::PARTS, Limit, "makes {parts} parts; the limit is {}", limits::PARTS);
                check.require(parts.into(), Relation::Divides, whole, "a number of parts that divides the axis")?;
                vec![whole.floor_div(parts); parts as usize]
            }
            (None, Some(sizes)) => {
                check.sizes(sizes)?;
                check.require(sizes.iter().copied().sum(), Relation::Equals, whole, "sizes that add up to the axis")?;
                sizes.clone()
            }
            _ => bail!(Attribute, "needs either `parts` or `sizes`"),
        };
        Ok(sizes.into_iter().map(|size| x.with_dim(axis, size)).collect())
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, mut end) = (operands[0], Dim::ZERO);
        let part = |ty: &Type| {
            let (start, length) = (end, ty.shape()[x.axis(self.axis)]);
            end = end + length;
            x.narrow(self.axis, start, length)
        };
        site.results.iter().map(part).collect()
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.operands[0].builder().concat(at.seeds, self.axis)])
    }
}

op!(pub(crate) Pad "pad" { padding: Vec<[Dim; 2]>, value: Scalar = Scalar::Int(0) });

impl Rule for Pad {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, given) = (&operands[0], self.padding.len());
        ensure!(given == x.rank(), Attribute, "needs `padding` for each of {} axes, not {given}", x.rank());
        check::literal(self.value, x.dtype())?;
        check.sizes(self.padding.as_flattened())?;
        let padded = x.shape().iter().zip(&self.padding).map(|(&size, &[before, after])| before + size + after);
        Ok(vec![x.with_shape(padded.collect::<Vec<_>>())])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let pad_axis = |x: Wire<'g>, (axis, &[before, after]): (usize, &[Dim; 2])| {
            let margin = |size: Dim| {
                let mut shape = x.shape();
                *shape.get_mut(axis).filter(|_| size != Dim::ZERO)? = size;
                Some(site.g.full(x.dtype(), shape, self.value))
            };
            let parts: Vec<Wire> = [margin(before), Some(x), margin(after)].into_iter().flatten().collect();
            if parts.len() == 1 { x } else { site.g.concat(&parts, axis as i64) }
        };
        vec![self.padding.iter().enumerate().fold(operands[0], pad_axis)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, _, dy) = at.first();
        let padded = (0..).zip(&self.padding).filter(|(_, pair)| **pair != [Dim::ZERO; 2]);
        Derivative::of([padded.fold(dy, |dy, (axis, &[before, _])| dy.narrow(axis, before, x.dim(axis)))])
    }
}

impl Builder {
    /// The wires one after another along an axis.
    #[track_caller]
    pub fn concat<'g>(&'g self, parts: &[Wire<'g>], axis: i64) -> Wire<'g> {
        self.push(Concat { axis }, parts)
    }
}

impl<'g> Wire<'g> {
    /// This wire and then `other`, along an axis. [`Builder::concat`] joins any number.
    #[track_caller]
    pub fn concat(self, other: Wire<'g>, axis: i64) -> Wire<'g> {
        self.then(Concat { axis }, &[other])
    }

    /// `N` equal parts of an axis: `let [gate, up] = x.split_n::<2>(-1)`.
    #[track_caller]
    pub fn split_n<const N: usize>(self, axis: i64) -> [Wire<'g>; N] {
        self.builder().push_n(Split { axis, parts: Some(N as i64), sizes: None }, &[self])
    }

    /// Parts of an axis with these sizes, which add up to it.
    #[track_caller]
    pub fn split(self, axis: i64, sizes: impl Into<Shape>) -> Vec<Wire<'g>> {
        let Shape(sizes) = sizes.into();
        let count = sizes.len();
        self.builder().push_many(Split { axis, parts: None, sizes: Some(sizes) }, &[self], count)
    }

    /// Adds `[before, after]` copies of `value` along each axis.
    #[track_caller]
    pub fn pad<D: Into<Dim>>(self, padding: impl IntoIterator<Item = [D; 2]>, value: impl Into<Scalar>) -> Wire<'g> {
        let padding = padding.into_iter().map(|pair| pair.map(Into::into)).collect();
        self.then(Pad { padding, value: value.into() }, &[])
    }
}
