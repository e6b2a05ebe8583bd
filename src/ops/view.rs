//! Ops that give all of a tensor's elements another shape.

use super::prelude::*;
use crate::error::listed;

op!(pub(crate) Reshape "reshape" { shape: Vec<Dim> });

impl Rule for Reshape {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, wildcard) = (&operands[0], Dim::from(-1));
        let known: Vec<Dim> = self.shape.iter().copied().filter(|&dim| dim != wildcard).collect();
        ensure!(self.shape.len() - known.len() <= 1, Attribute, "takes at most one -1, not [{}]", listed(&self.shape));
        check.sizes(&known)?;
        let (has, wants) = (x.count().validate()?, x.with_shape(&known[..]).count().validate()?);
        let misfit = || crate::error::error!(Shape, "cannot arrange {has} elements as [{}]", listed(&self.shape));
        if known.len() == self.shape.len() {
            // Whether `n` is `2*(n//2)` depends on the sizes; that it is `m` is for `assume` to say.
            if has != wants && (has - wants).is_polynomial() && !check.is_unconditional() {
                return Err(misfit());
            }
            check.require(has, Relation::Equals, wants, "the same number of elements").map_err(|_| misfit())?;
            return Ok(vec![x.with_shape(known)]);
        }
        ensure!(wants != Dim::ZERO, Shape, "cannot tell what -1 stands for beside a size of 0");
        if has.exact_div(wants).is_none() {
            check.require(wants, Relation::AtLeast, Dim::ONE, "sizes other than 0 beside its -1")?;
            check.require(wants, Relation::Divides, has, "a size that divides").map_err(|_| misfit())?;
        }
        let filled = self.shape.iter().map(|&dim| if dim == wildcard { has.floor_div(wants) } else { dim });
        Ok(vec![x.with_shape(filled.collect::<Vec<_>>())])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        retype(site, operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0].reshape(at.operands[0].shape())])
    }
}

fn retype<'g>(site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
    if operands[0].ty() == *site.result() { operands.to_vec() } else { site.primitive(Primitive::Reshape, operands) }
}

op!(pub(crate) Assume "assume" { ty as "type": Type });

impl Rule for Assume {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, ty) = (&operands[0], &self.ty);
        ensure!(x.dtype() == ty.dtype(), DType, "cannot turn {x} into {ty}: the dtypes differ");
        ensure!(x.rank() == ty.rank(), Shape, "cannot turn {x} into {ty}: the ranks differ");
        for (&has, &stated) in x.shape().iter().zip(ty.shape()) {
            check.require(has, Relation::Equals, stated, "equal sizes")?;
        }
        Ok(vec![ty.clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        retype(site, operands)
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, _, dy) = at.first();
        Derivative::of([dy.conform(&x.ty().with_dtype(dy.dtype()))])
    }
}

op!(pub(crate) Transpose "transpose" { perm: Vec<i64> });

impl Rule for Transpose {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, given) = (&operands[0], self.perm.len());
        ensure!(given == x.rank(), Axis, "needs `perm` to list all {} axes, not {given}", x.rank());
        Ok(vec![
            x.with_shape(check::axes(&self.perm, x.rank())?.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>()),
        ])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let perm: Vec<usize> = self.perm.iter().map(|&axis| operands[0].axis(axis)).collect();
        if perm.is_sorted() { operands.to_vec() } else { site.primitive(Primitive::Permute(perm), operands) }
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, _, dy) = at.first();
        let mut inverse: Vec<i64> = (0..x.rank() as i64).collect();
        inverse.sort_by_key(|&axis| x.axis(self.perm[axis as usize]));
        Derivative::of([dy.transpose(inverse)])
    }
}

op!(pub(crate) Broadcast "broadcast" { shape: Vec<Dim> });

