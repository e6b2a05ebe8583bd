//! Weighted sums of the elements at given positions, which is what every kind of resizing comes to.

use super::prelude::*;

op!(pub(crate) Resample "resample" { axes: Vec<i64> });

impl Rule for Resample {
    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        operands[2..]
            .iter()
            .step_by(2)
            .fold(Dim::ZERO, |sum, weights| sum + results[0].count() * weights.shape()[1] * 2)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        1 + 2 * self.axes.len()..=1 + 2 * self.axes.len()
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let mut result = operands[0].clone();
        ensure!(!self.axes.is_empty(), Attribute, "needs at least one of `axes`");
        ensure!(result.dtype().is_float(), DType, "takes floats, not {}", result.dtype());
        for (axis, [positions, weights]) in
            check::axes(&self.axes, result.rank())?.into_iter().zip(operands[1..].as_chunks().0)
        {
            let fits = positions.dtype().is_integer() && weights.dtype().widened() == result.dtype().widened();
            ensure!(
                fits,
                DType,
                "needs integer positions and weights of {}, not {positions} and {weights}",
                result.dtype()
            );
            let fits = positions.rank() == 2 && positions.shape() == weights.shape();
            ensure!(
                fits,
                Shape,
                "needs positions and weights of one shape [places, taps], not {positions} and {weights}"
            );
            result = result.with_dim(axis, positions.shape()[0]);
        }
        Ok(vec![result])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let working = operands[0].dtype().widened();
        if operands.iter().any(|operand| operand.dtype().is_half()) {
            let widened: Vec<Wire> = operands.iter().map(|x| x.cast(x.dtype().widened())).collect();
            return vec![widened[0].then(self.clone(), &widened[1..])];
        }
        let blend = |x: Wire<'g>, (&axis, &[positions, weights]): (&i64, &[Wire<'g>; 2])| {
            let axis = x.axis(axis);
            let weights = weights.reshape([weights.shape(), vec![Dim::ONE; x.rank() - axis - 1]].concat());
            (x.gather(positions, axis as i64) * weights).sum(axis as i64 + 1)
        };
        vec![self.axes.iter().zip(operands[1..].as_chunks().0).fold(operands[0].cast(working), blend)]
    }
}

impl<'g> Wire<'g> {
    /// Resizes along some axes. Each comes with integer positions and their weights, both `[places, taps]`: a place of
    /// the result is the weighted sum of the elements at its positions.
    #[track_caller]
    pub fn resample(self, axes: &[(i64, Wire<'g>, Wire<'g>)]) -> Wire<'g> {
        let tables: Vec<Wire> = axes.iter().flat_map(|&(_, positions, weights)| [positions, weights]).collect();
        self.then(Resample { axes: axes.iter().map(|&(axis, ..)| axis).collect() }, &tables)
    }
}
