//! Primitives in terms that mean the same in any runtime.
//!
//! ONNX leaves open what its reductions make of NaN and what a cast makes of a float out of range, and runtimes have
//! few kernels for narrow integers.

use super::windows;
use crate::diagram::Wire;
use crate::error::Result;
use crate::ops::Op;
use crate::ops::primitive::{Lowered, MapOp, Nan, Primitive, ReduceOp};
use crate::transform::{Functor, OpImage, SourceOp};
use crate::types::{DType, Scalar};

pub(super) struct Restate;

impl Functor for Restate {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let operands = source.operands().concat();
        let (Op::Lowered(lowered), Some(last)) = (source.op, operands.last()) else { return Ok(OpImage::verbatim()) };
        if matches!(lowered.primitive, Primitive::Gather { .. } | Primitive::CheckIndex) {
            return Ok(OpImage::verbatim());
        }
        let own = last.dtype();
        let working = working_dtype(&lowered.primitive, own);
        let is_widened = |index: usize| match lowered.primitive {
            Primitive::Map(MapOp::Where) => index > 0,
            Primitive::Scatter { .. } => index != 1,
            _ => true,
        };
        let widened = |(index, x): (usize, &Wire<'g>)| if is_widened(index) { x.cast(working) } else { *x };
        let operands: Vec<Wire> = operands.iter().enumerate().map(widened).collect();
        let result = &lowered.result;
        let is_of_own = result.dtype() == own && !matches!(lowered.primitive, Primitive::Cast);
        let wide =
            Lowered { result: if is_of_own { result.with_dtype(working) } else { result.clone() }, ..lowered.clone() };
        Ok(OpImage::wires([restated(&wide, &operands).cast(result.dtype()).conform(result)]))
    }
}

/// Integers wrap alike if they compute in `i64` and are cut afterwards.
fn working_dtype(primitive: &Primitive, dtype: DType) -> DType {
    use MapOp::{Abs, FloorDiv, Le, Lt, Maximum, Minimum, Mod, Sign};
    let is_ordered = match primitive {
        Primitive::Cast | Primitive::Concat { .. } => return dtype,
        Primitive::Broadcast | Primitive::Unfold(_) if dtype == DType::BF16 => return DType::F32,
        Primitive::Unfold(_) => return dtype,
        view if view.is_view() => return dtype,
        Primitive::Map(MapOp::Where) if dtype == DType::Bool => return DType::U8,
        Primitive::Map(op) => matches!(op, Abs | Sign | FloorDiv | Mod | Maximum | Minimum | Lt | Le),
        Primitive::Reduce { op, .. } | Primitive::Window { op, .. } | Primitive::Scatter { combine: Some(op), .. } => {
            !matches!(op, ReduceOp::Sum | ReduceOp::Prod)
        }
        Primitive::Argsort { .. } => true,
        _ => false,
    };
    match dtype {
        DType::U64 if is_ordered => dtype,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::I8 | DType::I16 => DType::I64,
        _ => dtype.widened(),
    }
}

fn restated<'g>(lowered: &Lowered, operands: &[Wire<'g>]) -> Wire<'g> {
    let (x, is_float) = (operands[0], operands[0].dtype().is_float());
    let same = |x: Wire<'g>| x.then(lowered.clone(), &operands[1..]);
    match &lowered.primitive {
        Primitive::Map(MapOp::Expm1) => (x * 0.5).tanh() * (x.exp() + 1.0),
        Primitive::Map(MapOp::Log1p) => {
            // The quotient makes up for what the sum has rounded away.
            let sum = x + 1.0;
            (sum.eq(1) | sum.eq(f64::INFINITY)).select(x, sum.log() * (x / (sum - 1.0)))
        }
        Primitive::Map(MapOp::FloorDiv) if is_float => {
            let (divisor, remainder) = (operands[1], x % operands[1]);
            let is_infinite = remainder.abs().eq(f64::INFINITY);
            divisor.eq(0).select(x / divisor, is_infinite.select(-1, ((x - remainder) / divisor).round()))
        }
        Primitive::Cast if is_float && lowered.result.dtype().is_integer() => saturated(x, lowered.result.dtype()),
        Primitive::Reduce { op, axes } => reduced(*op, x, axes.iter().map(|&axis| axis as i64).collect(), &same),
        Primitive::Argsort { .. } if is_float => same(x.is_nan().select(f64::NEG_INFINITY, x)),
        Primitive::Argsort { .. } if x.dtype() == DType::U64 => same(in_signed_order(x)),
        Primitive::Window { op, axes } if !windows::is_pool(*op, axes, x.dtype()) => {
            let windows = windows::unfolded(x, axes, windows::identity(*op, x.dtype()));
            let axes: Vec<usize> = (x.rank()..2 * x.rank()).collect();
            let primitive = Primitive::Reduce { op: *op, axes };
            restated(&Lowered { primitive, ..lowered.clone() }, &[windows])
        }
        Primitive::Unfold(axes) => windows::unfolded(x, axes, 0.into()),
        Primitive::Fold(axes) => windows::folded(x, axes, lowered.result.shape()),
        _ => same(x),
    }
}

/// An `i64` for each `u64`, in the same order.
fn in_signed_order(x: Wire) -> Wire {
    x.cast(DType::I64) ^ i64::MIN
}

fn reduced<'g>(op: ReduceOp, x: Wire<'g>, axes: Vec<i64>, same: &dyn Fn(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    let nans = || x.is_nan().cast(DType::F32);
    let has_nan = || nans().sum(axes.clone()).gt(0);
    match op {
        ReduceOp::Sum | ReduceOp::Prod => same(x),
        ReduceOp::Max if x.dtype() == DType::U64 => (in_signed_order(x).max(axes) ^ i64::MIN).cast(DType::U64),
        ReduceOp::Min if x.dtype() == DType::U64 => (in_signed_order(x).min(axes) ^ i64::MIN).cast(DType::U64),
        _ if x.dtype() == DType::U64 => same(in_signed_order(x)),
        _ if x.dtype().is_integer() => same(x),
        ReduceOp::Max | ReduceOp::Min => has_nan().select(f64::NAN, same(x)),
        ReduceOp::ArgMax(Nan::First) | ReduceOp::ArgMin(Nan::First) => {
            has_nan().select(nans().argmax(axes.clone()), same(x))
        }
        ReduceOp::ArgMax(Nan::Skip) | ReduceOp::ArgMin(Nan::Skip) => {
            let worst = if matches!(op, ReduceOp::ArgMax(_)) { f64::NEG_INFINITY } else { f64::INFINITY };
            let numbers = x.is_nan().select(worst, x);
            numbers.ne(worst).cast(DType::F32).sum(axes.clone()).gt(0).select(same(numbers), nans().argmin(axes))
        }
    }
}

/// A cast to integers in which every float is within range.
fn saturated(x: Wire, dtype: DType) -> Wire {
    let (x, (least, greatest)) = (x.cast(x.dtype().widened()), dtype.integer_range().unwrap_or_default());
    // Both are powers of two or zero, which floats hold exactly.
    let is_beyond = x.ge((greatest + 1) as f64);
    let within = (is_beyond | x.is_nan()).select(0, x.maximum(least as f64)).cast(dtype).cast(DType::I64);
    is_beyond.select(x.builder().full(DType::I64, (), Scalar::Int((greatest as i64).into())), within)
}
