//! Ops on bytes that hold weights in one of the [block formats](crate::blocks).

use serde_json::Value;

use super::attribute::{Attribute, Definitions};
use super::matmul::product_flops;
use super::prelude::*;
use super::reduce::keepdims;
use crate::blocks::{Factor, Format, Integers, SMALLEST, Unit, formats};
use crate::error::{error, listed};
use crate::tensor::Tensor;

impl Attribute for &'static Format {
    fn read(value: &Value, _: Definitions) -> Result<Self> {
        let unknown = || error!(Attribute, "one of {}", listed(formats::ALL.iter().map(|format| format.name)));
        value.as_str().and_then(Format::named).ok_or_else(unknown)
    }

    fn write(&self) -> Value {
        self.name.into()
    }
}

/// The type of the weights that bytes of this type hold.
pub(super) fn unpacked(format: &Format, blocks: &Type) -> Result<Type> {
    ensure!(blocks.dtype() == DType::U8, DType, "needs its blocks as u8, not {}", blocks.dtype());
    let (name, size) = (format.name, format.bytes as i64);
    let Some(bytes) = blocks.shape().last().and_then(|bytes| bytes.constant()).filter(|bytes| bytes % size == 0) else {
        bail!(Shape, "needs rows of a fixed number of {name} blocks, which have {size} bytes each, not {blocks}")
    };
    Ok(blocks.with_dim(blocks.rank() - 1, Dim::from(bytes / size) * format.weights).with_dtype(DType::F32))
}

op!(pub(crate) UnpackBlocks "unpack_blocks" { format: &'static Format });

impl Rule for UnpackBlocks {
    fn arity(&self) -> RangeInclusive<usize> {
        1..=1
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![unpacked(self.format, &operands[0])?])
    }

    fn define<'g>(&self, site: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let (format, rows) = (self.format, operands[0].flatten_rows());
        let count = rows.dim(0) * rows.dim(1).floor_div(format.bytes);
        let blocks = rows.reshape((count, format.bytes));
        let of_runs = |factor| runs_factors(blocks, factor, format.runs()).unsqueeze(2);
        let values = integers(blocks, &format.codes, format.weights).reshape((count, format.runs(), format.run));
        let scaled = values * of_runs(&format.scale);
        vec![format.minimum.as_ref().map_or(scaled, |minimum| scaled + of_runs(minimum)).reshape(site.result().shape())]
    }

    fn derivative<'g>(&self, _: Reverse<'_, 'g>) -> Derivative<'g> {
        Derivative::ZERO
    }
}

/// What a table gives for each index.
fn look_up(indices: Wire, table: impl Iterator<Item = f32>) -> Wire {
    indices.builder().constant(Tensor::vector(table.collect())).gather(indices, 0)
}

/// The values of so many integers of each block.
fn integers<'g>(blocks: Wire<'g>, integers: &Integers, count: usize) -> Wire<'g> {
    let g = blocks.builder();
    let mut bits = g.full(DType::I32, (), 0);
    for plane in integers.planes.iter().rev() {
        let (bytes, lowest): (Vec<i32>, Vec<i32>) =
            (0..count).map(plane.place).map(|(byte, shift)| (byte as i32, 1 << shift)).unzip();
        let [bytes, lowest] = [bytes, lowest].map(|each| g.constant(Tensor::vector(each)));
        let patterns = 1i64 << plane.bits;
        bits = bits * patterns + blocks.gather(bytes, 1).cast(DType::I32).floor_div(lowest) % patterns;
    }
    look_up(bits, integers.values().map(f32::from))
}

/// `f32[blocks, runs]`, or one column if the runs share it.
fn runs_factors<'g>(blocks: Wire<'g>, factor: &Factor, runs: usize) -> Wire<'g> {
    let byte = |at: usize| blocks.narrow(1, at, 1).cast(DType::I32);
    let value = |bits| factor.unit.value(bits);
    let unit = match factor.unit {
        Unit::Exponent(at) => look_up(byte(at), (0..256).map(value)),
        // Halves that share their high byte are evenly spaced.
        Unit::F16(at) => {
            let (low, high) = (byte(at), byte(at + 1));
            let first = look_up(high, (0..256).map(|high| value(high << 8)));
            let spacing = look_up(high, (0..256).map(|high| value((high << 8) + 1) - value(high << 8)));
            low.eq(0).select(first, first + low.cast(DType::F32) * spacing)
        }
    };
    factor.multiples.as_ref().map_or(unit, |multiples| unit * integers(blocks, multiples, runs))
}

/// Activations as a product with blocks takes them: each 32 in eight bits.
pub(super) fn rounded(x: Wire) -> Wire {
    let rows = x.flatten_rows();
    let runs = rows.reshape((rows.dim(0), rows.dim(1).floor_div(SMALLEST), SMALLEST));
    let step = runs.abs().max(keepdims(-1)) / 127.0;
    ((runs / step.maximum(f32::MIN_POSITIVE)).round() * step).reshape(x.shape())
}

op!(pub(crate) BlockMatmul "block_matmul" { format: &'static Format });

impl Rule for BlockMatmul {
    fn work(&self) -> Work {
        Work::Product
    }

    fn flops(&self, operands: &[Type], results: &[Type]) -> Dim {
        product_flops(&operands[0], &results[0])
    }

    fn arity(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn infer(&self, _: &mut Check, operands: &[Type]) -> Result<Vec<Type>> {
        let (x, weights) = (&operands[0], unpacked(self.format, &operands[1])?);
        ensure!(x.dtype() == DType::F32, DType, "needs an f32 input, not {}", x.dtype());
        let (Some(&inner), Some(&[n, k @ (1..)])) = (x.shape().last(), weights.sizes().as_deref()) else {
            bail!(Shape, "needs an input [.., k], and a fixed number of rows of one block or more")
        };
        ensure!(inner == k.into(), Shape, "cannot contract {inner} with {k}");
        Ok(vec![x.with_dim(x.rank() - 1, n.into())])
    }

    fn define<'g>(&self, _: Site<'_, 'g>, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        vec![rounded(operands[0]).matmul(operands[1].unpack_blocks(self.format.name).t())]
    }

    fn derivative<'g>(&self, at: Reverse<'_, 'g>) -> Derivative<'g> {
        // Rounding has no slope, so this is the derivative of the product that it approximates.
        let (_, _, dy) = at.first();
        Derivative::of([Some(dy.matmul(at.operands[1].unpack_blocks(self.format.name))), None])
    }
}

impl<'g> Wire<'g> {
    /// The `f32` weights that the bytes along the last axis hold, as blocks of a format such as `q4_k`.
    #[track_caller]
    pub(crate) fn unpack_blocks(self, format: &str) -> Wire<'g> {
        self.in_format(format, |format| UnpackBlocks { format }.into(), &[])
    }

    /// This `[.., k]` times the transpose of the [unpacked](Self::unpack_blocks) `[n, k]`. Each 32 elements of this wire
    /// are rounded to eight bits first.
    #[track_caller]
    pub(crate) fn block_matmul(self, blocks: Wire<'g>, format: &str) -> Wire<'g> {
        self.in_format(format, |format| BlockMatmul { format }.into(), &[blocks])
    }

    #[track_caller]
    fn in_format(self, name: &str, op: fn(&'static Format) -> super::Op, others: &[Wire<'g>]) -> Wire<'g> {
        match Format::named(name) {
            Some(format) => self.then(op(format), others),
            None => self.builder().fail(error!(Attribute, "there is no block format `{name}`")),
        }
    }
}
