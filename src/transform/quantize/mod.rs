//! Narrower weights and arithmetic, as rules that derive new params from old.

mod bf16;
mod blocks;
mod names;
mod q8;

pub(crate) use names::Narrowed;

use crate::diagram::Diagram;
use crate::error::Result;
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::Weights;

/// A way to store weights in fewer bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// `i8` codes with an `f16` scale for each 32 weights. Products round their activations to eight bits too.
    Q8,
    /// `bf16` weights. Products and convolutions round their activations to `bf16` too, and sum in `f32`.
    Bf16,
    /// GGUF's block formats: four bits a weight for most matrices, and more where errors cost most. Products round their
    /// activations to eight bits.
    Q4,
}

impl Diagram {
    /// Narrows each `f32` matmul whose right operand is a matrix param, or its transpose. An embedding that is tied to
    /// such a matrix reads the same narrow one. The stack of a `routed_matmul` is narrowed likewise.
    ///
    /// [`Q8`](Quantization::Q8) makes it a `quantized_matmul`, unless the inner size is no multiple of 32.
    /// [`Q4`](Quantization::Q4) makes it a `block_matmul` likewise, and narrows a vocabulary's table too.
    /// [`Bf16`](Quantization::Bf16) rounds both factors, and those of each convolution that is not depthwise.
    ///
    /// The new weights hold just what the new diagram reads, and compute each tensor when it is asked for.
    pub fn quantize(&self, weights: &Weights, quantization: Quantization) -> Result<(Diagram, Weights)> {
        let products = self.pruned()?.rewrite_with_report(&match quantization {
            Quantization::Q8 => [q8::products(), vec![blocks::q8_stacks()]].concat(),
            Quantization::Bf16 => bf16::products(),
            Quantization::Q4 => blocks::q4_products(),
        })?;
        let lookups = products.diagram().rewrite_with_report(&[match quantization {
            Quantization::Q8 => q8::tied_lookup(products.diagram()),
            Quantization::Bf16 => bf16::tied_lookup(products.diagram()),
            Quantization::Q4 => blocks::q4_lookup(products.diagram()),
        }])?;
        let mut diagram = lookups.diagram().clone();
        diagram.graph_mut().file.weights = None;
        Ok((diagram, lookups.weights(&products.weights(weights)?)?))
    }

    /// Reads each matrix as blocks, if the weights store it so and its numbers have not been `changed` since.
    #[cfg(feature = "pretrained")]
    pub(crate) fn on_stored_blocks(&self, weights: &Weights, changed: Vec<String>) -> Result<(Diagram, Weights)> {
        let rewritten = self.rewrite_with_report(&blocks::stored(weights, changed))?;
        Ok((rewritten.diagram().clone(), rewritten.weights(weights)?))
    }
}

const RUN: usize = 32;

/// Elements of an `f32` matrix, which may be stored as halves, that are `step` apart.
fn read_run(matrix: &Tensor, first: usize, step: usize) -> [f32; RUN] {
    fn read<T: bytemuck::Pod + Into<f32>>(matrix: &Tensor, first: usize, step: usize) -> [f32; RUN] {
        let elements = &bytemuck::cast_slice::<u8, T>(matrix.as_bytes())[first..];
        std::array::from_fn(|k| elements[k * step].into())
    }
    match matrix.dtype() {
        DType::BF16 => read::<half::bf16>(matrix, first, step),
        DType::F16 => read::<half::f16>(matrix, first, step),
        _ => read::<f32>(matrix, first, step),
    }
}

#[test]
fn the_rules_keep_to_their_error() -> Result<()> {
    [q8::products(), bf16::products(), blocks::q4_products()].iter().flatten().try_for_each(super::Rewrite::check)
}
