//! Integers that stand for real numbers, as `(x - zero) * scale`, and exact products of those that are bytes.

use super::conv::Conv;
use super::matmul::Matmul;
use super::prelude::*;

op!(pub(crate) Dequantize "dequantize" {});

impl Rule for Dequantize {
    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, scale, zero) = (&operands[0], &operands[1], &operands[2]);
        let fits = x.dtype().is_integer() && zero.dtype() == x.dtype() && scale.dtype() == DType::F32;
        ensure!(fits, DType, "needs integers, an f32 scale, and a zero point of the integers' dtype");
        check::broadcasts_to(scale.shape(), x.shape()).and(check::broadcasts_to(zero.shape(), x.shape()))?;
        Ok(vec![x.with_dtype(DType::F32)])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![less(operands[0], operands[2], DType::F32) * operands[1]]
    }
}

fn less<'g>(x: Wire<'g>, zero: Wire<'g>, dtype: DType) -> Wire<'g> {
    x.cast(dtype) - zero.cast(dtype)
}

/// Checks `(x, weights, x_zero, weight_zero)`, for a result with this many channels.
fn check_factors(operands: &[Type], channels: Dim) -> Result<()> {
    for (bytes, zero) in operands.iter().zip(&operands[2..]).map(|(bytes, zero)| (bytes.dtype(), zero.dtype())) {
        let fits = matches!(bytes, DType::U8 | DType::I8) && zero == bytes;
        ensure!(fits, DType, "takes u8 or i8 with a zero point of the same, not {bytes} and {zero}");
    }
    let (left, right) = (&operands[2], &operands[3]);
    ensure!(left.rank() == 0, Shape, "needs one zero point for its input, not {left}");
    ensure!(
        right.rank() == 0 || right.shape() == [channels],
        Shape,
        "needs one zero point for its weights, or {channels}, not {right}"
    );
    Ok(())
}

op!(pub(crate) IntegerMatmul "integer_matmul" {});

impl Rule for IntegerMatmul {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        Matmul {}.flops(operands, results)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        4..=4
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let weights = &operands[1];
        ensure!(weights.rank() >= 2, Shape, "needs a matrix on the right, not {weights}");
        check_factors(operands, weights.shape()[weights.rank() - 1])?;
        Matmul {}.infer(check, &[operands[0].with_dtype(DType::I32), weights.with_dtype(DType::I32)])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![less(operands[0], operands[2], DType::I32).matmul(less(operands[1], operands[3], DType::I32))]
    }
}

op! {
    pub(crate) IntegerConv "integer_conv" {
        strides: Option<Vec<i64>> = None,
        dilation: Option<Vec<i64>> = None,
        padding: Option<Vec<[i64; 2]>> = None,
        groups: i64 = 1,
    }
}

impl IntegerConv {
    pub fn conv(&self) -> Conv {
        let IntegerConv { strides, dilation, padding, groups } = self.clone();
        Conv { strides, dilation, padding, groups }
    }
}

impl Rule for IntegerConv {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        self.conv().flops(&operands[..2], results)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        4..=4
    }

    fn infer(&self, check: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let shape = self.conv().result_shape(check, operands[0].shape(), operands[1].shape())?;
        check_factors(operands, shape[1])?;
        Ok(vec![Type::new(DType::I32, shape)])
    }

    /// In floats that hold every partial sum exactly.
    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        const TAPS_IN_F32: i64 = (1 << 24) / (255 * 255);
        let (x, w) = (operands[0], operands[1]);
        let taps = w.shape().into_iter().skip(1).product::<Dim>().constant();
        let dtype = if taps.is_some_and(|taps| taps <= TAPS_IN_F32) { DType::F32 } else { DType::F64 };
        let zeros = operands[3].reshape([vec![operands[3].ty().count()], vec![Dim::ONE; w.rank() - 1]].concat());
        let sums = less(x, operands[2], dtype).conv(less(w, zeros, dtype), None, self.conv());
        vec![if dtype == DType::F32 { sums } else { sums.cast(DType::I64) }]
    }
}

#[cfg(any(test, feature = "onnx"))]
impl<'g> Wire<'g> {
    /// The `f32` that these integers stand for: `(self - zero) * scale`, where both broadcast to this wire.
    #[track_caller]
    pub fn dequantize(self, scale: Wire<'g>, zero: Wire<'g>) -> Wire<'g> {
        self.then(Dequantize {}, &[scale, zero])
    }

    /// The exact `i32` [`matmul`](Self::matmul) of bytes less their zero points: a scalar for this wire, and a scalar or
    /// one for each column for the weights.
    #[track_caller]
    pub(crate) fn integer_matmul(self, weights: Wire<'g>, [zero, weight_zero]: [Wire<'g>; 2]) -> Wire<'g> {
        self.then(IntegerMatmul {}, &[weights, zero, weight_zero])
    }

    /// The same for a [`conv`](Self::conv). The filters may have a zero point each.
    #[track_caller]
    pub(crate) fn integer_conv(
        self,
        filters: Wire<'g>,
        [zero, filter_zero]: [Wire<'g>; 2],
        settings: Conv,
    ) -> Wire<'g> {
        let Conv { strides, dilation, padding, groups } = settings;
        self.then(IntegerConv { strides, dilation, padding, groups }, &[filters, zero, filter_zero])
    }
}
