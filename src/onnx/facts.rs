//! The values of small wires at the time of import, since ONNX passes shapes and axes as tensors.
//!
//! This works on marline's boxes, not on ONNX's nodes, so any op that a rule composes can take part in a shape.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::params::Params;
use super::ratio::Ratio;
use crate::backend::Ndarray;
use crate::diagram::{Builder, Wire};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::elementwise::BinaryFn;
use crate::ops::gather::Combine;
use crate::ops::reduce::Reduction;
use crate::ops::view::Broadcast;
use crate::tensor::Tensor;
use crate::types::{DType, Dim, Scalar, Type};
use crate::weights::Weights;

/// A wire with more elements is data, not a shape.
const MOST_ELEMENTS: i64 = 16_384;
/// A value that more of the model's inputs go into is computed data.
const MOST_INPUTS: usize = 16;

#[derive(Clone)]
pub(super) enum Fact {
    /// The same in every run.
    Fixed(Tensor),
    /// Elements that follow from the sizes of the inputs.
    Sized(Rc<[Ratio]>),
    /// It might be fixed, were the values of these inputs given.
    Needs(Rc<[Rc<str>]>),
    Opaque,
}

impl Fact {
    pub fn ratios(&self) -> Option<Rc<[Ratio]>> {
        match self {
            Fact::Fixed(tensor) => tensor.scalars().map(Ratio::of).collect(),
            Fact::Sized(ratios) => Some(ratios.clone()),
            _ => None,
        }
    }

    pub fn sizes(&self) -> Option<Vec<Dim>> {
        self.ratios()?.iter().map(Ratio::whole).collect()
    }

    pub fn tensor(&self) -> Option<Tensor> {
        if let Fact::Fixed(tensor) = self { Some(tensor.clone()) } else { None }
    }

    /// Fixed, if no symbol is left.
    fn of_ratios(ratios: Vec<Ratio>, ty: &Type) -> Option<Fact> {
        let Some(numbers) = ratios.iter().map(Ratio::constant).collect::<Option<Vec<Scalar>>>() else {
            let is_exact = matches!(ty.dtype(), DType::Bool | DType::I32 | DType::I64 | DType::F32 | DType::F64);
            return is_exact.then(|| Fact::Sized(ratios.into()));
        };
        Tensor::from_scalars(ty.dtype(), ty.sizes()?, &numbers).ok().map(Fact::Fixed)
    }
}

pub(super) fn is_small(ty: &Type) -> bool {
    ty.sizes().is_some() && ty.count().constant().is_some_and(|count| count <= MOST_ELEMENTS)
}

