//! Dims as values, since ONNX passes shapes as tensors.

use super::Writer;
use super::file::{Id, int};
use crate::error::{Result, bail};
use crate::types::{Dim, Outermost, Type};

/// Where a symbol's size comes from.
#[derive(Clone, Copy)]
pub(super) enum Size {
    Value(Id),
    Axis(Id, usize),
}

impl Writer<'_> {
    /// Takes each symbol that has no size yet from the first of these values that has it alone on an axis.
    pub fn note_sizes(&self, values: &[Id], types: &[Type]) {
        let mut symbols = self.symbols.borrow_mut();
        for (&value, ty) in values.iter().zip(types) {
            for (axis, symbol) in ty.shape().iter().enumerate().filter_map(|(axis, dim)| Some((axis, dim.as_symbol()?)))
            {
                symbols.entry(symbol).or_insert(Size::Axis(value, axis));
            }
        }
    }

    pub fn bind(&self, value: Id, size: Dim) -> Id {
        if let Some(symbol) = size.as_symbol() {
            self.symbols.borrow_mut().entry(symbol).or_insert(Size::Value(value));
        }
        self.node("Range", &[self.file.integer(0), value, self.file.integer(1)])
    }

    /// Division of integers that rounds down.
    pub fn floor_div(&self, a: Id, b: Id) -> Id {
        self.node("Div", &[self.node("Sub", &[a, self.node("Mod", &[a, b])]), b])
    }

    /// A size as an `i64` scalar.
    pub fn dim(&self, size: Dim) -> Result<Id> {
        if let Some(&known) = self.dims.borrow().get(&size) {
            return Ok(known);
        }
        let binary = |op, a, b| Ok::<_, crate::Error>(self.node(op, &[self.dim(a)?, self.dim(b)?]));
        let value = match size.validate()?.outermost() {
            Outermost::Number(number) => self.file.integer(number),
            Outermost::Symbol(symbol) => self.symbol(symbol)?,
            Outermost::Sum(a, b) => binary("Add", a, b)?,
            Outermost::Product(a, b) => binary("Mul", a, b)?,
            Outermost::Min(a, b) => binary("Min", a, b)?,
            Outermost::Max(a, b) => binary("Max", a, b)?,
            Outermost::FloorDiv(a, b) => self.floor_div(self.dim(a)?, self.dim(b)?),
        };
        self.dims.borrow_mut().insert(size, value);
        Ok(value)
    }

    fn symbol(&self, symbol: &str) -> Result<Id> {
        match self.symbols.borrow().get(symbol) {
            Some(&Size::Value(value)) => Ok(value),
            Some(&Size::Axis(of, axis)) => {
                Ok(self.node("Gather", &[self.node("Shape", &[of]), self.file.integer(axis as i64)]))
            }
            None => {
                bail!(Unsupported, "cannot be written as ONNX: the symbol `{symbol}` stands alone on no input's axis")
            }
        }
    }

    /// Sizes as an `i64` vector.
    pub fn shape(&self, sizes: &[Dim]) -> Result<Id> {
        if let Some(numbers) = sizes.iter().map(|size| size.constant()).collect::<Option<Vec<i64>>>() {
            return Ok(self.file.integers(numbers));
        }
        let element = |&size: &Dim| match size.constant() {
            Some(number) => Ok(self.file.integers([number])),
            None => Ok(self.node("Unsqueeze", &[self.dim(size)?, self.file.integers([0])])),
        };
        Ok(self.with("Concat", &sizes.iter().map(element).collect::<Result<Vec<_>>>()?, [int("axis", 0)]))
    }

    pub fn reshape(&self, x: Id, shape: &[Dim]) -> Result<Id> {
        Ok(self.with("Reshape", &[x, self.shape(shape)?], [int("allowzero", 1)]))
    }
}
