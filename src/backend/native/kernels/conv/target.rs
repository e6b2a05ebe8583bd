//! The result of a convolution and its epilogue's operands, as lines of pixels.

use super::channels_last;
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::formula::Routine;
use crate::backend::native::kernels::matmul::epilogue::Output;
use crate::backend::native::layout::{Grid, offset_of};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::types::DType;

/// Every value is `[lead.., pixels, channels]`.
pub struct Target<'a> {
    result: Value,
    epilogue: Option<&'a Routine>,
    operands: Vec<Value>,
}

impl<'a> Target<'a> {
    /// A fresh `[n, channels, size..]`, to which the operands broadcast.
    pub fn new(dtype: DType, shape: &[usize], epilogue: Option<&'a Routine>, operands: Vec<Value>) -> Result<Self> {
        let order = channels_last(shape.len());
        let result = Value::with_order(dtype, shape, order.iter().copied())?.permuted(&order);
        let operands = operands.into_iter().map(|operand| operand.broadcast(shape).permuted(&order)).collect();
        Ok(Target { result, epilogue, operands })
    }

    /// The same with the channels apart in memory.
    pub(super) fn planar(self) -> Result<Self> {
        let rank = self.result.rank();
        let order = [0, rank - 1].into_iter().chain(1..rank - 1);
        Ok(Target { result: Value::with_order(self.result.dtype, self.shape(), order)?, ..self })
    }

    /// One channel of one image, of up to two axes, as a matrix with a row for each line.
    pub(super) fn plane(&self, image: usize, channel: usize) -> Output<'a> {
        let last = self.result.rank() - 2;
        let plane = |x: &Value| {
            let grid = Grid { row: x.strides[last - 1], column: x.strides[last], ..Grid::of(x) };
            grid.moved(image as isize * x.strides[0] + channel as isize * x.strides[last + 1])
        };
        Output::new(plane(&self.result), self.epilogue, self.operands.iter().map(plane))
    }

    pub(super) fn into_result(self) -> Value {
        let order = channels_last(self.result.rank());
        self.result.unpermuted(&order)
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.result.shape
    }

    pub(super) fn lines(&self) -> usize {
        self.shape()[..self.result.rank() - 2].iter().product()
    }

    pub(super) fn line_length(&self) -> usize {
        self.shape()[self.result.rank() - 2]
    }

    /// A matrix with a row for each pixel.
    pub(super) fn line(&self, index: usize) -> Output<'a> {
        let lead = &self.shape()[..self.result.rank() - 2];
        let line = |x: &Value| Grid::of(x).moved(offset_of(index, lead, &x.strides[..lead.len()]));
        Output::new(Grid { column: 1, ..line(&self.result) }, self.epilogue, self.operands.iter().map(line))
    }

    /// The same as one line, unless the result has gaps.
    pub(super) fn as_matrices(&self, cpu: &Cpu) -> Result<Option<Target<'a>>> {
        let shape = [self.lines() * self.line_length(), self.result.width()];
        let Ok(result) = self.result.clone().reshaped(&shape) else { return Ok(None) };
        let operands =
            self.operands.iter().map(|operand| cpu.reshape(operand.clone(), &shape)).collect::<Result<_>>()?;
        Ok(Some(Target { result, epilogue: self.epilogue, operands }))
    }

    /// The same part of each value.
    pub(super) fn part(&self, view: impl Fn(Value) -> Value) -> Target<'a> {
        let operands = self.operands.iter().cloned().map(&view).collect();
        Target { result: view(self.result.clone()), epilogue: self.epilogue, operands }
    }
}
