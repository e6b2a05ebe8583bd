//! The node for each primitive that is left after [restating](super::restate).

use super::Writer;
use super::file::{Id, int, ints, text};
use super::layers::window_attributes;
use crate::diagram::check;
use crate::error::{Result, bail};
use crate::ops::primitive::{Lowered, MapOp, Primitive, ReduceOp};
use crate::tensor::Tensor;
use crate::types::{DType, Dim, Scalar, Type};

impl Writer<'_> {
    pub fn primitive(&self, lowered: &Lowered, operands: &[Id], given: &[Type]) -> Result<Id> {
        let Lowered { primitive, start, result } = lowered;
        let along = |axis: usize| int("axis", axis as i64);
        let indices = || self.cast(operands[1], given[1].dtype(), DType::I64);
        Ok(match *primitive {
            Primitive::Constant(ref tensor) => self.file.literal(tensor.clone()),
            Primitive::Iota { .. } if result.count() == Dim::ONE => self.shape(&[*start])?,
            Primitive::Iota { step, .. } => self.range(*start, step, result.count())?,
            Primitive::Map(op) => {
                self.map(op, &self.unstretched(operands, result.shape()), given[given.len() - 1].dtype())?
            }
            Primitive::Cast => self.cast(operands[0], given[0].dtype(), result.dtype()),
            Primitive::Reduce { op, ref axes } => self.reduce(op, operands[0], axes),
            Primitive::Cumulate { axis } => self.node("CumSum", &[operands[0], self.file.integer(axis as i64)]),
            Primitive::Argsort { axis } => {
                self.several("TopK", &[operands[0], self.shape(&result.shape()[axis..=axis])?], vec![along(axis)], 2)[1]
            }
            Primitive::Window { op: ReduceOp::Max, ref axes } => {
                self.with("MaxPool", operands, window_attributes(&axes[2..]))
            }
            Primitive::Window { op: ReduceOp::Sum, ref axes } => {
                let mut attributes = window_attributes(&axes[2..]);
                attributes.push(int("count_include_pad", 1));
                let count =
                    self.file.literal(Tensor::scalar(axes.iter().map(|axis| axis.size as f32).product::<f32>()));
                self.node("Mul", &[self.with("AveragePool", operands, attributes), count])
            }
            Primitive::Matmul => self.node("MatMul", operands),
            Primitive::Reshape => self.reshape(operands[0], result.shape())?,
            Primitive::Permute(ref order) => self.with("Transpose", operands, [ints("perm", order.iter().copied())]),
            Primitive::Broadcast => {
                let stretched = self.node("Expand", &[operands[0], self.shape(result.shape())?]);
                self.unstretched.borrow_mut().insert(stretched, (operands[0], given[0].shape().to_vec()));
                stretched
            }
            // `Slice` has no bounds that run backwards and may be empty.
            Primitive::Slice { axis, step: step @ ..0, .. } => {
                self.with("Gather", &[operands[0], self.range(*start, step, result.shape()[axis])?], [along(axis)])
            }
            Primitive::Slice { axis, step, .. } => {
                let [start, end] = [self.shape(&[*start])?, self.shape(&[*start + result.shape()[axis] * step])?];
                self.node(
                    "Slice",
                    &[operands[0], start, end, self.file.integers([axis as i64]), self.file.integers([step])],
                )
            }
            Primitive::Concat { axis } => self.with("Concat", operands, [along(axis)]),
            Primitive::Gather { axis } => self.with("GatherElements", &[operands[0], indices()], [along(axis)]),
            Primitive::Scatter { axis, combine } => {
                let reduction = match combine {
                    None => "none",
                    Some(ReduceOp::Sum) => "add",
                    Some(ReduceOp::Prod) => "mul",
                    Some(ReduceOp::Max) => "max",
                    Some(_) => "min",
                };
                let inputs = [operands[0], indices(), operands[2]];
                self.with("ScatterElements", &inputs, [along(axis), text("reduction", reduction)])
            }
            Primitive::CheckIndex => operands[0],
            _ => bail!(Unsupported, "cannot be written as ONNX: it needs the primitive {}", primitive.name()),
        })
    }

    fn range(&self, start: Dim, step: i64, length: Dim) -> Result<Id> {
        // Runtimes find the length in floats, which is exact only near zero.
        let counting = self.node("Range", &[self.file.integer(0), self.dim(length)?, self.file.integer(1)]);
        let steps = if step == 1 { counting } else { self.node("Mul", &[counting, self.file.integer(step)]) };
        Ok(if start == Dim::ZERO { steps } else { self.node("Add", &[steps, self.dim(start)?]) })
    }

    /// The operands as they were before they were broadcast, as far as ONNX's own broadcasting then gives `shape`.
    fn unstretched(&self, operands: &[Id], shape: &[Dim]) -> Vec<Id> {
        let known = self.unstretched.borrow();
        let own = |id: &Id| known.get(id).map_or((*id, shape), |(source, shape)| (*source, shape));
        let (mut ids, shapes): (Vec<Id>, Vec<&[Dim]>) = operands.iter().map(own).unzip();
        if !check::broadcast(shapes).is_ok_and(|joint| joint == shape) {
            ids[0] = operands[0];
        }
        ids
    }

    fn reduce(&self, op: ReduceOp, x: Id, axes: &[usize]) -> Id {
        let (name, takes_list) = match op {
            ReduceOp::Sum => ("ReduceSum", true),
            ReduceOp::Prod => ("ReduceProd", true),
            ReduceOp::Max => ("ReduceMax", true),
            ReduceOp::Min => ("ReduceMin", true),
            ReduceOp::ArgMax(_) => ("ArgMax", false),
            ReduceOp::ArgMin(_) => ("ArgMin", false),
        };
        match takes_list {
            true => {
                self.with(name, &[x, self.file.integers(axes.iter().map(|&axis| axis as i64))], [int("keepdims", 0)])
            }
            false => self.with(name, &[x], [int("axis", axes[0] as i64), int("keepdims", 0)]),
        }
    }

    /// `dtype` is that of the last operand.
    fn map(&self, op: MapOp, operands: &[Id], dtype: DType) -> Result<Id> {
        use MapOp::*;
        let name = match op {
            Ne => return Ok(self.node("Not", &[self.node("Equal", operands)])),
            FloorDiv if dtype == DType::U64 => "Div",
            FloorDiv if dtype.is_integer() => return Ok(self.floor_div(operands[0], operands[1])),
            Mod if dtype.is_float() => return self.float_mod(operands[0], operands[1], dtype),
            Not | And | Or | Xor if dtype != DType::Bool => &format!("Bitwise{op:?}"),
            Maximum => "Max",
            Minimum => "Min",
            Eq => "Equal",
            Lt => "Less",
            Le => "LessOrEqual",
            Neg | Abs | Sign | Floor | Ceil | Round | Exp | Log | Sqrt | Sin | Cos | Tanh | Erf | Atan | Not | Add
            | Sub | Mul | Div | Pow | Mod | And | Or | Xor | Where => &format!("{op:?}"),
            Expm1 | Log1p | FloorDiv => bail!(Unsupported, "cannot be written as ONNX: it needs {op:?}"),
        };
        Ok(self.node(name, operands))
    }

    /// For floats ONNX has only C's remainder, which takes the dividend's sign.
    fn float_mod(&self, a: Id, b: Id, dtype: DType) -> Result<Id> {
        let zero = self.file.literal(Tensor::from_scalars(dtype, [], &[Scalar::Int(0)])?);
        let remainder = self.with("Mod", &[a, b], [int("fmod", 1)]);
        let is_opposed = self.node("Less", &[self.node("Mul", &[remainder, self.node("Sign", &[b])]), zero]);
        Ok(self.node("Where", &[is_opposed, self.node("Add", &[remainder, b]), remainder]))
    }
}
