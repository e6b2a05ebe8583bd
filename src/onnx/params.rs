//! The tensors that an import leaves in the weights.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::diagram::{Builder, Diagram, Wire};
use crate::error::{Result, error};
use crate::ops::source::Param;
use crate::tensor::Tensor;
use crate::types::Type;
use crate::weights::{Stored, Tensors, Weights};

/// A tensor with more elements is a param, whatever it is used for.
const LARGEST_LITERAL: usize = 32;

fn is_small(ty: &Type) -> bool {
    ty.count().constant().is_some_and(|count| count as usize <= LARGEST_LITERAL)
}

#[derive(Default)]
pub(super) struct Params {
    stored: RefCell<HashMap<String, Stored>>,
    /// The name given to each tensor, by where it came from, so that a function's constants are stored once.
    names: RefCell<HashMap<String, String>>,
    /// How many of the stored tensors are small.
    small: Cell<usize>,
}

impl Params {
    /// A literal or a param for this tensor. `identity` is the same for the same tensor, and for no other.
    pub fn wire<'g>(&self, g: &'g Builder, wish: &str, identity: String, tensor: Stored) -> Result<Wire<'g>> {
        let ty = tensor.ty()?;
        if is_small(&ty) {
            return Ok(g.constant(tensor.get()?));
        }
        Ok(g.root().typed_param(&self.store(wish, identity, tensor), ty))
    }

    /// As [`wire`](Self::wire) for a layer's weights or bias, which have to be a param to train.
    ///
    /// A small one has its value as its default, since weights trained by releases that made it a literal lack it.
    pub fn learned<'g>(&self, g: &'g Builder, wish: &str, identity: String, tensor: Stored) -> Result<Wire<'g>> {
        let ty = tensor.ty()?;
        if !is_small(&ty) || !ty.dtype().is_float() {
            return self.wire(g, wish, identity, tensor);
        }
        let value = tensor.get()?;
        // Infinities mark a mask.
        if value.is_empty() || value.scalars().any(|element| !element.to_f64().is_finite()) {
            return Ok(g.constant(value));
        }
        self.small.set(self.small.get() + usize::from(!self.names.borrow().contains_key(&identity)));
        Ok(g.push(Param { name: self.store(wish, identity, tensor), ty, default: Some(value), initial: None }, &[]))
    }

    /// Keeps a tensor under a name of its own, and gives that name.
    pub fn store(&self, wish: &str, identity: String, tensor: Stored) -> String {
        let (mut names, mut stored) = (self.names.borrow_mut(), self.stored.borrow_mut());
        let name = names.entry(identity).or_insert_with(|| {
            let mut name = wish.to_owned();
            while name.is_empty() || stored.contains_key(&name) {
                // Small tensors are not counted, so that large ones keep the names that trained weights have for them.
                name = format!("{name}_{}", stored.len().saturating_sub(self.small.get()));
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
