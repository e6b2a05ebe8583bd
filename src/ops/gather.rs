//! Reading and writing at positions that a tensor gives.

use super::derivative::product_of_others;
use super::prelude::*;
use super::primitive::ReduceOp;

fn check_indices(indices: &Type) -> Result<()> {
    ensure!(indices.dtype().is_integer(), DType, "needs integer indices, not {}", indices.dtype());
    Ok(())
}

/// The shape of NumPy's `take`: the indices' axes stand in for the one that they index.
fn taken(x: &Type, indices: &Type, axis: i64) -> Result<Vec<Dim>> {
    check_indices(indices)?;
    let axis = check::axis(axis, x.rank())?;
    Ok([&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat())
}

/// The indices as one axis, at position `axis` among as many as `x` has.
fn along<'g>(x: Wire<'g>, indices: Wire<'g>, axis: i64) -> Wire<'g> {
    indices.reshape(Type::new(indices.dtype(), vec![1; x.rank()]).with_dim(x.axis(axis), indices.ty().count()).shape())
}

/// Scatters keep the dtype of `x`, and combine in one that holds the updates too.
fn scatter_dtype(x: Wire, updates: Wire) -> DType {
    Promotion::of(&[x.ty(), updates.ty()]).with_bool_as(DType::I64).working
}

op!(pub(crate) Gather "gather" { axis: i64 });

impl Rule for Gather {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].with_shape(taken(&operands[0], &operands[1], self.axis)?)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, indices) = (operands[0], operands[1]);
        vec![x.take_along_axis(along(x, indices, self.axis), self.axis).reshape(site.result().shape())]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, _, dy) = at.first();
        Derivative::of([x.full_like(0).scatter_add(at.operands[1], dy, self.axis)])
    }
}

op!(pub(crate) ScatterAdd "scatter_add" { axis: i64 });

impl Rule for ScatterAdd {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[2].count()
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check::broadcasts_to(operands[2].shape(), &taken(&operands[0], &operands[1], self.axis)?)?;
        Ok(vec![operands[0].clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, indices, updates) = (operands[0], operands[1], operands[2]);
        let shape = site.g.attempt(taken(&x.ty(), &indices.ty(), self.axis)).unwrap_or_default();
        let updates =
            updates.broadcast(shape).reshape(x.ty().with_dim(x.axis(self.axis), indices.ty().count()).shape());
        vec![x.scatter_along_axis(along(x, indices, self.axis), updates, self.axis, Combine::Add)]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let dy = at.seeds[0];
        Derivative::of([Some(dy), None, Some(dy.gather(at.operands[1], self.axis))])
    }
}

op!(pub(crate) CheckIndex "check_index" { size: Dim });

impl Rule for CheckIndex {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        check_indices(&operands[0])?;
        check.sizes(&[self.size])?;
        Ok(vec![operands[0].clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        site.primitive(Primitive::CheckIndex, &[operands[0], site.g.dim(self.size)])
    }
}

op!(pub(crate) TakeAlongAxis "take_along_axis" { axis: i64 });

/// The shape of NumPy's `take_along_axis`: the other axes broadcast.
fn taken_along(x: &Type, indices: &Type, axis: i64) -> Result<Vec<Dim>> {
    check_indices(indices)?;
    ensure!(x.rank() == indices.rank(), Shape, "needs indices of rank {}, not {}", x.rank(), indices.rank());
    check::broadcast([x.with_dim(check::axis(axis, x.rank())?, Dim::ONE).shape(), indices.shape()])
}

impl Rule for TakeAlongAxis {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![operands[0].with_shape(taken_along(&operands[0], &operands[1], self.axis)?)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, indices, axis) = (operands[0], operands[1], operands[0].axis(self.axis));
        let x = x.broadcast(site.result().with_dim(axis, x.dim(self.axis)).shape());
        site.primitive(Primitive::Gather { axis }, &[x, indices.broadcast(site.result().shape())])
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let (x, y, dy) = at.first();
        let zeros = x.builder().full(x.dtype(), y.ty().with_dim(x.axis(self.axis), x.dim(self.axis)).shape(), 0);
        Derivative::of([zeros.scatter_along_axis(at.operands[1], dy, self.axis, Combine::Add)])
    }
}

words! {
    /// What a scatter does with an update and the element already there.
    #[non_exhaustive]
    pub Combine {
        /// Keeps the update; of several for one place, the last.
        Replace "replace",
        /// Adds them.
        Add "add",
        /// Multiplies them.
        Mul "mul",
        /// Keeps the larger.
        Max "max",
        /// Keeps the smaller.
        Min "min",
    }
}
op!(pub(crate) ScatterAlongAxis "scatter_along_axis" { axis: i64, combine: Combine = Combine::Replace });

