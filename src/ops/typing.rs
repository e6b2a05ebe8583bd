//! The typing rule of the primitives: which operands give which result.
//!
//! Lowering holds every primitive to it, and both backends do again in `apply`, which safe code may call with anything.
//! Kernels rely on it to stay within their memory. A size that is still symbolic passes until it is bound.

use super::primitive::{Lowered, MapOp, Primitive, ReduceOp, Sliding};
use super::window::LARGEST_EXTENT;
use crate::error::{Error, Result, error, listed};
use crate::types::{DType, Type};

/// An operand or a result, as the rule sees it.
pub(crate) trait Typed {
    fn dtype(&self) -> DType;
    fn rank(&self) -> usize;
    /// `None` while it is symbolic.
    fn size(&self, axis: usize) -> Option<usize>;
}

impl Typed for Type {
    fn dtype(&self) -> DType {
        Type::dtype(self)
    }

    fn rank(&self) -> usize {
        Type::rank(self)
    }

    fn size(&self, axis: usize) -> Option<usize> {
        self.shape()[axis].constant().and_then(|size| usize::try_from(size).ok())
    }
}

impl Primitive {
    /// Refuses operands from which this primitive does not give `result`.
    pub(crate) fn check(&self, operands: &[impl Typed], result: &impl Typed) -> Result<()> {
        rule(self, true, operands, result).map_err(|need| misuse(self, need, operands, result))
    }
}

impl Lowered {
    /// As [`Primitive::check`].
    pub(super) fn check(&self, operands: &[Type]) -> Result<()> {
        let started = self.start.constant().and_then(|start| self.starting_at(start));
        let primitive = started.as_ref().unwrap_or(&self.primitive);
        rule(primitive, started.is_some(), operands, &self.result)
            .map_err(|need| misuse(primitive, need, operands, &self.result))
    }
}

/// The error follows the word "needs".
type Verdict = Result<(), &'static str>;

#[inline]
fn require(holds: bool, need: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(need) }
}

#[cold]
fn misuse(primitive: &Primitive, need: &str, operands: &[impl Typed], result: &impl Typed) -> Error {
    fn written(x: &impl Typed) -> String {
        let size = |axis| x.size(axis).map_or("_".to_owned(), |size| size.to_string());
        format!("{}[{}]", x.dtype(), listed((0..x.rank()).map(size)))
    }
    let (name, operands) = (primitive.name(), listed(operands.iter().map(written)));
    error!(Backend, "cannot give {} from ({operands}): the primitive {name} needs {need}", written(result))
}

const SAME_DTYPE: &str = "operands of the result's dtype";
const SAME_SHAPE: &str = "operands of the result's shape";
const OTHER_AXES: &str = "an axis that exists, and shapes that match on the others";
const INTEGER_INDICES: &str = "integer indices";

