//! The checker's vocabulary: what typing rules use to compare shapes and record conditions.

use crate::error::{Result, bail, ensure, listed};
use crate::types::{Condition, DType, Dim, Relation, Scalar, Type};

/// What one box needs beyond its operands, collected while its rule infers its results.
pub(crate) struct Check {
    op: &'static str,
    unconditional: bool,
    pub(super) conditions: Vec<Condition>,
    /// Params that the box reads through a definition.
    pub(super) params: Vec<(String, Type)>,
}

impl Check {
    pub(super) fn new(op: &'static str, unconditional: bool) -> Check {
        Check { op, unconditional, conditions: Vec::new(), params: Vec::new() }
    }

    /// Whether the box is part of an explanation of another, whose own conditions are the ones that count.
    pub fn is_unconditional(&self) -> bool {
        self.unconditional
    }

    /// Proves `left relation right`, refutes it, or leaves it to be tested at run time.
    /// `need` follows the word "needs": "an axis that is not empty".
    pub fn require(&mut self, left: Dim, relation: Relation, right: Dim, need: &'static str) -> Result<()> {
        self.record(Condition { left, relation, right, op: self.op, need })
    }

    pub(super) fn record(&mut self, condition: Condition) -> Result<()> {
        condition.left.validate().and(condition.right.validate())?;
        if self.unconditional {
            return Ok(());
        }
        match condition.decide() {
            Some(true) => {}
            Some(false) if condition.op == self.op => {
                bail!(Shape, "needs {}, but {condition} is false", condition.need)
            }
            Some(false) => bail!(Shape, "cannot run: {}, but {condition} is false", condition.reason()),
            None => self.conditions.push(condition),
        }
        Ok(())
    }

    /// Dims that an attribute gives as sizes.
    pub fn sizes(&mut self, sizes: &[Dim]) -> Result<()> {
        sizes
            .iter()
            .try_for_each(|&size| self.require(size, Relation::AtLeast, Dim::ZERO, "a size that is not negative"))
    }
}

/// An axis counted from the front.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&position), Axis, "has no axis {axis} in a tensor of rank {rank}");
    Ok(position as usize)
}

/// Distinct axes counted from the front, in the order given.
pub(crate) fn axes(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for &each in given {
        let position = axis(each, rank)?;
        ensure!(!positions.contains(&position), Axis, "names axis {position} twice");
        positions.push(position);
    }
    Ok(positions)
}

/// NumPy's broadcast of shapes. Only a literal 1 stretches, never a symbol.
pub(crate) fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [Dim]>) -> Result<Vec<Dim>> {
    shapes.into_iter().try_fold(Vec::new(), |so_far: Vec<Dim>, shape| {
        let (long, short) = if so_far.len() >= shape.len() { (&so_far[..], shape) } else { (shape, &so_far[..]) };
        let mut joint = long.to_vec();
        for (size, &other) in joint.iter_mut().rev().zip(short.iter().rev()) {
            if *size == Dim::ONE {
                *size = other;
            }
            let fits = other == *size || other == Dim::ONE;
            ensure!(fits, Shape, "cannot broadcast [{}] with [{}]", listed(&so_far), listed(shape));
        }
        Ok(joint)
    })
}

pub(crate) fn broadcasts_to(shape: &[Dim], target: &[Dim]) -> Result<()> {
    let fits = broadcast([shape, target]).is_ok_and(|joint| joint == target);
    ensure!(fits, Shape, "cannot stretch [{}] to [{}]", listed(shape), listed(target));
    Ok(())
}

pub(crate) fn real(dtype: DType) -> Result<DType> {
    ensure!(dtype != DType::C64, DType, "does not take c64");
    Ok(dtype)
}

pub(crate) fn logical(dtype: DType) -> Result<DType> {
    ensure!(dtype == DType::Bool || dtype.is_integer(), DType, "takes bool or integers, not {dtype}");
    Ok(dtype)
}

/// The dtype that a float-valued op on reals gives.
pub(crate) fn floating(operands: &[Type]) -> Result<DType> {
    real(operands.iter().map(Type::dtype).fold(DType::Bool, DType::promote).float_valued())
}

pub(crate) fn literal(value: Scalar, dtype: DType) -> Result<()> {
    ensure!(value.fits(dtype), Attribute, "cannot hold {value} in {dtype}");
    Ok(())
}
