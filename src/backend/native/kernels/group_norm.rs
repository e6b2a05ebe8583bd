//! A norm over groups of channels. Its moments are found first, and one routine then applies them and all that follows.

use super::formula::Routine;
use super::{Cpu, sums};
use crate::backend::native::layout::{Grid, Grids};
use crate::backend::native::simd::per_isa;
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::interpreter::fusion::Formula;
use crate::ops::primitive::{MapOp, ReduceOp};
use crate::tensor::working;
use crate::types::DType;

/// `(x - mean) * gain + bias`, and then an epilogue.
pub fn routine(epilogue: Option<&Formula>) -> Routine {
    Routine::after(&[MapOp::Sub, MapOp::Mul, MapOp::Add], epilogue)
}

impl Cpu {
    /// Takes `(x, weight, bias)` and then the epilogue's operands.
    pub fn group_norm(
        &self,
        routine: &Routine,
        mut operands: Vec<Value>,
        groups: usize,
        eps: f32,
        dtype: DType,
    ) -> Result<Value> {
        let (x, weight) = (operands.remove(0), self.contiguous(operands.remove(0))?);
        let (shape, images, channels) = (x.shape.clone(), x.shape[0], x.shape[1]);
        let ones = vec![1; shape.len() - 2];
        operands[0] = self.reshape(operands[0].clone(), &[&[channels], &ones[..]].concat())?;
        let stacked = [images, channels, x.len() / (images * channels)];
        let as_stack = |operand: &Value| operand.clone().broadcast(&shape).reshaped(&stacked).ok();
        let others: Option<Vec<Value>> = operands.iter().map(as_stack).collect();
        if let Some(others) = others.filter(|_| x.is_contiguous() && images * groups > 1) {
            let result = Value::new(dtype, &stacked)?;
            self.by_groups(routine, x.elements(), weight.elements(), &others, groups, eps, &result)?;
            return self.reshape(result, &shape);
        }

        // From each channel's own moments, which suit any layout.
        let (spatial, each) = (Vec::from_iter(2..shape.len()), channels / groups);
        let mut means = self.duplicate(&self.reduce::<f32>(ReduceOp::Sum, x.clone(), &spatial, &stacked[..2])?)?;
        let mut gains = self.duplicate(&self.variance(x.clone(), &spatial, 0, &stacked[..2])?)?;
        let moments = means.elements_mut::<f32>().chunks_mut(each).zip(gains.elements_mut::<f32>().chunks_mut(each));
        for ((sums, variances), weights) in moments.zip(weight.elements::<f32>().chunks(each).cycle()) {
            let own_means = sums.iter().map(|&sum| f64::from(sum) / stacked[2] as f64);
            let mean = own_means.clone().sum::<f64>() / each as f64;
            let spread: f64 = own_means
                .zip(&*variances)
                .map(|(own, &variance)| f64::from(variance) + (own - mean) * (own - mean))
                .sum();
            let factor = 1.0 / ((spread / each as f64) as f32 + eps).sqrt();
            sums.fill(mean as f32);
            variances.iter_mut().zip(weights).for_each(|(gain, weight)| *gain = factor * weight);
        }
        let for_x = [&stacked[..2], &ones[..]].concat();
        operands.splice(..0, [x, self.reshape(means, &for_x)?, self.reshape(gains, &for_x)?]);
        self.evaluate(routine, operands, dtype, &shape)
    }

    /// Where a group's elements are adjacent, a task takes it through both passes while it is in cache.
    #[allow(clippy::too_many_arguments, reason = "it is one half of `group_norm`")]
    fn by_groups(
        &self,
        routine: &Routine,
        x: &[f32],
        weights: &[f32],
        others: &[Value],
        groups: usize,
        eps: f32,
        result: &Value,
    ) -> Result<()> {
        let (each, places) = (weights.len() / groups, result.width());
        self.pool.try_for_ranges(result.shape[0] * groups, each * places, |tasks| {
            for task in tasks {
                let (own, first) = (&x[task * each * places..][..each * places], task % groups * each);
                let (mean, variance) = moments(self.isa, own);
                let factor = 1.0 / (variance + eps).sqrt();
                let gains = working::collect(weights[first..first + each].iter().map(|weight| factor * weight))?;
                let part =
                    |whole: &Value| Grid::of(whole).moved((task / groups) as isize * whole.strides[0]).from(first, 0);
                let per_row = |values: *const f32, row| Grid { column: 0, ..Grid::of_floats(values, row) };
                let inputs = [Grid::of_floats(own.as_ptr(), places), per_row(&mean, 0), per_row(gains.as_ptr(), 1)];
                let inputs: Grids = inputs.into_iter().chain(others.iter().map(part)).collect();
                // SAFETY: one group of each operand, and of the fresh result.
                unsafe { routine.evaluate(self.isa, &inputs, part(result), each, places, true)? };
            }
            Ok(())
        })
    }
}

per_isa! {
    fn moments<V>(run: &[f32]) -> (f32, f32) {
        let mean = sums::sum::<V>(run, true) / run.len() as f32;
        (mean, sums::sum_of_squares::<V>(run, mean) / run.len() as f32)
    }
}
