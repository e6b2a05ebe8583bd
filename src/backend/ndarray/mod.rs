//! The plain backend: safe, simple code on `ndarray`, against which the native one is judged.
//!
//! Data moves by element width, and is computed on as `i128`, `f64` or a pair of `f64`, then rounded once.

mod array;
mod elements;
mod index;
mod map;
mod matmul;
mod number;
mod reduce;
mod window;

use self::array::Array;
use self::elements::generate;
use self::number::{Number, Pair};
use crate::error::Result;
use crate::interpreter::{Backend, Call};
use crate::ops::primitive::{MapOp, Primitive};
use crate::tensor::{Tensor, byte_count};
use crate::types::DType;

/// The plain backend, written to be read. It shares no arithmetic with the native one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ndarray;

impl Ndarray {
    /// The backend; it has no settings.
    pub fn new() -> Ndarray {
        Ndarray
    }
}

impl Backend for Ndarray {
    type Value = Array;

    fn upload(&self, tensor: &Tensor) -> Result<Array> {
        Ok(Array::new(tensor.clone()))
    }

    fn download(&self, value: Array) -> Result<Tensor> {
        value.to_tensor()
    }

    fn apply(&self, primitive: &Primitive, operands: Vec<Array>, call: &Call) -> Result<Array> {
        primitive.check(&operands, call)?;
        if byte_count(call.dtype, call.shape)? == 0 {
            return Ok(Array::new(Tensor::from_bytes(call.dtype, call.shape, &[])?));
        }
        let tensor = match primitive {
            Primitive::Reshape => return operands[0].reshaped(call.shape),
            Primitive::Permute(order) => return Ok(operands[0].permuted(order)),
            Primitive::Broadcast => return Ok(operands[0].broadcast(call.shape)),
            &Primitive::Slice { axis, start, step } => {
                return Ok(operands[0].sliced(axis, start, step, call.shape[axis]));
            }
            Primitive::Constant(tensor) => tensor.clone(),
            &Primitive::Iota { start, step } => generate(call, |i| i128::from(start) + i as i128 * i128::from(step))?,
            &Primitive::Concat { axis } => index::concat(&operands, axis, call)?,
            &Primitive::Gather { axis } => index::gather(&operands[0], &operands[1], axis, call)?,
            Primitive::CheckIndex => index::check(&operands[0], &operands[1])?,
            Primitive::Map(MapOp::Where) => index::select(&operands[0], &operands[1], &operands[2], call)?,
            Primitive::Unfold(axes) => window::unfold(&operands[0], axes, call)?,
            Primitive::Matmul if call.dtype == DType::F32 => matmul::floats::<f32>(&operands[0], &operands[1], call)?,
            Primitive::Matmul if call.dtype == DType::F64 => matmul::floats::<f64>(&operands[0], &operands[1], call)?,
            _ if operands[0].dtype() == DType::C64 => compute::<Pair>(primitive, &operands, call)?,
            _ if operands[0].dtype().is_float() => compute::<f64>(primitive, &operands, call)?,
            _ => compute::<i128>(primitive, &operands, call)?,
        };
        Ok(Array::new(tensor))
    }
}

/// The primitives that look at their operands' values, as numbers of the class `N`.
fn compute<N: Number>(primitive: &Primitive, operands: &[Array], call: &Call) -> Result<Tensor> {
    let x = &operands[0];
    match primitive {
        Primitive::Cast => map::cast::<N>(x, call),
        &Primitive::Map(op) if operands.len() == 1 => map::unary::<N>(op, x, call),
        &Primitive::Map(op) => map::binary::<N>(op, x, &operands[1], call),
        Primitive::Reduce { op, axes } => reduce::reduce::<N>(*op, x, axes, call),
        &Primitive::Cumulate { axis } => reduce::cumulate::<N>(x, axis, call),
        &Primitive::Argsort { axis } => reduce::argsort::<N>(x, axis, call),
        Primitive::Window { op, axes } => window::pool::<N>(*op, x, axes, call),
        Primitive::Fold(axes) => window::fold::<N>(x, axes, call),
        Primitive::Matmul => matmul::sums::<N>(x, &operands[1], call),
        &Primitive::Scatter { axis, combine } => {
            index::scatter::<N>(x, &operands[1], &operands[2], axis, combine, call)
        }
        _ => Err(unsupported(primitive.name(), x.dtype())),
    }
}

fn unsupported(what: impl std::fmt::Debug, dtype: DType) -> crate::Error {
    crate::error::error!(Backend, "has no ndarray kernel for {what:?} on {dtype}")
}
