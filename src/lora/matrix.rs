//! A stored matrix as a diagram uses it, and the names and shapes of its factors.

use crate::DType;
use crate::diagram::scoped_name;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Product,
    Convolution,
    Lookup,
}

/// One use of a stored matrix, or of a convolution's filters.
#[derive(Clone, PartialEq)]
pub(super) struct Matrix {
    /// Its name before any quantizing.
    pub param: String,
    pub usage: Use,
    pub dtype: DType,
    /// Whether it is `[inputs, outputs]`.
    pub is_transposed: bool,
    pub is_quantized: bool,
    /// With the window's sizes after them, for filters.
    pub inputs: Vec<usize>,
    pub outputs: usize,
}

/// The layer that a param belongs to, as PyTorch sees it. A matrix that is no layer's `weight` is its own.
pub(super) fn module_of(param: &str) -> &str {
    if param == "weight" { "" } else { param.strip_suffix(".weight").unwrap_or(param) }
}

/// What PEFT calls `A` and `B`.
pub(super) fn factor_names(module: &str, is_lookup: bool) -> [String; 2] {
    let names = if is_lookup { ["lora_embedding_A", "lora_embedding_B"] } else { ["lora_A.weight", "lora_B.weight"] };
    names.map(|name| scoped_name(module, name))
}

impl Matrix {
    pub fn module(&self) -> &str {
        module_of(&self.param)
    }

    pub fn factor_names(&self) -> [String; 2] {
        factor_names(self.module(), self.usage == Use::Lookup)
    }

    pub fn factor_shapes(&self, rank: usize) -> [Vec<usize>; 2] {
        let point = vec![1; self.inputs.len() - 1];
        [[&[rank], &self.inputs[..]].concat(), [&[self.outputs, rank], &point[..]].concat()]
    }
}
