//! A wire's type, and the ways to write a shape in Rust.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{DType, Dim, parse};
use crate::error::{Error, Result, bail, ensure, listed};

/// A dtype and a symbolic shape, written `f32[batch, 64]`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Type {
    dtype: DType,
    shape: Arc<[Dim]>,
}

impl Type {
    /// `Type::new(DType::F32, ("batch", 64))`
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Type {
        Type { dtype, shape: shape.into().0.into() }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        if self.shape.contains(&Dim::ZERO) { Dim::ZERO } else { self.shape.iter().copied().product() }
    }

    /// The same shape with other elements.
    pub fn with_dtype(&self, dtype: DType) -> Type {
        Type { dtype, shape: self.shape.clone() }
    }

    pub(crate) fn with_shape(&self, shape: impl Into<Shape>) -> Type {
        Type::new(self.dtype, shape)
    }

    /// The same type with another size along one axis, which must exist.
    pub(crate) fn with_dim(&self, axis: usize, size: Dim) -> Type {
        let mut shape = self.shape.to_vec();
        shape[axis] = size;
        self.with_shape(shape)
    }

    /// The shape as numbers, if it has no symbols.
    pub(crate) fn sizes(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(|dim| usize::try_from(dim.constant()?).ok()).collect()
    }

    /// The symbols in the shape, with repeats.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = &'static str> {
        self.shape.iter().flat_map(|size| size.symbols())
    }

    pub(crate) fn substitute(&self, by: &dyn Fn(&str) -> Option<Dim>) -> Type {
        Type { dtype: self.dtype, shape: self.shape.iter().map(|dim| dim.substitute(by)).collect() }
    }

    /// Refuses a type that no tensor can have, or with more than `most_axes`.
    pub(crate) fn validate(&self, most_axes: usize) -> Result<()> {
        ensure!(self.rank() <= most_axes, Limit, "has {} axes; the limit is {most_axes}", self.rank());
        let mut bytes = self.dtype.size() as i64;
        for dim in self.shape() {
            let size = dim.validate()?.constant().unwrap_or(1);
            ensure!(size >= 0, Shape, "has the negative size {size} in {self}");
            let Some(more) = bytes.checked_mul(size.max(1)) else {
                bail!(Limit, "has the type {self}, whose size overflows 64 bits")
            };
            bytes = more;
        }
        Ok(())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}[{}]", self.dtype, listed(self.shape())))
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Type> {
        let Some((dtype, dims)) = text.trim().strip_suffix(']').and_then(|text| text.split_once('[')) else {
            bail!(Format, "cannot read the type `{}`: expected a form like `f32[batch, 64]`", parse::excerpt(text))
        };
        Ok(Type::new(dtype.trim().parse()?, parse::dims(dims)?))
    }
}

/// A list of dims, as arguments take it: a tuple that mixes integers, dims and symbols' names, such as
/// `(batch, "length", 12, -1)`, or an array, slice or `Vec` of one of those.
#[derive(Clone, Debug)]
pub struct Shape(pub(crate) Vec<Dim>);

impl<T: Into<Dim> + Copy> From<&[T]> for Shape {
    fn from(dims: &[T]) -> Shape {
        Shape(dims.iter().map(|&dim| dim.into()).collect())
    }
}

impl<T: Into<Dim>> From<Vec<T>> for Shape {
    fn from(dims: Vec<T>) -> Shape {
        Shape(dims.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Dim>, const N: usize> From<[T; N]> for Shape {
    fn from(dims: [T; N]) -> Shape {
        Shape(dims.map(Into::into).into())
    }
}

macro_rules! shape_from_tuples {
    ($(($($dim:ident $index:tt)*))*) => {$(
        impl<$($dim: Into<Dim>),*> From<($($dim,)*)> for Shape {
            fn from(_dims: ($($dim,)*)) -> Shape {
                Shape(vec![$(_dims.$index.into()),*])
            }
        }
    )*};
}

shape_from_tuples!(() (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5));

impl TryFrom<&str> for Type {
    type Error = Error;

    fn try_from(text: &str) -> Result<Type> {
        text.parse()
    }
}
