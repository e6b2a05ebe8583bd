//! The matrix product on eight-bit weights and activations.

use super::matmul::product_flops;
use super::prelude::*;
use super::reduce::keepdims;

/// A block's dot product stays below 2^24, so f32 holds it exactly.
const LARGEST_BLOCK: i64 = 1024;

op!(pub(crate) QuantizedMatmul "quantized_matmul" {});

impl Rule for QuantizedMatmul {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        product_flops(&operands[0], &results[0])
    }

    fn arity(&self) -> RangeInclusive<usize> {
        3..=3
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, codes, scales) = (&operands[0], &operands[1], &operands[2]);
        let dtypes = [x.dtype(), codes.dtype(), scales.dtype()];
        ensure!(dtypes == [DType::F32, DType::I8, DType::F16], DType, "needs an f32 input, i8 codes and f16 scales");
        let (Some(&inner), Some(&[n, k]), Some(&[rows, blocks])) =
            (x.shape().last(), codes.sizes().as_deref(), scales.sizes().as_deref())
        else {
            bail!(Shape, "needs an input [.., k], codes [n, k] and scales [n, blocks], the last two of fixed sizes")
        };
        ensure!(inner == k.into(), Shape, "cannot contract {inner} with {k}");
        let fits = rows == n && blocks > 0 && k % blocks == 0 && (1..=LARGEST_BLOCK as usize).contains(&(k / blocks));
        ensure!(fits, Shape, "needs scales that cut each of {n} rows into equal blocks of at most {LARGEST_BLOCK}");
        Ok(vec![x.with_dim(x.rank() - 1, n.into())])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (x, codes, scales) = (operands[0].flatten_rows(), operands[1], operands[2]);
        let ([rows, k], [n, blocks]) = (x.shape_n(), scales.shape_n());
        let x = x.reshape((rows, blocks, k.floor_div(blocks))).swap_axes(0, 1);
        let codes = codes.reshape((n, blocks, k.floor_div(blocks))).transpose([1, 2, 0]).cast(DType::F32);
        // Activations are rounded too: each block to the 255 levels that span it.
        let step = x.abs().max(keepdims(-1)) / 127.0;
        let levels = (x / step.maximum(f32::MIN_POSITIVE)).round();
        let products = levels.matmul(codes) * (step * scales.t().cast(DType::F32).unsqueeze(1));
        vec![products.sum(0).reshape(site.result().shape())]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        // Rounding has no slope, so this is the derivative of the product that it approximates.
        let ((x, _, dy), codes, scales) = (at.first(), at.operands[1], at.operands[2]);
        let ([n, k], blocks) = (codes.shape_n(), scales.dim(1));
        let codes = codes.reshape((n, blocks, k.floor_div(blocks))).cast(DType::F32);
        let d_weights = dy.flatten_rows().t().matmul(x.flatten_rows()).reshape(codes.shape());
        let dx = dy.matmul((codes * scales.unsqueeze(2)).reshape((n, k)));
        Derivative::of([Some(dx), None, Some((d_weights * codes).sum(2))])
    }
}

impl<'g> Wire<'g> {
    /// This `[.., k]` times the transpose of `codes * scales`, with `i8` codes `[n, k]` and an `f16` scale for each
    /// block of a row. Each block of this wire is rounded to eight bits first.
    #[track_caller]
    pub fn quantized_matmul(self, codes: Wire<'g>, scales: Wire<'g>) -> Wire<'g> {
        self.then(QuantizedMatmul {}, &[codes, scales])
    }
}
