//! The primitives: all that a backend has to run.

use serde_json::Value;

use super::prelude::*;
use super::{Fields, Spelling, Substitution};
use crate::tensor::Tensor;

/// One operation with exact shapes and dtypes: nothing broadcasts or promotes, and axes count from the front.
///
/// The result's dtype and shape come with the [`Call`](crate::Call). No primitive does arithmetic on `f16`, `bf16` or
/// `bool`: they are cast first. Integers wrap. Any axis may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Primitive {
    /// This tensor.
    Constant(Tensor),
    /// The `i64` vector `start + i * step`.
    #[non_exhaustive]
    Iota {
        /// The first element.
        start: i64,
        /// The difference between neighbours.
        step: i64,
    },
    /// A function of the elements at one position of operands of one shape.
    Map(MapOp),
    /// The operand in the result's dtype, by the rules of the `cast` op.
    Cast,
    /// Combines the elements along some axes, which are dropped. An empty axis gives the identity.
    #[non_exhaustive]
    Reduce {
        /// How elements combine.
        op: ReduceOp,
        /// Ascending, and at least one; exactly one for `ArgMax` and `ArgMin`.
        axes: Vec<usize>,
    },
    /// Running sums.
    #[non_exhaustive]
    Cumulate {
        /// The axis along which they run.
        axis: usize,
    },
    /// The `i64` positions of the largest elements, descending; ties in order of appearance, NaN last.
    #[non_exhaustive]
    Argsort {
        /// The axis to sort. The result may be shorter along it than the operand.
        axis: usize,
    },
    /// Combines the elements of each window. Padding takes no part.
    #[non_exhaustive]
    Window {
        /// `Sum`, `Max` or `Min`.
        op: ReduceOp,
        /// One for each axis.
        axes: Vec<Sliding>,
    },
    /// Every window over the last axes, padded with zeros: `[lead.., n..]` becomes `[lead.., positions.., sizes..]`.
    Unfold(Vec<Sliding>),
    /// The adjoint of `Unfold`: adds each window's elements back where they came from.
    Fold(Vec<Sliding>),
    /// `[batch.., m, k]` times `[batch.., k, n]`.
    Matmul,
    /// The same elements, in row-major order, in the result's shape.
    Reshape,
    /// Axis `i` of the result is axis `self.0[i]` of the operand.
    Permute(Vec<usize>),
    /// Repeats along axes of size one. The rank stays.
    Broadcast,
    /// The elements at `start + i * step` along one axis, all of them in range.
    #[non_exhaustive]
    Slice {
        /// The axis.
        axis: usize,
        /// The first position; meaningless if the result is empty.
        start: i64,
        /// Not zero, and negative to go backwards.
        step: i64,
    },
    /// The operands one after another.
    #[non_exhaustive]
    Concat {
        /// The one axis in which their shapes may differ.
        axis: usize,
    },
    /// NumPy's `take_along_axis(x, indices)`. The indices have the result's shape and any integer dtype; a negative one
    /// wraps once, and one out of range is an [`ErrorKind::Value`](crate::ErrorKind::Value).
    #[non_exhaustive]
    Gather {
        /// The axis that the indices index.
        axis: usize,
    },
    /// `x` with `updates` combined, in order, into the places that `Gather` would read. Takes `(x, indices, updates)`.
    #[non_exhaustive]
    Scatter {
        /// The axis that the indices index.
        axis: usize,
        /// `Sum`, `Prod`, `Max` or `Min`; `None` replaces.
        combine: Option<ReduceOp>,
    },
    /// Takes integers and an `i64` scalar, and gives the integers. One that is negative or not below the scalar is an
    /// [`ErrorKind::Value`](crate::ErrorKind::Value).
    CheckIndex,
}

/// An elementwise function, with the meaning of the op of the same name.
///
/// Operands have one dtype, but for the `bool` condition of `Where`. `Floor` to `Atan` take `f32` or `f64`, `Div` those
/// or `c64`, and the logical functions `bool` or integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the op of its name")]
pub enum MapOp {
    Neg,
    Abs,
    Sign,
    Floor,
    Ceil,
    Round,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sqrt,
    Sin,
    Cos,
    Tanh,
    Erf,
    Atan,
    Not,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    FloorDiv,
    Mod,
    Maximum,
    Minimum,
    Eq,
    Ne,
    Lt,
    Le,
    And,
    Or,
    Xor,
    Where,
}

/// How a reduction, window or scatter combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// As accurate as pairwise summation.
    Sum,
    /// The product.
    Prod,
    /// NaN wins. The identity is `-inf` or the least integer.
    Max,
    /// NaN wins. The identity is `inf` or the greatest integer.
    Min,
    /// The `i64` position of the first largest element.
    ArgMax(Nan),
    /// The `i64` position of the first smallest element.
    ArgMin(Nan),
}

words! {
    /// What `argmax` and `argmin` make of NaN.
    #[non_exhaustive]
    pub Nan {
        /// Passes over it; if all are NaN, gives position 0.
        Skip "skip",
        /// Gives the position of the first NaN, as NumPy does.
        First "first",
    }
}

/// How a window slides along one axis: element `j` of window `i` is at `i * stride + j * dilation - before`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sliding {
    /// Elements in the window.
    pub size: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between a window's elements.
    pub dilation: usize,
    /// Padding before the first element.
    pub before: usize,
    /// Padding after the last.
    pub after: usize,
}

