//! Eight-bit weights, as a map from a diagram and its weights to another pair.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use half::f16;

use super::functor::{Functor, OpImage, SourceOp};
use super::mapper::{Frame, Mapper};
use crate::diagram::{Builder, Diagram, Graph, Wire};
use crate::error::{Result, ensure};
use crate::ops::Op;
use crate::ops::source::Param;
use crate::tensor::Tensor;
use crate::types::{DType, Type};
use crate::weights::Weights;

/// Weights that share a scale. Activations are rounded in the same blocks, and an outlier coarsens only its own.
const BLOCK: usize = 32;
/// What follows a param's name for its codes, by whether the matrix is stored `[out, in]` or `[in, out]`.
const SUFFIXES: [&str; 2] = [".q8", ".q8t"];
const SCALES: &str = "_scales";

/// A way to store weights in fewer bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// `i8` codes with an `f16` scale for each 32 weights. Products round their activations to eight bits too.
    Q8,
}

impl Diagram {
    /// Turns each `f32` matmul whose right operand is a matrix param, or its transpose, into a `quantized_matmul`.
    /// A matrix whose inner size is no multiple of 32 stays as it is. An embedding that is tied to such a matrix reads
    /// the same codes.
    ///
    /// The new weights hold just what the new diagram reads, and compute each tensor when it is asked for.
    pub fn quantize(&self, weights: &Weights, quantization: Quantization) -> Result<(Diagram, Weights)> {
        let Quantization::Q8 = quantization;
        let weights = &self.with_defaults(weights);
        let functor = Quantize::default();
        // The first pass finds the matrices that a gather may share.
        let mapped = self.map(&functor).and_then(|_| self.map(&functor))?;
        let mut pruner = Mapper::new(&Unchanged);
        pruner.prunes = true;
        let mut diagram = pruner.diagram(&Builder::new(), &mapped, &Frame::default())?;
        diagram.graph_mut().file.weights = None;
        let mut quantized = Weights::new();
        for param in diagram.params() {
            let (name, source) = (param.name().to_owned(), weights.clone());
            if self.graph().params.contains_key(&name) {
                let ty = weights.type_of(&name)?;
                quantized.insert_lazy(param.name(), ty, Arc::new(move || source.get(&name)));
                continue;
            }
            let is_scales = name.ends_with(SCALES);
            let (original, suffix) = name.trim_end_matches(SCALES).rsplit_once('.').unwrap_or_default();
            let (original, transposed) = (original.to_owned(), suffix == &SUFFIXES[1][1..]);
            let (wanted, stored) = (&self.graph().params[&original], weights.type_of(&original)?);
            let fits = stored.with_dtype(stored.dtype().widened()) == *wanted;
            ensure!(fits, Weights, "the param `{original}` is {wanted}, but the weights hold {stored}");
            let load = move || round_matrix(&original, &source.get(&original)?, transposed, is_scales);
            quantized.insert_lazy(param.name(), param.ty().clone(), Arc::new(load));
        }
        Ok((diagram, quantized))
    }
}

/// Changes no op, but visits the definitions, so that they are pruned too.
struct Unchanged;

impl Functor for Unchanged {
    fn map_op<'g>(&self, _: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        Ok(OpImage::keep())
    }
}

#[derive(Default)]
struct Quantize {
    /// Params stored `[out, in]` that a product has quantized.
    tables: RefCell<HashSet<String>>,
}

impl Functor for Quantize {
    fn map_op<'g>(&self, source: &SourceOp<'_, 'g>) -> Result<OpImage<'g>> {
        let image = match (source.op, &source.operands().concat()[..]) {
            (Op::Matmul(_), &[x, matrix]) if x.dtype() == DType::F32 => self.product(x, matrix),
            (Op::Gather(gather), &[table, indices]) if gather.axis == 0 => self.lookup(table, indices),
            _ => None,
        };
        Ok(image.map_or_else(OpImage::keep, |wire| OpImage::wires([wire])))
    }
}

impl Quantize {
    fn product<'g>(&self, x: Wire<'g>, matrix: Wire<'g>) -> Option<Wire<'g>> {
        let (param, swapped) = matrix_param(matrix)?;
        let [codes, scales] = quantized_params(x.builder(), &param, !swapped)?;
        if swapped {
            self.tables.borrow_mut().insert(param.name);
        }
        Some(x.quantized_matmul(codes, scales))
    }

    fn lookup<'g>(&self, table: Wire<'g>, indices: Wire<'g>) -> Option<Wire<'g>> {
        let (param, _) =
            matrix_param(table).filter(|(param, swapped)| !swapped && self.tables.borrow().contains(&param.name))?;
        let [codes, scales] =
            quantized_params(table.builder(), &param, false)?.map(|part| part.gather(indices, 0).cast(DType::F32));
        let blocks = codes.reshape([scales.shape(), vec![BLOCK.into()]].concat());
        Some((blocks * scales.unsqueeze(-1)).reshape(codes.shape()))
    }
}

/// The `f32` matrix param that this wire is, and whether it is its transpose.
fn matrix_param(wire: Wire) -> Option<(Param, bool)> {
    let find = |graph: &mut Graph| {
        let (label, edge) = graph.producer(wire.node()?)?;
        let swapped = matches!(&label.op, Op::Transpose(transpose) if matches!(transpose.perm[..], [1 | -1, _]));
        match &if swapped { graph.producer(edge.sources[0])?.0 } else { label }.op {
            Op::Param(param) if param.ty.dtype() == DType::F32 && param.ty.rank() == 2 => {
                Some((param.clone(), swapped))
            }
            _ => None,
        }
    };
    wire.builder().with_graph(find)
}

fn quantized_params<'g>(g: &'g Builder, param: &Param, transposed: bool) -> Option<[Wire<'g>; 2]> {
    let sizes = param.ty.sizes()?;
    let (rows, depth) = (sizes[usize::from(transposed)], sizes[usize::from(!transposed)]);
    let name = format!("{}{}", param.name, SUFFIXES[usize::from(transposed)]);
    (rows > 0 && depth > 0 && depth % BLOCK == 0).then(|| {
        let codes = g.root().typed_param(&name, Type::new(DType::I8, [rows, depth]));
        [codes, g.root().typed_param(&format!("{name}{SCALES}"), Type::new(DType::F16, [rows, depth / BLOCK]))]
    })
}

/// The codes `[out, in]` of a matrix, or its scales `[out, in / 32]`.
fn round_matrix(name: &str, matrix: &Tensor, transposed: bool, wants_scales: bool) -> Result<Tensor> {
    let (rows, depth) = (matrix.shape()[usize::from(transposed)], matrix.shape()[usize::from(!transposed)]);
    let (row_step, step) = if transposed { (1, rows) } else { (depth, 1) };
    let (mut codes, mut scales) = (Vec::with_capacity(if wants_scales { 0 } else { rows * depth }), Vec::new());
    for first in (0..rows).flat_map(|row| (0..depth).step_by(BLOCK).map(move |k| row * row_step + k * step)) {
        let block: [f32; BLOCK] = match matrix.dtype() {
            DType::BF16 => read_block::<half::bf16>(matrix, first, step),
            DType::F16 => read_block::<f16>(matrix, first, step),
            _ => read_block::<f32>(matrix, first, step),
        };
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

fn read_block<T: bytemuck::Pod + Into<f32>>(matrix: &Tensor, first: usize, step: usize) -> [f32; BLOCK] {
    let elements = &bytemuck::cast_slice::<u8, T>(matrix.as_bytes())[first..];
    std::array::from_fn(|k| elements[k * step].into())
}
