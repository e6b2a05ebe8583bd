//! Ops that keep some elements, so that the data decides how many results there are. Each is a count, a `bind` and a
//! scatter or a gather.

use super::gather::Combine;
use super::prelude::*;
use crate::diagram::Definition;

/// The positions at which a bool vector is true, in ascending order.
pub(super) fn true_positions<'g>(mask: Wire<'g>, binds: &[Dim]) -> Wire<'g> {
    let (g, ones) = (mask.builder(), mask.cast(DType::I64));
    let slots = ones.sum(..).positions(binds);
    // Every false element goes to one spare slot at the front.
    let spared = g.full(DType::I64, [1], 0).concat(slots, 0);
    let own = g.arange(DType::I64, 0, mask.dim(0), 1);
    spared.scatter_along_axis(ones.cumsum(0) * ones, own, 0, Combine::Replace).narrow(0, 1, slots.dim(0))
}

/// Row-major positions in a shape, as the coordinates `[count, rank]`.
pub(super) fn coordinates<'g>(positions: Wire<'g>, shape: &[Dim]) -> Wire<'g> {
    let (g, mut rest) = (positions.builder(), positions.unsqueeze(1));
    let Some((_, inner)) = shape.split_first() else { return rest.narrow(1, 0, 0) };
    let mut columns = Vec::new();
    for &size in inner.iter().rev() {
        columns.insert(0, rest % g.dim(size));
        rest = rest.floor_div(g.dim(size));
    }
    g.concat(&[&[rest], &columns[..]].concat(), 1)
}

op!(pub(crate) Nonzero "nonzero" { binds: Vec<Dim> = Vec::new() });

impl Rule for Nonzero {
    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(DType::I64, (self.binds[0], operands[0].rank()))])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let x = operands[0];
        let mask = x.cast(DType::Bool).reshape([x.ty().count()]);
        vec![coordinates(true_positions(mask, &self.binds), &x.shape())]
    }
}

op!(pub(crate) Compress "compress" { axis: i64 = 0, binds: Vec<Dim> = Vec::new() });

impl Compress {
    /// The shape of `x` with the axes that the mask covers as one, of this size.
    fn merged(&self, x: &Type, mask: &Type, size: Dim) -> Result<Vec<Dim>> {
        let axis = check::axis(self.axis, x.rank())?;
        let (before, rest) = x.shape().split_at(axis);
        let Some(after) = rest.strip_prefix(mask.shape()) else {
            bail!(Shape, "needs a mask with the sizes of {x} from axis {axis}, not {mask}")
        };
        Ok([before, &[size], after].concat())
    }
}

impl Rule for Compress {
    fn work(&self) -> Work {
        Work::Copy
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, mask) = (&operands[0], &operands[1]);
        ensure!(mask.dtype() == DType::Bool, DType, "needs a bool mask, not {}", mask.dtype());
        Ok(vec![x.with_shape(self.merged(x, mask, self.binds[0])?)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, mask) = (operands[0], operands[1]);
        let count = mask.ty().count();
        let shape = site.g.attempt(self.merged(&x.ty(), &mask.ty(), count)).unwrap_or_default();
        vec![x.reshape(shape).gather(true_positions(mask.reshape([count]), &self.binds), x.axis(self.axis) as i64)]
    }
}

op!(pub(crate) Unique "unique" { binds: Vec<Dim> = Vec::new() });

/// The positions of a vector's elements in ascending order, with ties in order of appearance and NaN last.
fn ascending(x: Wire) -> Wire {
    // Negation would overflow at an integer's limits.
    let reversed = if x.dtype().is_float() { -x } else { !x };
    reversed.top_k(x.dim(0), 0)[1]
}

/// Sorts an order by one more column, and keeps it among the rows that tie there.
fn refinement(dtype: DType) -> Result<Definition> {
    let g = Builder::new();
    let (order, column) = (g.input("order", "i64[n]"), g.input("column", Type::new(dtype, ["n"])));
    Ok(g.finish([("refined", order.gather(ascending(column.gather(order, 0)), 0))])?.define("sort_by_column"))
}

/// The positions of a matrix's rows in lexicographic order.
fn row_order(rows: Wire) -> Wire {
    let g = rows.builder();
    if rows.dim(1) == Dim::ONE {
        return ascending(rows.squeeze(1));
    }
    let unsorted = g.arange(DType::I64, 0, rows.dim(0), 1);
    let Some(body) = g.attempt(refinement(rows.dtype())) else { return unsorted };
    g.root().scan(&body, &[unsorted], &[rows.t().reversed(0)])[0]
}

impl Rule for Unique {
    fn result_count(&self) -> usize {
        4
    }

    fn flops(&self, operands: &[Type], _: &[Type]) -> Dim {
        operands[0].count()
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, distinct) = (&operands[0], self.binds[0]);
        check::real(x.dtype())?;
        let length = x.shape()[check::axis(0, x.rank())?];
        let integers = |size| Type::new(DType::I64, [size]);
        Ok(vec![x.with_dim(0, distinct), integers(distinct), integers(length), integers(distinct)])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (g, x) = (site.g, operands[0]);
        let rows = x.reshape((x.dim(0), x.shape()[1..].iter().copied().product::<Dim>()));
        let order = row_order(rows);
        let (sorted, places) = (rows.gather(order, 0), g.arange(DType::I64, 0, x.dim(0), 1));
        let is_new = places.eq(0) | sorted.ne(sorted.gather(places - 1, 0)).any(1);
        let first = order.gather(true_positions(is_new, &self.binds), 0);
        let groups = is_new.cast(DType::I64).cumsum(0) - 1;
        let inverse = places.scatter_along_axis(order, groups, 0, Combine::Replace);
        let counts = first.full_like(0).scatter_add(groups, groups.full_like(1), 0);
        vec![x.gather(first, 0), first, inverse, counts]
    }
}

impl<'g> Wire<'g> {
    /// The coordinates of the elements that are not zero, `i64[count, rank]`, in row-major order.
    #[track_caller]
    pub fn nonzero(self) -> Wire<'g> {
        self.then(Nonzero { binds: Vec::new() }, &[])
    }

    /// Python's `x[mask]`: the elements at which a bool mask is true. The mask has the sizes of this wire's axes from
    /// `axis` on, as many as it has, and those become one axis.
    #[track_caller]
    pub fn compress(self, mask: Wire<'g>, axis: i64) -> Wire<'g> {
        self.then(Compress { axis, binds: Vec::new() }, &[mask])
    }

    /// The distinct elements or rows along axis 0, ascending; where each first occurs; for each of this wire's, its
    /// position among the distinct ones; and how often each occurs.
    #[track_caller]
    pub fn unique(self) -> [Wire<'g>; 4] {
        self.builder().push_n(Unique { binds: Vec::new() }, &[self])
    }
}