fn rule(primitive: &Primitive, start_is_known: bool, operands: &[impl Typed], y: &impl Typed) -> Verdict {
    match (primitive, operands) {
        (Primitive::Constant(tensor), []) => {
            let fits = tensor.dtype() == y.dtype() && has_sizes(y, tensor.shape().iter().copied().map(Some));
            require(fits, "a tensor of the result's type")
        }
        (Primitive::Iota { .. }, []) => {
            require(y.dtype() == DType::I64 && y.rank() == 1, "an i64 vector as its result")
        }
        (Primitive::Map(op), [.., last]) => {
            require(operands.iter().all(|x| same_shape(x, y)), SAME_SHAPE)?;
            map(*op, operands, last.dtype(), y.dtype())
        }
        (Primitive::Cast, [x]) => require(same_shape(x, y), SAME_SHAPE),
        (Primitive::Reduce { op, axes }, [x]) => reduce(*op, axes, x, y),
        (Primitive::Cumulate { axis }, [x]) => {
            require(*axis < x.rank() && same_shape(x, y), "an axis that exists, and the result's shape")?;
            combines(ReduceOp::Sum, x, y)
        }
        (Primitive::Argsort { axis }, [x]) => {
            require(same_but_for(*axis, x, y), OTHER_AXES)?;
            let enough = x.size(*axis).zip(y.size(*axis)).is_none_or(|(length, kept)| kept <= length);
            require(enough, "as many elements as it keeps")?;
            finds_positions(x, y)
        }
        (Primitive::Window { op, axes }, [x]) => {
            require(*op != ReduceOp::Prod && axes.len() == x.rank(), "a sum or an extreme, over every axis")?;
            require(has_sizes(y, places(axes, x)?), "a result with an element for each window")?;
            combines(*op, x, y)
        }
        (Primitive::Unfold(axes), [x]) => {
            unfolds(axes, x, y)?;
            require(x.dtype() == y.dtype(), SAME_DTYPE)
        }
        (Primitive::Fold(axes), [x]) => {
            unfolds(axes, y, x)?;
            combines(ReduceOp::Sum, x, y)
        }
        (Primitive::Matmul, [a, b]) => {
            let columns = y.rank().checked_sub(1).filter(|&last| last > 0).ok_or("matrices")?;
            let rows = columns - 1;
            let sides_fit = same_but_for(columns, a, y) && same_but_for(rows, b, y);
            require(sides_fit && agree(a.size(columns), b.size(rows)), "[batch.., m, k] and [batch.., k, n]")?;
            combines(ReduceOp::Sum, a, y).and(combines(ReduceOp::Sum, b, y))
        }
        (view, [x]) if view.is_view() => {
            require(x.dtype() == y.dtype(), SAME_DTYPE)?;
            rearranges(view, start_is_known, x, y)
        }
        (Primitive::Concat { axis }, [_, ..]) => {
            require(operands.iter().all(|x| x.dtype() == y.dtype()), SAME_DTYPE)?;
            require(operands.iter().all(|x| same_but_for(*axis, x, y)), OTHER_AXES)?;
            let total = operands.iter().try_fold(0, |total: usize, x| Some(total.saturating_add(x.size(*axis)?)));
            require(agree(total, y.size(*axis)), "sizes that add up to the result's")
        }
        (Primitive::Gather { axis }, [x, indices]) => {
            require(indices.dtype().is_integer(), INTEGER_INDICES)?;
            require(same_shape(indices, y), "indices of the result's shape")?;
            require(same_but_for(*axis, x, y), OTHER_AXES)?;
            require(x.dtype() == y.dtype(), SAME_DTYPE)
        }
        (Primitive::Scatter { axis, combine }, [x, indices, updates]) => {
            require(indices.dtype().is_integer(), INTEGER_INDICES)?;
            require(
                same_shape(x, y) && same_shape(indices, updates),
                "the result's shape, and an index for each update",
            )?;
            require(same_but_for(*axis, x, indices), OTHER_AXES)?;
            require(x.dtype() == y.dtype() && updates.dtype() == y.dtype(), SAME_DTYPE)?;
            combine.map_or(Ok(()), |op| combines(op, x, y))
        }
        (Primitive::CheckIndex, [indices, size]) => {
            require(indices.dtype().is_integer(), INTEGER_INDICES)?;
            require(indices.dtype() == y.dtype() && same_shape(indices, y), "indices of the result's type")?;
            require(size.dtype() == DType::I64 && size.rank() == 0, "an i64 scalar as the size")
        }
        _ => Err("another number of operands"),
    }
}

fn is_arithmetic(dtype: DType) -> bool {
    dtype != DType::Bool && !dtype.is_half()
}

fn is_ordered(dtype: DType) -> bool {
    is_arithmetic(dtype) && dtype != DType::C64
}

/// `dtype` is the last operand's.
fn map(op: MapOp, operands: &[impl Typed], dtype: DType, result: DType) -> Verdict {
    use MapOp::*;
    let is_wide_float = matches!(dtype, DType::F32 | DType::F64);
    let is_logical = dtype == DType::Bool || dtype.is_integer();
    let (arity, takes_dtype, gives) = match op {
        Abs if dtype == DType::C64 => (1, true, DType::F32),
        Neg => (1, is_arithmetic(dtype), dtype),
        Abs | Sign => (1, is_ordered(dtype), dtype),
        Floor | Ceil | Round | Exp | Expm1 | Log | Log1p | Sqrt | Sin | Cos | Tanh | Erf | Atan => {
            (1, is_wide_float, dtype)
        }
        Not => (1, is_logical, dtype),
        Add | Sub | Mul | Pow => (2, is_arithmetic(dtype), dtype),
        Div => (2, is_wide_float || dtype == DType::C64, dtype),
        FloorDiv | Mod | Maximum | Minimum => (2, is_ordered(dtype), dtype),
        Eq | Ne => (2, is_arithmetic(dtype), DType::Bool),
        Lt | Le => (2, is_ordered(dtype), DType::Bool),
        And | Or | Xor => (2, is_logical, dtype),
        Where => (3, true, dtype),
    };
    require(operands.len() == arity, "another number of operands")?;
    let (conditions, values) = operands.split_at(usize::from(op == Where));
    require(conditions.iter().all(|x| x.dtype() == DType::Bool), "a bool condition")?;
    require(takes_dtype && values.iter().all(|x| x.dtype() == dtype), "one dtype, which it computes in")?;
    require(result == gives, "a result of another dtype")
}

fn reduce(op: ReduceOp, axes: &[usize], x: &impl Typed, y: &impl Typed) -> Verdict {
    let exist = axes.last().is_some_and(|&last| last < x.rank());
    require(exist && axes.is_sorted_by(|a, b| a < b), "ascending axes that exist, and at least one")?;
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
    require(has_sizes(y, kept.map(|axis| x.size(axis))), "a result with the axes that are left")?;
    match op {
        ReduceOp::ArgMax(_) | ReduceOp::ArgMin(_) => require(axes.len() == 1, "one axis").and(finds_positions(x, y)),
        _ => combines(op, x, y),
    }
}

