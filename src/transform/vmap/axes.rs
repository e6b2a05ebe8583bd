//! The ops that take a batch as they are, once their operands are lined up and their axes counted from one further on.

use super::batch::{Mapped, Value};
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::primitive::Sliding;
use crate::ops::window::ReduceWindow;
use crate::types::Dim;

impl<'g> Mapped<'_, 'g> {
    /// `None` if the op has no rule for these operands.
    pub fn by_axis_rule(self) -> Option<Vec<Wire<'g>>> {
        let (op, x) = (self.op, self.operands[0]);
        match op {
            Op::Unary(_) | Op::Binary(_) | Op::Where(_) | Op::Cast(_) | Op::Activation(_) | Op::Gelu(_) => {
                Some(self.elementwise())
            }
            Op::Rotary(_) | Op::Dequantize(_) | Op::CheckIndex(_) => Some(self.broadcast_to_first()),
            // A scalar's seed is for one element, not for a row of them.
            Op::Dropout(_) if self.operands.len() == 1 || self.takes[0].rank() > 0 => Some(self.broadcast_to_first()),
            Op::After(_) => Some(self.apply(op, &Vec::from_iter(self.operands.iter().map(|operand| operand.wire)))),

            Op::LayerNorm(_) | Op::RmsNorm(_) | Op::UnpackBlocks(_) | Op::Fft(_) | Op::Stft(_) | Op::Unfold(_) => {
                self.leading(op, &[0])
            }
            Op::NormGradient(_) => self.leading(op, &[0, 2]),
            Op::CrossEntropy(_) => self.leading(op, &[0, 1]),
            Op::BatchNorm(_) | Op::GroupNorm(_) | Op::AffineGrid(_) => self.merging(&[0]),
            Op::GridSample(_) => self.merging(&[0, 1]),
            Op::ReduceWindow(pool) if passes_over_first_axis(pool) => self.merging(&[0]),
            Op::ExtremeWindowGradient(pool) if pool.window.len() < self.takes[0].rank() => self.merging(&[0, 1, 2]),
            Op::ExtremeWindowGradient(_) => self.leading(op, &[0, 1, 2]),

            Op::Reshape(_) | Op::Squeeze(_) => Some(self.shaped([x.wire])),
            Op::Assume(_) => Some(vec![x.wire.conform(&self.batch.ty(&self.gives[0]))]),
            Op::Broadcast(_) => {
                Some(vec![x.aligned(self.gives[0].rank()).broadcast(self.batch.ty(&self.gives[0]).shape())])
            }
            Op::ArgExtreme(extreme) if extreme.axis.is_none() => {
                let mut along_rows = extreme.clone();
                along_rows.axis = Some(1);
                Some(self.shaped([x.wire.reshape((self.batch.size, self.takes[0].count())).then(along_rows, &[])]))
            }

            Op::Gather(gather) if !x.is_mapped => {
                // The batch's axis comes out where the indices' axes do.
                let place = x.wire.axis(gather.axis) as i64;
                let taken = x.wire.gather(self.operands[1].wire, place);
                let others = (0..taken.rank() as i64).filter(|&axis| axis != place);
                let order: Vec<i64> = std::iter::once(place).chain(others).collect();
                Some(vec![if place == 0 { taken } else { taken.transpose(order) }])
            }
            Op::TakeAlongAxis(_) => Some(self.apply(&self.shifted()?, &self.of_one_rank())),
            Op::ScatterAlongAxis(_) => {
                let mut operands = self.of_one_rank();
                operands[0] = self.batch.for_each(x);
                Some(self.apply(&self.shifted()?, &operands))
            }
            Op::Concat(_) => {
                let parts = Vec::from_iter(self.operands.iter().map(|&part| self.batch.for_each(part)));
                Some(self.apply(&self.shifted()?, &parts))
            }
            _ => self.leading(&self.shifted()?, &[0]),
        }
    }

    /// Stays among merged wires if its operands come from there, so that an activation still joins its convolution.
    fn elementwise(self) -> Vec<Wire<'g>> {
        let rank = self.gives[0].rank();
        let rows = self.gives[0].shape().first().copied();
        let merged = |&operand: &Value<'g>| {
            let shape = operand.shape();
            let own_rows = if shape.len() == rank { shape.first().copied() } else { None };
            match operand.is_mapped {
                true => self.batch.already_merged(operand).filter(|_| own_rows == rows),
                false => own_rows.is_none_or(|own| own == Dim::ONE).then_some(operand.wire),
            }
        };
        match self.operands.iter().map(merged).collect::<Option<Vec<_>>>() {
            Some(operands) => self.shaped(self.apply(self.op, &operands)),
            None => self.apply(self.op, &Vec::from_iter(self.operands.iter().map(|operand| operand.aligned(rank)))),
        }
    }

    /// For an op whose other operands broadcast to the shape of its first.
    fn broadcast_to_first(self) -> Vec<Wire<'g>> {
        let others = self.operands[1..].iter().map(|operand| operand.aligned(self.takes[0].rank()));
        self.apply(self.op, &Vec::from_iter(std::iter::once(self.batch.for_each(self.operands[0])).chain(others)))
    }

    /// The operands with as many axes as the first has in a batch.
    fn of_one_rank(self) -> Vec<Wire<'g>> {
        let rank = self.takes[0].rank();
        self.operands.iter().map(|operand| operand.aligned(rank).with_rank(rank + 1)).collect()
    }

    /// The op with its attributes restated for a first operand that has one more axis in front.
    fn shifted(self) -> Option<Op> {
        let shift = |axis: &mut i64| *axis += i64::from(*axis >= 0);
        let shift_all = |axes: &mut Option<Vec<i64>>| {
            axes.get_or_insert_with(|| (0..self.takes[0].rank() as i64).collect()).iter_mut().for_each(shift);
        };
        let mut op = self.op.clone();
        match &mut op {
            Op::ArgExtreme(op) => shift(op.axis.as_mut()?),
            Op::Concat(op) => shift(&mut op.axis),
            Op::Cumprod(op) => shift(&mut op.axis),
            Op::Cumsum(op) => shift(&mut op.axis),
            Op::Gather(op) => shift(&mut op.axis),
            Op::Narrow(op) => shift(&mut op.axis),
            Op::ScatterAlongAxis(op) => shift(&mut op.axis),
            Op::Slice(op) => shift(&mut op.axis),
            Op::Softmax(op) => shift(&mut op.axis),
            Op::Split(op) => shift(&mut op.axis),
            Op::TakeAlongAxis(op) => shift(&mut op.axis),
            Op::TopK(op) => shift(&mut op.axis),
            Op::Average(op) => shift_all(&mut op.axes),
            Op::Reduce(op) => shift_all(&mut op.axes),
            Op::Spread(op) => shift_all(&mut op.axes),
            Op::Resample(op) => op.axes.iter_mut().for_each(shift),
            Op::Transpose(op) => {
                op.perm.iter_mut().for_each(shift);
                op.perm.insert(0, 0);
            }
            Op::Pad(op) => op.padding.insert(0, [Dim::ZERO; 2]),
            Op::Fold(op) => op.shape.insert(0, self.batch.size),
            Op::ReduceWindow(op) => {
                op.window.insert(0, 1);
                op.strides.iter_mut().chain(&mut op.dilation).for_each(|list| list.insert(0, 1));
                op.padding.iter_mut().for_each(|pairs| pairs.insert(0, [0, 0]));
            }
            _ => return None,
        }
        Some(op)
    }
}

fn passes_over_first_axis(pool: &ReduceWindow) -> bool {
    let slidings = pool.window().slidings().unwrap_or_default();
    slidings.first().is_some_and(Sliding::is_idle)
}
