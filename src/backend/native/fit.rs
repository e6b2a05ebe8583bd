//! What kernels take for granted of a primitive's operands. The checker has proved it for every program, but
//! `Backend::apply` is safe to call with anything.

use super::value::Value;
use crate::interpreter::Call;
use crate::ops::primitive::{Primitive, ReduceOp};

/// Whether a kernel can run on these without leaving their memory.
pub fn operands_fit(primitive: &Primitive, operands: &[Value], call: &Call) -> bool {
    let (dtype, shape, rank) = (call.dtype(), call.shape(), call.shape().len());
    let agrees_off = |x: &[usize], y: &[usize], axis: usize| {
        x.len() == y.len() && axis < x.len() && (0..x.len()).all(|other| other == axis || x[other] == y[other])
    };
    match (primitive, operands) {
        (Primitive::Constant(_), []) => true,
        (Primitive::Iota { .. }, []) => rank == 1,
        (Primitive::Map(_), [_, ..]) => operands.len() <= 3 && operands.iter().all(|x| x.shape[..] == *shape),
        (Primitive::Reduce { op, axes }, [x]) => {
            let kept = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]);
            let one_if_sought = axes.len() == 1 || !matches!(op, ReduceOp::ArgMax(_) | ReduceOp::ArgMin(_));
            one_if_sought && x.rank() == rank + axes.len() && kept.eq(shape.iter().copied())
        }
        (Primitive::Cumulate { axis }, [x]) => *axis < x.rank(),
        (Primitive::Argsort { axis } | Primitive::Slice { axis, .. }, [x]) => agrees_off(&x.shape, shape, *axis),
        (Primitive::Window { axes, .. }, [x]) => {
            let places = |axis: usize| axes[axis].places(x.shape[axis]);
            x.rank() == rank && axes.len() == rank && (0..rank).all(|axis| places(axis) == shape[axis])
        }
        (Primitive::Unfold(axes), [x]) => axes.len() <= x.rank() && x.rank() + axes.len() == rank,
        (Primitive::Fold(axes), [x]) => axes.len() <= rank && x.rank() == rank + axes.len(),
        (Primitive::Matmul, [a, b]) => {
            let sides_fit = rank >= 2 && agrees_off(&a.shape, shape, rank - 1) && agrees_off(&b.shape, shape, rank - 2);
            sides_fit && a.width() == b.shape[rank - 2] && a.dtype == dtype && b.dtype == dtype
        }
        (Primitive::Permute(order), [x]) => order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis)),
        // Views check their own sizes.
        (Primitive::Cast | Primitive::Reshape | Primitive::Broadcast, [_]) => true,
        (Primitive::Concat { axis }, [_, ..]) => operands.iter().all(|x| agrees_off(&x.shape, shape, *axis)),
        (Primitive::Gather { axis }, [x, indices]) => agrees_off(&x.shape, &indices.shape, *axis),
        (Primitive::Scatter { axis, .. }, [x, indices, updates]) => {
            agrees_off(&x.shape, &indices.shape, *axis) && indices.shape == updates.shape
        }
        _ => false,
    }
}
