//! A model made ready to learn: its loss as a diagram, its adapter, and the way from examples to its tokens.

use std::collections::HashSet;

use super::example::Example;
use super::rows::Row;
use crate::diagram::scoped_name;
use crate::lora::Adapter;
use crate::nn::cross_entropy;
use crate::pretrained::checkpoint::Checkpoint;
use crate::{Builder, DType, Diagram, Port, Result, Tensor, Weights, Wire};

type RowsOf = Box<dyn Fn(&Example) -> Result<Vec<Row>>>;

pub(super) struct Objective {
    /// From a batch to `loss`, `accuracy` and the number of `answers`, with the adapter in it.
    pub diagram: Diagram,
    pub weights: Weights,
    /// Its tensors are those to train.
    pub adapter: Adapter,
    pub published: Published,
    /// A classifier's, in the order of its logits.
    pub labels: Vec<String>,
    pub rows_of: RowsOf,
    /// The most tokens in a row.
    pub max_tokens: usize,
}

/// The outputs, from logits `[answers, classes]`.
pub(super) fn scores<'g>(logits: Wire<'g>, labels: Wire<'g>) -> [(&'static str, Wire<'g>); 3] {
    [
        ("loss", cross_entropy(logits, labels)),
        ("accuracy", logits.argmax(-1).eq(labels).cast(DType::F32).mean(..)),
        ("answers", labels.builder().dim(labels.dim(0))),
    ]
}

/// The loss with the adapter in it, and as narrow as the model is to be. The adapter's whole tensors are inputs while
/// the rest is narrowed, so that they stay in `f32` to be trained.
pub(super) fn adapted(
    checkpoint: &Checkpoint,
    plain: &Diagram,
    weights: Weights,
    adapter: &Adapter,
) -> Result<(Diagram, Weights)> {
    let lifted = plain.params_as_inputs(&Vec::from_iter(adapter.whole.names()))?;
    let (narrow, weights) = checkpoint.narrow(lifted, weights)?;
    let g = Builder::new();
    let mut operands = g.inputs_of(plain);
    let whole = narrow.inputs().split_off(operands.len());
    operands.extend(whole.iter().map(|port| g.root().typed_param(port.name(), port.ty().clone())));
    let outputs = plain.outputs();
    g.finish(outputs.iter().map(Port::name).zip(g.splice(&narrow, &operands)?))?.adapted(&weights, adapter)
}

/// The params as Transformers names them, and so as PEFT needs them: with the body under a prefix, which a checkpoint
/// may lack.
pub(super) struct Published {
    params: HashSet<String>,
    prefix: &'static str,
}

impl Published {
    pub fn new(
        weights: &Weights,
        prefix: &'static str,
        describe: impl FnOnce(&Weights) -> Result<Diagram>,
    ) -> Result<Published> {
        // An architecture uses the prefix if any tensor has it.
        let mut with_prefix = weights.clone();
        with_prefix.insert(scoped_name(prefix, "_"), Tensor::scalar(0f32));
        let params = describe(&with_prefix)?.params().iter().map(|param| param.name().to_owned()).collect();
        Ok(Published { params, prefix })
    }

    /// Of a layer or a param.
    pub fn name(&self, own: &str) -> String {
        let longer = scoped_name(self.prefix, own);
        let is_there = |name: &str| self.params.contains(name) || self.params.contains(&scoped_name(name, "weight"));
        if !is_there(own) && is_there(&longer) { longer } else { own.to_owned() }
    }

    pub fn is_in_body(&self, own: &str) -> bool {
        self.name(own).split('.').next() == Some(self.prefix)
    }
}