impl Sliding {
    /// Whether each element of the axis is a window of its own.
    pub(crate) fn is_idle(&self) -> bool {
        self.size == 1 && self.stride == 1 && self.before == 0 && self.after == 0
    }
}

impl Primitive {
    /// A short name for listings and profiles, such as `reshape` or `map.add`.
    pub fn name(&self) -> String {
        match self {
            Primitive::Map(op) => format!("map.{op:?}").to_lowercase(),
            Primitive::Reduce { op, .. } | Primitive::Window { op, .. } => {
                format!("{}.{op:?}", self.kind()).to_lowercase()
            }
            _ => self.kind().to_owned(),
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Primitive::Constant(_) => "constant",
            Primitive::Iota { .. } => "iota",
            Primitive::Map(_) => "map",
            Primitive::Cast => "cast",
            Primitive::Reduce { .. } => "reduce",
            Primitive::Cumulate { .. } => "cumulate",
            Primitive::Argsort { .. } => "argsort",
            Primitive::Window { .. } => "window",
            Primitive::Unfold(_) => "unfold",
            Primitive::Fold(_) => "fold",
            Primitive::Matmul => "matmul",
            Primitive::Reshape => "reshape",
            Primitive::Permute(_) => "permute",
            Primitive::Broadcast => "broadcast",
            Primitive::Slice { .. } => "slice",
            Primitive::Concat { .. } => "concat",
            Primitive::Gather { .. } => "gather",
            Primitive::Scatter { .. } => "scatter",
            Primitive::CheckIndex => "check_index",
        }
    }

    /// Whether it only rearranges its one operand.
    pub(crate) fn is_view(&self) -> bool {
        matches!(self, Primitive::Reshape | Primitive::Permute(_) | Primitive::Broadcast | Primitive::Slice { .. })
    }
}

/// A primitive as a box in a lowered diagram. Graph files never hold one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lowered {
    pub primitive: Primitive,
    /// The `start` of an iota or a slice, filled in once symbols are bound.
    pub start: Dim,
    pub result: Type,
}

impl Lowered {
    /// The primitive with this value for `start`, if it has that field.
    pub fn starting_at(&self, start: i64) -> Option<Primitive> {
        match self.primitive {
            Primitive::Iota { step, .. } => Some(Primitive::Iota { start, step }),
            Primitive::Slice { axis, step, .. } => Some(Primitive::Slice { axis, start, step }),
            _ => None,
        }
    }
}

impl Spelling for Lowered {
    const NAMES: &[&str] = &[];
    const KEYS: &[&str] = &[];

    fn name(&self) -> &'static str {
        self.primitive.kind()
    }

    fn read(name: &str, _: &Fields) -> Result<Self> {
        bail!(Graph, "the primitive `{name}` has no place in a graph file")
    }

    fn attributes(&self) -> Vec<(&'static str, Value, bool)> {
        let word = |op: &dyn std::fmt::Debug| ("op", Value::from(format!("{op:?}").to_lowercase()));
        let sizes = |axes: &[Sliding]| ("window", axes.iter().map(|axis| axis.size).collect());
        let start = ("start", super::Attribute::write(&self.start));
        let attributes = match &self.primitive {
            Primitive::Constant(tensor) if tensor.len() == 1 => vec![("value", tensor.to_string().into())],
            Primitive::Iota { step, .. } => vec![start, ("step", (*step).into())],
            Primitive::Slice { axis, step, .. } => vec![("axis", (*axis).into()), start, ("step", (*step).into())],
            Primitive::Map(op) => vec![word(op)],
            Primitive::Reduce { op, axes } => vec![word(op), ("axes", axes.clone().into())],
            Primitive::Window { op, axes } => vec![word(op), sizes(axes)],
            Primitive::Unfold(axes) | Primitive::Fold(axes) => vec![sizes(axes)],
            Primitive::Permute(perm) => vec![("perm", perm.clone().into())],
            Primitive::Scatter { axis, combine: Some(op) } => vec![word(op), ("axis", (*axis).into())],
            Primitive::Cumulate { axis }
            | Primitive::Argsort { axis }
            | Primitive::Concat { axis }
            | Primitive::Gather { axis }
            | Primitive::Scatter { axis, .. } => vec![("axis", (*axis).into())],
            _ => Vec::new(),
        };
        attributes.into_iter().map(|(key, value)| (key, value, false)).collect()
    }

    fn substitute(&self, by: Substitution) -> Self {
        Lowered {
            primitive: self.primitive.clone(),
            start: self.start.substitute(by),
            result: self.result.substitute(by),
        }
    }
}

impl Rule for Lowered {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        match &self.primitive {
            Primitive::Matmul => super::matmul::Matmul {}.flops(operands, results),
            Primitive::Map(_) | Primitive::Cumulate { .. } => results[0].count(),
            Primitive::Reduce { .. } | Primitive::Argsort { .. } | Primitive::Fold(_) => operands[0].count(),
            Primitive::Window { axes, .. } => axes.iter().fold(results[0].count(), |count, axis| count * axis.size),
            Primitive::Scatter { .. } => operands[2].count(),
            _ => Dim::ZERO,
        }
    }

    fn arity(&self) -> RangeInclusive<usize> {
        0..=usize::MAX
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        self.check(operands)?;
        Ok(vec![self.result.clone()])
    }
}
