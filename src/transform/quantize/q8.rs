//! Eight-bit weights, with a scale for each block.

use half::f16;

use super::names::{Q8, Q8_TRANSPOSED, SCALES};
use crate::diagram::{Diagram, Wire};
use crate::error::{Result, ensure};
use crate::tensor::Tensor;
use crate::transform::{Match, Rewrite};
use crate::types::{DType, Type};

/// Weights that share a scale. Activations are rounded in the same blocks, and an outlier coarsens only its own.
const BLOCK: usize = super::RUN;
/// The relative error of a product whose factors are both rounded to 255 levels, with room to spare.
const ERROR: f64 = 0.02;

/// How a matrix param is stored.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// `[out, in]`, as PyTorch has it, and as the codes always are.
    Rows,
    /// `[in, out]`
    Columns,
}

impl Layout {
    /// What follows the param's name, for its codes.
    fn suffix(self) -> &'static str {
        if self == Layout::Rows { Q8 } else { Q8_TRANSPOSED }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Codes,
    Scales,
}

pub(super) fn products() -> Vec<Rewrite> {
    fn product<'g>(found: &Match<'_, 'g>, x: Wire<'g>, matrix: Wire<'g>, layout: Layout) -> Option<Wire<'g>> {
        let [codes, scales] = rounded(found, matrix, layout)?;
        Some(x.quantized_matmul(codes, scales))
    }
    let of_rows =
        Rewrite::with_match("q8", |[x, w]| x.matmul(w.t()), |found, [x, w]| product(found, x, w, Layout::Rows));
    let of_columns =
        Rewrite::with_match("q8", |[x, w]| x.matmul(w), |found, [x, w]| product(found, x, w, Layout::Columns));
    [of_rows.example(["f32[3, 64]", "f32[9, 64]"]), of_columns.example(["f32[3, 64]", "f32[64, 9]"])]
        .map(|rule| rule.approximate(ERROR))
        .into()
}

/// An embedding reads the codes of its table, if a product of `diagram` does.
pub(super) fn tied_lookup(diagram: &Diagram) -> Rewrite {
    let params = diagram.graph().params().clone();
    let rule = Rewrite::with_match(
        "q8 lookup",
        |[table, ids]| table.gather(ids, 0),
        move |found, [table, ids]| {
            params.get(&format!("{}{}", found.param(table)?, Layout::Rows.suffix()))?;
            let [codes, scales] = rounded(found, table, Layout::Rows)?.map(|part| part.gather(ids, 0).cast(DType::F32));
            let blocks = codes.reshape([scales.shape(), vec![BLOCK.into()]].concat());
            Some((blocks * scales.unsqueeze(-1)).reshape(codes.shape()))
        },
    );
    rule.approximate(ERROR)
}

/// The codes and the scales of an `f32` matrix param whose rows are whole blocks.
fn rounded<'g>(found: &Match<'_, 'g>, matrix: Wire<'g>, layout: Layout) -> Option<[Wire<'g>; 2]> {
    let [first, second] = matrix.ty().sizes()?[..] else { return None };
    let (rows, depth) = if layout == Layout::Rows { (first, second) } else { (second, first) };
    if matrix.dtype() != DType::F32 || rows == 0 || depth == 0 || depth % BLOCK != 0 {
        return None;
    }
    let name = found.param(matrix)?;
    let derive = |part: Part, suffix: &str, ty: Type| {
        let name = name.clone();
        found.derive_shared_param(matrix, suffix, ty, move |matrix| round_matrix(&name, &matrix[0], layout, part))
    };
    let codes = derive(Part::Codes, layout.suffix(), Type::new(DType::I8, [rows, depth]))?;
    let scales =
        derive(Part::Scales, &format!("{}{SCALES}", layout.suffix()), Type::new(DType::F16, [rows, depth / BLOCK]))?;
    Some([codes, scales])
}

/// The codes `[out, in]` of a matrix, or its scales `[out, in / 32]`.
fn round_matrix(name: &str, matrix: &Tensor, layout: Layout, part: Part) -> Result<Tensor> {
    let (transposed, wants_scales) = (layout == Layout::Columns, part == Part::Scales);
    let (rows, depth) = (matrix.shape()[usize::from(transposed)], matrix.shape()[usize::from(!transposed)]);
    let (row_step, step) = if transposed { (1, rows) } else { (depth, 1) };
    let (mut codes, mut scales) = (Vec::with_capacity(if wants_scales { 0 } else { rows * depth }), Vec::new());
    for first in (0..rows).flat_map(|row| (0..depth).step_by(BLOCK).map(move |k| row * row_step + k * step)) {
        let block = super::read_run(matrix, first, step);
        // The bits of a magnitude order as it does, with NaN above all.
        let largest = f32::from_bits(block.iter().map(|weight| weight.abs().to_bits()).max().unwrap_or(0));
        let scale = f16::from_f32(largest / 127.0);
        ensure!(scale.is_finite(), Weights, "cannot quantize `{name}`, which holds a weight of size {largest}");
        scales.push(scale);
        if !wants_scales {
            let inverse = if scale == f16::ZERO { 0.0 } else { 1.0 / scale.to_f32() };
            codes.extend(
                block
                    .map(|weight| weight * inverse)
                    .map(|level| (level + 0.5f32.copysign(level)).clamp(-127.0, 127.0) as i8),
            );
        }
    }
    if wants_scales { Tensor::new([rows, depth / BLOCK], scales) } else { Tensor::new([rows, depth], codes) }
}
