//! Narrower weights and arithmetic, as rules that derive new params from old.

mod bf16;
mod q8;

use crate::diagram::Diagram;
use crate::error::Result;
use crate::weights::Weights;

/// A way to store weights in fewer bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// `i8` codes with an `f16` scale for each 32 weights. Products round their activations to eight bits too.
    Q8,
    /// `bf16` weights. Products and convolutions round their activations to `bf16` too, and sum in `f32`.
    Bf16,
}

impl Diagram {
    /// Narrows each `f32` matmul whose right operand is a matrix param, or its transpose. An embedding that is tied to
    /// such a matrix reads the same narrow one.
    ///
    /// [`Q8`](Quantization::Q8) makes it a `quantized_matmul`, unless the inner size is no multiple of 32.
    /// [`Bf16`](Quantization::Bf16) rounds both factors, and those of each convolution that is not depthwise.
    ///
    /// The new weights hold just what the new diagram reads, and compute each tensor when it is asked for.
    pub fn quantize(&self, weights: &Weights, quantization: Quantization) -> Result<(Diagram, Weights)> {
        let products = self.pruned()?.rewritten(&match quantization {
            Quantization::Q8 => q8::products(),
            Quantization::Bf16 => bf16::products(),
        })?;
        let lookups = products.diagram().rewritten(&[match quantization {
            Quantization::Q8 => q8::tied_lookup(products.diagram()),
            Quantization::Bf16 => bf16::tied_lookup(products.diagram()),
        }])?;
        let mut diagram = lookups.diagram().clone();
        diagram.graph_mut().file.weights = None;
        Ok((diagram, lookups.weights(&products.weights(weights)?)?))
    }
}

#[test]
fn the_rules_keep_to_their_error() -> Result<()> {
    q8::products().iter().chain(&bf16::products()).try_for_each(super::Rewrite::check)
}