impl Rule for Broadcast {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check.sizes(&self.shape)?;
        check::broadcasts_to(operands[0].shape(), &self.shape)?;
        Ok(vec![operands[0].with_shape(&self.shape[..])])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0].with_rank(self.shape.len());
        if x.ty() == *site.result() { vec![x] } else { site.primitive(Primitive::Broadcast, &[x]) }
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::of([at.seeds[0]])
    }
}

words!(pub(crate) UnitAxis { Remove "squeeze", Insert "unsqueeze" });
op!(pub(crate) Squeeze(UnitAxis) { axis: i64 });

impl Rule for Squeeze {
    fn work(&self) -> Work {
        Work::View
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let mut shape = operands[0].shape().to_vec();
        if self.kind == UnitAxis::Insert {
            shape.insert(check::axis(self.axis, shape.len() + 1)?, Dim::ONE);
        } else {
            let size = shape.remove(check::axis(self.axis, shape.len())?);
            ensure!(size == Dim::ONE, Shape, "cannot drop axis {}, whose size is {size}, not 1", self.axis);
        }
        Ok(vec![operands[0].with_shape(shape)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![operands[0].reshape(site.result().shape())]
    }
}

impl<'g> Wire<'g> {
    /// The same elements, in row-major order, in another shape. One size may be -1.
    #[track_caller]
    pub fn reshape(self, shape: impl Into<Shape>) -> Wire<'g> {
        let Shape(shape) = shape.into();
        if shape == self.shape() { self } else { self.then(Reshape { shape }, &[]) }
    }

    /// The same value with the stated shape. That the sizes agree becomes a condition.
    #[track_caller]
    pub fn assume(self, shape: impl Into<Shape>) -> Wire<'g> {
        self.then(Assume { ty: Type::new(self.dtype(), shape) }, &[])
    }

    /// Axis `i` of the result is axis `perm[i]` of this wire.
    #[track_caller]
    pub fn transpose(self, perm: impl Into<Vec<i64>>) -> Wire<'g> {
        self.then(Transpose { perm: perm.into() }, &[])
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swap_axes(self, a: i64, b: i64) -> Wire<'g> {
        let mut perm: Vec<i64> = (0..self.rank() as i64).collect();
        let axes = check::axis(a, perm.len()).and_then(|a| Ok((a, check::axis(b, perm.len())?)));
        if let Some((a, b)) = self.builder().attempt(axes.map_err(|cause| cause.in_op("transpose"))) {
            perm.swap(a, b);
        }
        self.transpose(perm)
    }

    /// Exchanges the last two axes.
    #[track_caller]
    pub fn t(self) -> Wire<'g> {
        self.swap_axes(-2, -1)
    }

    /// Repeats along new leading axes and axes of size one.
    #[track_caller]
    pub fn broadcast(self, shape: impl Into<Shape>) -> Wire<'g> {
        let Shape(shape) = shape.into();
        if shape == self.shape() { self } else { self.then(Broadcast { shape }, &[]) }
    }

    /// Drops an axis of size one.
    #[track_caller]
    pub fn squeeze(self, axis: i64) -> Wire<'g> {
        self.then(Squeeze { kind: UnitAxis::Remove, axis }, &[])
    }

    /// Adds an axis of size one, which becomes axis `axis`.
    #[track_caller]
    pub fn unsqueeze(self, axis: i64) -> Wire<'g> {
        self.then(Squeeze { kind: UnitAxis::Insert, axis }, &[])
    }

    /// Adds leading axes of size one until there are `rank`.
    pub(crate) fn with_rank(self, rank: usize) -> Wire<'g> {
        self.reshape([vec![Dim::ONE; rank.saturating_sub(self.rank())], self.shape()].concat())
    }

    /// Restates this wire's shape as that of `ty`: the same sizes, reached by other arithmetic.
    pub(crate) fn conform(self, ty: &Type) -> Wire<'g> {
        if self.ty() == *ty { self } else { self.then(Assume { ty: ty.clone() }, &[]) }
    }
}
