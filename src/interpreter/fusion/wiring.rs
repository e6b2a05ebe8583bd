//! Who gives and who reads each wire of a list of steps.

use open_hypergraphs::lax::NodeId;

use crate::interpreter::Backend;
use crate::interpreter::constants::MOST_VIEWS;
use crate::interpreter::steps::{Step, Steps};
use crate::ops::primitive::Primitive;
use crate::types::{DType, Type};

pub(super) struct Wiring<'a, B: Backend> {
    pub steps: &'a Steps<B>,
    pub producers: Vec<Option<usize>>,
    /// See [`Steps::invariant_wires`].
    pub is_invariant: Vec<bool>,
    /// Positions of steps, once for each use; `None` for an output.
    readers: Vec<Vec<Option<usize>>>,
}

impl<'a, B: Backend> Wiring<'a, B> {
    pub fn new(steps: &'a Steps<B>) -> Self {
        let mut readers = vec![Vec::new(); steps.types.len()];
        for (position, step) in steps.list.iter().enumerate() {
            step.operands.iter().for_each(|wire| readers[wire.0].push(Some(position)));
        }
        steps.outputs.iter().for_each(|wire| readers[wire.0].push(None));
        Wiring { steps, producers: steps.producers(), is_invariant: steps.invariant_wires(), readers }
    }

    pub fn ty(&self, wire: NodeId) -> &'a Type {
        &self.steps.types[wire.0]
    }

    pub fn types(&self, wires: &[NodeId]) -> Vec<Type> {
        wires.iter().map(|&wire| self.ty(wire).clone()).collect()
    }

    pub fn step(&self, position: usize) -> &'a Step<B> {
        &self.steps.list[position]
    }

    pub fn producer(&self, wire: NodeId) -> Option<&'a Step<B>> {
        self.producers[wire.0].map(|position| self.step(position))
    }

    /// Whether a wire is a `bf16` widened, or a view of one.
    pub fn is_widened_bf16(&self, wire: NodeId) -> bool {
        let views = std::iter::successors(self.producer(wire), |step| self.producer(*step.operands.first()?));
        let source = views.take(MOST_VIEWS).find(|step| !step.primitive().is_some_and(Primitive::is_view));
        source.is_some_and(|step| {
            step.primitive() == Some(&Primitive::Cast) && self.ty(step.operands[0]).dtype() == DType::BF16
        })
    }

    pub fn readers(&self, wire: NodeId) -> &[Option<usize>] {
        &self.readers[wire.0]
    }
}