impl Rule for ScatterAlongAxis {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[2].count()
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, indices, updates) = (&operands[0], &operands[1], &operands[2]);
        taken_along(x, indices, self.axis)?;
        let axis = check::axis(self.axis, x.rank())?;
        for operand in [indices, updates] {
            check::broadcasts_to(operand.shape(), x.with_dim(axis, indices.shape()[axis]).shape())?;
        }
        if matches!(self.combine, Combine::Max | Combine::Min) {
            check::real(x.dtype().promote(updates.dtype()))?;
        }
        Ok(vec![x.clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, indices, updates, axis) = (operands[0], operands[1], operands[2], operands[0].axis(self.axis));
        let combine = match self.combine {
            Combine::Replace => None,
            Combine::Add => Some(ReduceOp::Sum),
            Combine::Mul => Some(ReduceOp::Prod),
            Combine::Max => Some(ReduceOp::Max),
            Combine::Min => Some(ReduceOp::Min),
        };
        let (dtype, places) = (scatter_dtype(x, updates), x.ty().with_dim(axis, indices.dim(self.axis)));
        let operands =
            [x.cast(dtype), indices.broadcast(places.shape()), updates.cast(dtype).broadcast(places.shape())];
        vec![site.g.primitive(Primitive::Scatter { axis, combine }, &operands, x.ty().with_dtype(dtype))]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        let ((x, y, dy), indices, axis) = (at.first(), at.operands[1], self.axis);
        let (g, take) = (x.builder(), |from: Wire<'g>| from.take_along_axis(indices, axis));
        let scatter = |onto: Wire<'g>, values, combine| onto.scatter_along_axis(indices, values, axis, combine);
        let totals = |values: Wire<'g>| scatter(g.full(values.dtype(), x.shape(), 0), values, Combine::Add);
        let updates = at.operands[2].cast(x.dtype()).broadcast(take(dy).shape());
        let (dx, d_updates) = match self.combine {
            Combine::Add => (dy, take(dy)),
            Combine::Replace => {
                let order = along(x, g.arange(DType::I64, 0, indices.dim(axis), 1), axis);
                let last = scatter(g.full(DType::I64, x.shape(), -1), order, Combine::Replace);
                (last.lt(0).select(dy, 0), take(last).eq(order).select(take(dy), 0))
            }
            Combine::Mul => {
                let products = |values| scatter(x.full_like(1), values, Combine::Mul);
                let others = product_of_others(updates, |values| take(totals(values)), |values| take(products(values)));
                (dy * products(updates), take(dy * x) * others)
            }
            Combine::Max | Combine::Min => {
                let (kept, won) = (x.eq(y), updates.eq(take(y)));
                let share = dy / (kept + totals(won.cast(DType::I64))).cast(x.dtype()).or_one();
                (kept.select(share, 0), won.select(take(share), 0))
            }
        };
        Derivative::of([Some(dx), None, Some(d_updates)])
    }
}

impl<'g> Wire<'g> {
    /// NumPy's `take`: the indices' axes stand in for `axis`. A negative index counts from the end.
    #[track_caller]
    pub fn gather(self, indices: Wire<'g>, axis: i64) -> Wire<'g> {
        self.then(Gather { axis }, &[indices])
    }

    /// This wire with `updates` added at the places that [`gather`](Self::gather) would read. Repeats are summed.
    #[track_caller]
    pub fn scatter_add(self, indices: Wire<'g>, updates: Wire<'g>, axis: i64) -> Wire<'g> {
        self.then(ScatterAdd { axis }, &[indices, updates])
    }

    /// These indices, or an error when the program runs if one is negative or not below `size`.
    #[track_caller]
    pub(crate) fn check_index(self, size: Dim) -> Wire<'g> {
        self.then(CheckIndex { size }, &[])
    }

    /// NumPy's `take_along_axis`: indices of this wire's rank choose a position along `axis` for each element.
    #[track_caller]
    pub fn take_along_axis(self, indices: Wire<'g>, axis: i64) -> Wire<'g> {
        self.then(TakeAlongAxis { axis }, &[indices])
    }

    /// This wire with `updates` combined into the places that [`take_along_axis`](Self::take_along_axis) would read.
    #[track_caller]
    pub fn scatter_along_axis(self, indices: Wire<'g>, updates: Wire<'g>, axis: i64, combine: Combine) -> Wire<'g> {
        self.then(ScatterAlongAxis { axis, combine }, &[indices, updates])
    }
}
