//! The tensors that an import leaves in the weights.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::diagram::{Builder, Diagram, Wire};
use crate::error::{Result, error};
use crate::tensor::Tensor;
use crate::weights::{Stored, Tensors, Weights};

/// A tensor with more elements is a param, not a literal in the diagram.
const LARGEST_LITERAL: usize = 32;

#[derive(Default)]
pub(super) struct Params {
    stored: RefCell<HashMap<String, Stored>>,
    /// The name given to each tensor, by where it came from, so that a function's constants are stored once.
    names: RefCell<HashMap<String, String>>,
}

impl Params {
    /// A literal or a param for this tensor. `identity` is the same for the same tensor, and for no other.
    pub fn wire<'g>(&self, g: &'g Builder, wish: &str, identity: String, tensor: Stored) -> Result<Wire<'g>> {
        let ty = tensor.ty()?;
        if ty.count().constant().is_some_and(|count| count as usize <= LARGEST_LITERAL) {
            return Ok(g.constant(tensor.get()?));
        }
        Ok(g.root().typed_param(&self.store(wish, identity, tensor), ty))
    }

    /// Keeps a tensor under a name of its own, and gives that name.
    pub fn store(&self, wish: &str, identity: String, tensor: Stored) -> String {
        let (mut names, mut stored) = (self.names.borrow_mut(), self.stored.borrow_mut());
        let name = names.entry(identity).or_insert_with(|| {
            let mut name = wish.to_owned();
            while name.is_empty() || stored.contains_key(&name) {
                name = format!("{name}_{}", stored.len());
            }
            stored.insert(name.clone(), tensor);
            name
        });
        name.clone()
    }

    pub fn stored(&self, name: &str) -> Result<Stored> {
        self.stored.borrow().get(name).cloned().ok_or_else(|| error!(Weights, "the model has no tensor `{name}`"))
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.stored(name)?.get()
    }

    /// The tensors that this diagram reads.
    pub fn weights_of(&self, diagram: &Diagram) -> Result<Weights> {
        let mut tensors = Tensors::new();
        for param in diagram.params() {
            tensors.insert(param.name().to_owned(), self.stored(param.name())?);
        }
        Ok(Weights::from_stored(tensors))
    }
}