/// Runs a few boxes on the reference backend.
pub(super) fn compute(
    operands: &[Tensor],
    boxes: &dyn for<'g> Fn(&'g Builder, &[Wire<'g>]) -> Vec<Wire<'g>>,
) -> Result<Vec<Tensor>> {
    let g = Builder::new();
    let ports: Vec<Wire> = operands.iter().map(|operand| g.port(operand.ty())).collect();
    g.finish(boxes(&g, &ports).into_iter().map(|wire| ("", wire)))?.prepare(Ndarray, &Weights::new())?.run(operands)
}

fn apply(op: &Op, operands: &[Tensor]) -> Option<Vec<Tensor>> {
    compute(operands, &|g, wires| g.push_all(op.clone(), wires)).ok()
}

/// A fact for each result of a box.
pub(super) fn of_box(op: &Op, operands: &[(Type, Fact)], results: &[Type], params: &Params) -> Vec<Fact> {
    let (mut needs, all) = (BTreeSet::new(), |fact: Fact| vec![fact; results.len()]);
    for (_, fact) in operands {
        match fact {
            Fact::Opaque => return all(Fact::Opaque),
            Fact::Needs(inputs) => needs.extend(inputs.iter().cloned()),
            _ => {}
        }
    }
    // A draw changes with the seed, which may be replaced after the import.
    let is_data = !op.definitions().is_empty() || matches!(op, Op::RandomBits(_));
    if needs.len() > MOST_INPUTS || !results.iter().all(is_small) || is_data {
        return all(Fact::Opaque);
    }
    if !needs.is_empty() {
        return all(Fact::Needs(needs.into_iter().collect()));
    }
    let fixed = |tensors: Vec<Tensor>| tensors.into_iter().map(Fact::Fixed).collect();
    let found = match (op, operands.iter().map(|(_, fact)| fact.tensor()).collect::<Option<Vec<_>>>()) {
        (Op::Const(literal), _) => Some(all(Fact::Fixed(literal.0.clone()))),
        (Op::Param(param), _) => params.get(&param.name).ok().map(|tensor| all(Fact::Fixed(tensor))),
        (Op::DimValue(size), _) => Fact::of_ratios(vec![size.value.into()], &results[0]).map(all),
        (_, Some(tensors)) => apply(op, &tensors).map(fixed),
        _ => symbolic(op, operands, results).and_then(|elements| {
            elements.into_iter().zip(results).map(|(ratios, ty)| Fact::of_ratios(ratios, ty)).collect()
        }),
    };
    found.unwrap_or_else(|| all(Fact::Opaque))
}

/// The elements of each result, where an operand has symbols.
fn symbolic(op: &Op, operands: &[(Type, Fact)], results: &[Type]) -> Option<Vec<Vec<Ratio>>> {
    let stretch = Op::from(Broadcast { shape: results[0].shape().to_vec() });
    let stretched = |index: usize| moved(&stretch, &operands[index..=index], |_| false)?.pop();
    let (own, dtype) = (|| operands[0].1.ratios(), results[0].dtype());
    let elements: Option<Vec<Ratio>> = match op {
        Op::Reshape(_) | Op::Squeeze(_) | Op::Assume(_) => Some(own()?.to_vec()),
        Op::Concat(_) | Op::Split(_) | Op::Slice(_) | Op::Narrow(_) | Op::Transpose(_) | Op::Broadcast(_) => {
            return moved(op, operands, |_| false);
        }
        Op::Gather(_) | Op::TakeAlongAxis(_) => return moved(op, operands, |index| index == 1),
        Op::ScatterAlongAxis(scatter) if scatter.combine == Combine::Replace => {
            return moved(op, operands, |index| index == 1);
        }
        Op::Cast(_) => own()?.iter().map(|x| x.cast(dtype)).collect(),
        Op::Unary(unary) => own()?.iter().map(|x| x.unary(unary.kind, dtype)).collect(),
        Op::Binary(binary) => {
            stretched(0)?.iter().zip(stretched(1)?).map(|(a, b)| a.binary(binary.kind, b, dtype)).collect()
        }
        Op::Where(_) => {
            let choices = stretched(1)?.into_iter().zip(stretched(2)?);
            stretched(0)?.iter().zip(choices).map(|(condition, (a, b))| condition.select(a, b)).collect()
        }
        Op::Reduce(reduce) if results[0].count() == 1.into() => {
            let kind = match reduce.kind {
                Reduction::Sum => BinaryFn::Add,
                Reduction::Prod => BinaryFn::Mul,
                Reduction::Max => BinaryFn::Maximum,
                Reduction::Min => BinaryFn::Minimum,
                Reduction::Any | Reduction::All => return None,
            };
            let elements = own()?;
            let (&first, rest) = elements.split_first()?;
            Some(vec![rest.iter().try_fold(first, |total, &next| total.binary(kind, next, dtype))?])
        }
        _ => None,
    };
    Some(vec![elements?])
}

/// An op that only moves elements is run on their positions. Operands that are indices have to be fixed.
fn moved(op: &Op, operands: &[(Type, Fact)], is_index: fn(usize) -> bool) -> Option<Vec<Vec<Ratio>>> {
    let (mut elements, mut positions) = (Vec::new(), Vec::new());
    for (index, (ty, fact)) in operands.iter().enumerate() {
        positions.push(if is_index(index) {
            fact.tensor()?
        } else {
            let first = elements.len() as u64;
            elements.extend_from_slice(&fact.ratios()?);
            Tensor::new(ty.sizes()?, (first..elements.len() as u64).collect()).ok()?
        });
    }
    let read =
        |result: &Tensor| result.as_slice::<u64>().ok()?.iter().map(|&at| elements.get(at as usize).copied()).collect();
    apply(op, &positions)?.iter().map(read).collect()
}