/// The dtypes of a sum, a product or an extreme.
fn combines(op: ReduceOp, x: &impl Typed, y: &impl Typed) -> Verdict {
    require(x.dtype() == y.dtype(), SAME_DTYPE)?;
    match op {
        ReduceOp::Sum | ReduceOp::Prod => require(is_arithmetic(x.dtype()), "a dtype that it computes in"),
        ReduceOp::Max | ReduceOp::Min => require(is_ordered(x.dtype()), "a dtype that it orders"),
        ReduceOp::ArgMax(_) | ReduceOp::ArgMin(_) => Err("a way to combine elements, not to find one"),
    }
}

fn finds_positions(x: &impl Typed, y: &impl Typed) -> Verdict {
    require(is_ordered(x.dtype()) && y.dtype() == DType::I64, "a dtype that it orders, and an i64 result")
}

/// The sizes of `x`, with the last ones replaced by the number of places that the window takes along each.
fn places(axes: &[Sliding], x: &impl Typed) -> Result<impl Iterator<Item = Option<usize>>, &'static str> {
    let lead = x.rank().checked_sub(axes.len()).ok_or("a window with no more axes than its operand")?;
    let padded = move |offset: usize| {
        let Sliding { before, after, .. } = axes[offset];
        x.size(lead + offset).map(|length| length as u128 + before as u128 + after as u128)
    };
    let span = move |offset: usize| axes[offset].dilation as u128 * (axes[offset].size as u128 - 1) + 1;
    for (offset, &Sliding { size, stride, dilation, before, after }) in axes.iter().enumerate() {
        let largest = size.max(stride).max(dilation).max(before).max(after);
        require(
            size.min(stride).min(dilation) > 0 && largest <= LARGEST_EXTENT as usize,
            "a window within its limits",
        )?;
        // A window of one element takes no place on an empty axis.
        require(size == 1 || padded(offset).is_none_or(|padded| padded >= span(offset)), "a window that fits")?;
    }
    let along = move |offset: usize| {
        let starts = padded(offset)? + 1 - span(offset);
        Some(usize::try_from(starts).unwrap_or(usize::MAX).div_ceil(axes[offset].stride))
    };
    Ok((0..lead).map(|axis| x.size(axis)).chain((0..axes.len()).map(along)))
}

fn unfolds(axes: &[Sliding], plain: &impl Typed, windows: &impl Typed) -> Verdict {
    let sizes = places(axes, plain)?.chain(axes.iter().map(|axis| Some(axis.size)));
    require(has_sizes(windows, sizes), "windows of the shape [lead.., positions.., sizes..]")
}

/// The shapes of a view.
fn rearranges(view: &Primitive, start_is_known: bool, x: &impl Typed, y: &impl Typed) -> Verdict {
    match *view {
        Primitive::Permute(ref order) => {
            require(order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis)), "each axis once")?;
            require(has_sizes(y, order.iter().map(|&axis| x.size(axis))), "a result with the sizes in that order")
        }
        Primitive::Broadcast => {
            let stretches = |axis| x.size(axis) == Some(1) || agree(x.size(axis), y.size(axis));
            require(x.rank() == y.rank() && (0..x.rank()).all(stretches), "the result's size, or 1, along each axis")
        }
        Primitive::Slice { axis, start, step } => {
            require(same_but_for(axis, x, y), OTHER_AXES)?;
            require(step != 0, "a step that is not zero")?;
            let (Some(length), Some(taken @ 1..), true) = (x.size(axis), y.size(axis), start_is_known) else {
                return Ok(());
            };
            let last = i128::from(start) + (taken - 1) as i128 * i128::from(step);
            let within = 0..length as i128;
            require(within.contains(&start.into()) && within.contains(&last), "positions within the axis")
        }
        _ => require(agree(count(x), count(y)), "as many elements as its result has"),
    }
}

fn count(x: &impl Typed) -> Option<usize> {
    (0..x.rank()).try_fold(1, |count: usize, axis| Some(count.saturating_mul(x.size(axis)?)))
}

#[inline]
fn agree(a: Option<usize>, b: Option<usize>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

fn has_sizes(x: &impl Typed, mut sizes: impl Iterator<Item = Option<usize>>) -> bool {
    (0..x.rank()).all(|axis| sizes.next().is_some_and(|size| agree(x.size(axis), size))) && sizes.next().is_none()
}

fn same_shape(a: &impl Typed, b: &impl Typed) -> bool {
    a.rank() == b.rank() && (0..a.rank()).all(|axis| agree(a.size(axis), b.size(axis)))
}

/// Whether both have `axis`, and the same sizes along the others.
fn same_but_for(axis: usize, a: &impl Typed, b: &impl Typed) -> bool {
    let matches = |other| other == axis || agree(a.size(other), b.size(other));
    a.rank() == b.rank() && axis < a.rank() && (0..a.rank()).all(matches)
}
