//! Which wires do not depend on the inputs, and reading those that only view a stored tensor.

use open_hypergraphs::lax::NodeId;

use super::backend::{Backend, Call};
use super::fusion::Ticket;
use super::steps::{Action, Step, Steps};
use crate::error::Result;
use crate::ops::Op;
use crate::ops::primitive::{Lowered, Primitive};
use crate::types::{DType, Type};
use crate::weights::Weights;

/// No model reaches its weights through more views than this; the bound keeps the search short.
pub(super) const MOST_VIEWS: usize = 16;

/// What is known of a wire whose value does not depend on the inputs' values.
#[derive(Clone, Copy)]
pub(super) struct Constant {
    /// Of the largest tensor that it is made from.
    pub source_bytes: usize,
    pub source_count: usize,
    /// Whether it takes more than viewing or widening a stored tensor.
    pub is_computed: bool,
    /// Whether it does not depend on their sizes either.
    pub is_fixed: bool,
}

pub(super) fn bytes(ty: &Type) -> Option<usize> {
    ty.sizes()?.into_iter().try_fold(ty.dtype().size(), usize::checked_mul)
}

/// For each wire, what is known of it if it is a constant.
pub(super) fn find<B: Backend>(steps: &Steps<B>) -> Vec<Option<Constant>> {
    let mut constants: Vec<Option<Constant>> = vec![None; steps.types.len()];
    for step in steps.list.iter().filter(|step| steps.awaited(step).is_empty()) {
        let Some(operands) = step.operands.iter().map(|wire| constants[wire.0]).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let sizes = || step.results.iter().map(|wire| bytes(&steps.types[wire.0]));
        let sources = operands.iter().map(|operand| operand.source_bytes);
        let counts = operands.iter().map(|operand| operand.source_count);
        let element = |wires: &[NodeId]| wires.first().map_or(1, |wire| steps.types[wire.0].dtype().size());
        let mut constant = Constant {
            source_count: counts.clone().max().unwrap_or(0),
            source_bytes: sources.clone().max().unwrap_or(0),
            is_computed: operands.iter().any(|operand| operand.is_computed),
            is_fixed: operands.iter().all(|operand| operand.is_fixed) && sizes().all(|size| size.is_some()),
        };
        match &step.action {
            Action::Stored(_) | Action::Value(_) => {
                constant.source_bytes = sizes().flatten().sum();
                constant.source_count = constant.source_bytes / element(&step.results);
            }
            Action::Op(Op::Lowered(Lowered { primitive, start, .. })) => {
                let widens = *primitive == Primitive::Cast && element(&step.operands) <= element(&step.results);
                constant.is_computed |= !primitive.is_view() && !widens;
                constant.is_fixed &= start.constant().is_some();
                if let Primitive::Concat { .. } = primitive {
                    constant.source_bytes = sources.fold(0, usize::saturating_add);
                    constant.source_count = counts.fold(0, usize::saturating_add);
                }
            }
            Action::Fused(_) => constant.is_computed = true,
            _ => continue,
        }
        step.results.iter().for_each(|wire| constants[wire.0] = Some(constant));
    }
    constants
}

/// Moves the steps that only give stored tensors and their views to the front, so that any kernel may read them.
/// Says for each wire whether it is one of those.
pub(super) fn stored_first<B: Backend>(steps: &mut Steps<B>) -> Vec<bool> {
    let is_stored: Vec<bool> = find(steps).iter().map(|known| known.is_some_and(|known| !known.is_computed)).collect();
    steps.list.sort_by_key(|step| !step.gives_any(&is_stored));
    is_stored
}

/// A stored tensor and the views that are taken of it, last first.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ConstantKey {
    source: Source,
    views: Vec<Lowered>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Param(String),
    /// A wire of one list of steps.
    Value(Ticket, NodeId),
}

impl ConstantKey {
    /// The key of what this one is the transpose of, if it is one.
    pub fn untransposed(&self) -> Option<ConstantKey> {
        let (last, earlier) = self.views.split_first()?;
        let is_transpose = matches!(&last.primitive, Primitive::Permute(order) if order.len() == 2);
        is_transpose.then(|| ConstantKey { source: self.source.clone(), views: earlier.to_vec() })
    }
}

/// The wires that are views of stored tensors, for kernels to pack.
pub(super) trait Constants<V> {
    fn key(&self, wire: NodeId) -> Option<ConstantKey>;

    /// Reads one tensor, and keeps none. A half that is only widened on the way stays a half.
    fn read(&self, wire: NodeId) -> Result<Option<V>>;
}

pub(super) struct StoredViews<'a, B: Backend> {
    pub backend: &'a B,
    pub weights: &'a Weights,
    pub steps: &'a Steps<B>,
    pub producers: &'a [Option<usize>],
    /// Tells these steps from those of a branch or a loop.
    pub identity: Ticket,
}

impl<B: Backend> StoredViews<'_, B> {
    /// The step that gives a tensor, and the views of fixed sizes from `wire` back to it.
    fn chain(&self, mut wire: NodeId) -> Option<(&Step<B>, Vec<Lowered>)> {
        let mut views = Vec::new();
        for _ in 0..MOST_VIEWS {
            self.steps.types[wire.0].sizes()?;
            let step = &self.steps.list[self.producers[wire.0]?];
            let Action::Op(Op::Lowered(lowered)) = &step.action else {
                return matches!(step.action, Action::Stored(_) | Action::Value(_)).then_some((step, views));
            };
            wire = *step.operands.first()?;
            let from = self.steps.types[wire.0].dtype();
            if lowered.primitive.is_view() && lowered.start.constant().is_some() {
                views.push(lowered.clone());
            } else if !(lowered.primitive == Primitive::Cast && from.is_half() && lowered.result.dtype() == DType::F32)
            {
                return None;
            }
        }
        None
    }
}

impl<B: Backend> Constants<B::Value> for StoredViews<'_, B> {
    fn key(&self, wire: NodeId) -> Option<ConstantKey> {
        let (step, views) = self.chain(wire)?;
        let source = match &step.action {
            Action::Stored(name) => Source::Param(name.clone()),
            _ => Source::Value(self.identity, step.results[0]),
        };
        Some(ConstantKey { source, views })
    }

    fn read(&self, wire: NodeId) -> Result<Option<B::Value>> {
        let Some((step, views)) = self.chain(wire) else { return Ok(None) };
        let mut value = match &step.action {
            Action::Stored(name) => self.backend.upload(&self.weights.get(name)?)?,
            Action::Value(value) => value.clone(),
            _ => return Ok(None),
        };
        let dtype = self.steps.types[step.results[0].0].dtype();
        for view in views.iter().rev() {
            let shape = view.result.sizes().unwrap_or_default();
            let started = view.starting_at(view.start.constant().unwrap_or(0));
            let primitive = started.as_ref().unwrap_or(&view.primitive);
            value = self.backend.apply(primitive, vec![value], &Call { dtype, shape: &shape })?;
        }
        Ok(Some(value))
    }
}
