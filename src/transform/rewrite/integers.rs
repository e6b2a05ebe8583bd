//! Products of dequantized bytes as integer products, which is what a quantized ONNX file means by them.

use super::{Match, Rewrite};
use crate::diagram::Wire;
use crate::ops::Op;
use crate::ops::conv::Conv;
use crate::types::{DType, Dim};

/// An `i32` holds the sum of this many products of bytes.
const DEEPEST: i64 = i32::MAX as i64 / (255 * 255);

impl Rewrite {
    /// They hold for finite scales, so only the importer applies them unasked.
    pub(crate) fn integer_products() -> Vec<Rewrite> {
        fn real<'g>(x: &[Wire<'g>]) -> Wire<'g> {
            x[0].dequantize(x[1], x[2])
        }
        let matmul = ["u8[3, 5]", "f32[]", "u8[]", "i8[5, 4]", "f32[4]", "i8[4]"];
        let transposed = ["i8[2, 3, 5]", "f32[]", "i8[]", "u8[4, 5]", "f32[4, 1]", "u8[]"];
        let conv = ["u8[1, 2, 5]", "f32[]", "u8[]", "i8[3, 2, 2]", "f32[3, 1, 1]", "i8[3, 1, 1]", "f32[3]"];
        let rules = [
            Rewrite::of_slices("integer matmul", 6, |x| real(x).matmul(real(&x[3..])), |_, x| product(x, 1))
                .example(matmul),
            Rewrite::of_slices("integer matmul", 6, |x| real(x).matmul(real(&x[3..]).t()), |_, x| product(x, 0))
                .example(transposed),
            Rewrite::of_slices("integer conv", 6, |x| real(x).conv(real(&x[3..]), None, Conv::default()), convolution)
                .for_any("conv")
                .example(conv[..6].iter().copied()),
            Rewrite::of_slices(
                "integer conv",
                7,
                |x| real(x).conv(real(&x[3..]), Some(x[6]), Conv::default()),
                convolution,
            )
            .for_any("conv")
            .example(conv),
            Rewrite::of_slices(
                "integer lookup",
                4,
                |x| real(x).gather(x[3], 0),
                |_, x| Some(x[0].gather(x[3], 0).dequantize(scalar(x[1])?, scalar(x[2])?)),
            )
            .example(["u8[9, 4]", "f32[]", "u8[]", "i64[3]"]),
        ];
        rules.map(Rewrite::for_finite_values).into()
    }
}

fn scalar(x: Wire) -> Option<Wire> {
    (x.ty().count() == Dim::ONE).then(|| x.reshape(()))
}

/// From `(x, scale, zero, weights, scale, zero)`: the zero points and the scale of the product, if the weights' vary at
/// most along `axis`, which becomes the result's channels.
fn zeros_and_scale<'g>(operands: &[Wire<'g>], axis: usize) -> Option<([Wire<'g>; 2], Wire<'g>)> {
    let weights = operands[3];
    let channels = weights.dim(axis as i64);
    let depth = weights.ty().with_dim(axis, Dim::ONE).count().constant()?;
    let are_bytes = [operands[0], weights].iter().all(|x| matches!(x.dtype(), DType::U8 | DType::I8));
    let per_channel = |x: Wire<'g>| {
        let is_along = x.ty().count() == channels && x.with_rank(weights.rank()).dim(axis as i64) == channels;
        scalar(x).or_else(|| is_along.then(|| x.reshape([channels])))
    };
    let zeros = [scalar(operands[2])?, per_channel(operands[5])?];
    (are_bytes && depth <= DEEPEST).then_some((zeros, scalar(operands[1])? * per_channel(operands[4])?))
}

fn product<'g>(operands: &[Wire<'g>], columns: usize) -> Option<Wire<'g>> {
    let weights = Some(operands[3]).filter(|weights| weights.rank() == 2)?;
    let (zeros, scale) = zeros_and_scale(operands, columns)?;
    Some(operands[0].integer_matmul(if columns == 0 { weights.t() } else { weights }, zeros).cast(DType::F32) * scale)
}

fn convolution<'g>(found: &Match<'_, 'g>, operands: &[Wire<'g>]) -> Option<Wire<'g>> {
    let (x, filters) = (operands[0], operands[3]);
    let [Op::Conv(settings)] = found.ops() else { return None };
    // With one channel for each filter there is nothing for a dot product of bytes to sum.
    if settings.groups > 1 && filters.dim(1) == Dim::ONE {
        return None;
    }
    let (zeros, scale) = zeros_and_scale(operands, 0)?;
    let along = |vector: Wire<'g>| vector.reshape([vec![vector.ty().count()], vec![Dim::ONE; x.rank() - 2]].concat());
    let y = x.integer_conv(filters, zeros, settings.clone()).cast(DType::F32) * along(scale);
    Some(operands.get(6).map_or(y, |&bias| y + along(bias)))
}

#[cfg(test)]
mod tests {
    use crate::{Result, Rewrite};

    #[test]
    fn every_one_holds() -> Result<()> {
        Rewrite::integer_products().iter().try_for_each(Rewrite::check)
    }
}
