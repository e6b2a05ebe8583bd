//! The product of two run-time operands, with batch axes.

use super::epilogue::Output;
use super::float::Rhs;
use super::lhs::Lhs;
use super::{AT_ONCE, Factors, Product};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::class::Class;
use crate::backend::native::layout::{Grid, offset_of};
use crate::backend::native::value::Value;
use crate::error::Result;
use crate::tensor::working;
use crate::types::DType;

impl Cpu {
    /// `[batch.., m, k]` times `[batch.., k, n]`, neither `m` nor `n` zero.
    pub fn matmul<C: Class>(&self, a: Value, b: Value, shape: &[usize]) -> Result<Value> {
        let dtype = a.dtype;
        let (batch, &[rows, columns]) = shape.split_last_chunk().expect("a product has two axes");
        let (a, b) = (self.with_dense_rows(self.cast(a, C::DTYPE)?)?, self.with_class::<C>(b)?);
        let (result, depth, count) = (Value::new(C::DTYPE, shape)?, a.width(), batch.iter().product::<usize>());
        let matrix = |x: &Value, index: usize| Grid::of(x).moved(offset_of(index, batch, &x.strides[..batch.len()]));
        if C::DTYPE == DType::F32 {
            let product = |index: usize| {
                let factors = Factors::Float(Lhs::matrix(matrix(&a, index), depth), Rhs::Strided(matrix(&b, index)));
                Product { rows, depth, columns, factors, output: Output::plain(matrix(&result, index)) }
            };
            for first in (0..count).step_by(AT_ONCE) {
                let products = working::collect((first..count.min(first + AT_ONCE)).map(product))?;
                // SAFETY: each product has one matrix of each operand and of the fresh result.
                unsafe { self.multiply(&products)? };
            }
            return Ok(result);
        }
        let target = result.shared::<C>();
        self.pool.for_ranges(count * rows, depth * columns, &|range| {
            for index in range {
                let (a, b) = (matrix(&a, index / rows).from(index % rows, 0), matrix(&b, index / rows));
                // SAFETY: one row of the result for each index; the operands' rows are dense.
                unsafe {
                    let sums = target.slice(index * columns, columns);
                    sums.fill(C::default());
                    for k in 0..depth {
                        let (x, row) = (*a.at::<C>(0, k), std::slice::from_raw_parts(b.at::<C>(k, 0), columns));
                        sums.iter_mut().zip(row).for_each(|(sum, &y)| *sum = sum.plus(x.times(y)));
                    }
                }
            }
        });
        self.cast(result, dtype)
    }

    /// The right factor in its class. Only the f32 kernel, which packs it, reads any strides.
    fn with_class<C: Class>(&self, b: Value) -> Result<Value> {
        if C::DTYPE == DType::F32 { Ok(b) } else { self.with_dense_rows(self.cast(b, C::DTYPE)?) }
    }
}
