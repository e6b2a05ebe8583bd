//! Ops with no operands: params, literals and sizes.

use serde_json::Value;

use super::initial::Initial;
use super::prelude::*;
use super::primitive::Lowered;
use super::{Attribute, Fields, Spelling, Substitution};
use crate::tensor::Tensor;

/// A value that comes from the weights. Graph files list these under `params`, not as ops.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Param {
    pub name: String,
    pub ty: Type,
    /// Its value where the weights lack it.
    pub default: Option<Tensor>,
    pub initial: Option<Initial>,
}

impl Spelling for Param {
    const NAMES: &[&str] = &[];
    const KEYS: &[&str] = &[];

    fn name(&self) -> &'static str {
        "param"
    }

    fn read(_: &str, _: &Fields) -> Result<Self> {
        bail!(Graph, "params are listed under `params`")
    }

    fn attributes(&self) -> Vec<(&'static str, Value, bool)> {
        vec![("name", self.name.write(), false), ("type", self.ty.write(), false)]
    }

    fn substitute(&self, by: Substitution) -> Self {
        Param { ty: self.ty.substitute(by), ..self.clone() }
    }
}

impl Rule for Param {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, _: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        self.initial.map_or(Ok(()), Initial::check)?;
        Ok(vec![self.ty.clone()])
    }
}

pub(crate) fn from_elements(ty: &Type, elements: &[Scalar]) -> Result<Tensor> {
    let Some(shape) = ty.sizes() else { bail!(Shape, "needs sizes that are plain non-negative numbers, not {ty}") };
    Tensor::from_scalars(ty.dtype(), shape, elements)
}

/// A flat list, as graph files spell it.
pub(crate) fn write_elements(tensor: &Tensor) -> Value {
    tensor.scalars().map(|value| shortest(value, tensor.dtype()).write()).collect()
}

/// A literal tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Const(pub Tensor);

impl Spelling for Const {
    const NAMES: &[&str] = &["const"];
    const KEYS: &[&str] = &["type", "data"];

    fn name(&self) -> &'static str {
        "const"
    }

    fn read(_: &str, fields: &Fields) -> Result<Self> {
        let (ty, data): (Type, Vec<Scalar>) = (fields.get("type", None)?, fields.get("data", None)?);
        from_elements(&ty, &data).map(Const)
    }

    fn attributes(&self) -> Vec<(&'static str, Value, bool)> {
        vec![("type", self.0.ty().write(), false), ("data", write_elements(&self.0), false)]
    }

    fn substitute(&self, _: Substitution) -> Self {
        self.clone()
    }
}

/// A value that `dtype` stores as it does this one, and that prints briefly: 0.1, not 0.10000000149011612.
fn shortest(value: Scalar, dtype: DType) -> Scalar {
    let brief = |real: f64| (real as f32).to_string().parse().unwrap_or(real);
    let candidate = match value {
        Scalar::Float(real) => Scalar::Float(brief(real)),
        Scalar::Complex(re, im) => Scalar::Complex(brief(re), brief(im)),
        exact => exact,
    };
    if candidate.rounded_to(dtype) == value { candidate } else { value }
}

impl Rule for Const {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, _: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![self.0.ty()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, _: &[Wire<'g>]) -> Vec<Wire<'g>> {
        site.primitive(Primitive::Constant(self.0.clone()), &[])
    }
}

op!(pub(crate) Full "full" { ty as "type": Type, value: Scalar });

impl Rule for Full {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, check: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        check::literal(self.value, self.ty.dtype())?;
        check.sizes(self.ty.shape())?;
        Ok(vec![self.ty.clone()])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, _: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let element = site.g.attempt(Tensor::from_scalars(self.ty.dtype(), [], &[self.value]));
        element.map(|element| site.g.constant(element).broadcast(self.ty.shape())).into_iter().collect()
    }
}

op!(pub(crate) DimValue "dim" { value: Dim });

impl Rule for DimValue {
    fn arity(&self) -> RangeInclusive<usize> {
        0..=0
    }

    fn infer(&self, _: &mut Check, _: &[Type]) -> Result<Vec<Type>> {
        self.value.validate().map(|_| vec![Type::new(DType::I64, ())])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, _: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![site.g.iota(self.value, 1, Dim::ONE).reshape(())]
    }
}

impl Builder {
    /// A literal tensor, stored in the diagram. Large values belong in params.
    #[track_caller]
    pub fn constant(&self, value: Tensor) -> Wire<'_> {
        self.push(Const(value), &[])
    }

    /// A tensor with every element equal to `value`.
    #[track_caller]
    pub fn full(&self, dtype: DType, shape: impl Into<Shape>, value: impl Into<Scalar>) -> Wire<'_> {
        self.push(Full { ty: Type::new(dtype, shape), value: value.into() }, &[])
    }

    /// A size as an `i64[]`.
    #[track_caller]
    pub fn dim(&self, value: impl Into<Dim>) -> Wire<'_> {
        self.push(DimValue { value: value.into() }, &[])
    }

    pub(super) fn iota(&self, start: Dim, step: i64, length: Dim) -> Wire<'_> {
        let primitive = Primitive::Iota { start: 0, step };
        self.push(Lowered { primitive, start, result: Type::new(DType::I64, [length]) }, &[])
    }
}

impl<'g> Wire<'g> {
    /// A tensor of this wire's type with every element equal to `value`.
    #[track_caller]
    pub fn full_like(self, value: impl Into<Scalar>) -> Wire<'g> {
        self.builder().full(self.dtype(), self.shape(), value)
    }

    /// A size as a scalar of this wire's dtype, to divide by.
    pub(crate) fn size_as_value(self, size: Dim) -> Wire<'g> {
        match size.constant() {
            Some(size) => self.builder().full(self.dtype(), (), size),
            None => self.builder().dim(size).cast(self.dtype()),
        }
    }
}
