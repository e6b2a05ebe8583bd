//! What params declare about their values: those that they take when the weights lack them, or start training at.

use indexmap::IndexMap;

use super::{Diagram, Graph, scoped_name};
use crate::ops::Op;
use crate::ops::control::{If, Invoke, Scan, While};
use crate::ops::source::Param;
use crate::weights::Weights;

impl Diagram {
    /// The weights, with the default of each param that they lack.
    pub(crate) fn with_defaults(&self, weights: &Weights) -> Weights {
        let mut completed = weights.clone();
        for (name, param) in self.lacking_params(weights) {
            if let Some(default) = &param.default {
                completed.insert(name, default.clone());
            }
        }
        completed
    }

    /// A declaration of each param that the weights lack, under its full name: the first that says anything of its value.
    pub(crate) fn lacking_params(&self, weights: &Weights) -> IndexMap<String, &Param> {
        let mut found = IndexMap::new();
        find_lacking(self.graph(), "", weights, &mut found);
        found
    }
}

fn find_lacking<'a>(graph: &'a Graph, outer: &str, weights: &Weights, found: &mut IndexMap<String, &'a Param>) {
    if graph.params().keys().all(|name| weights.contains(&scoped_name(outer, name))) {
        return;
    }
    for (label, _) in graph.boxes() {
        match &label.op {
            Op::Param(param) if !weights.contains(&scoped_name(outer, &param.name)) => {
                let known = found.entry(scoped_name(outer, &param.name)).or_insert(param);
                if known.default.is_none() && known.initial.is_none() {
                    *known = param;
                }
            }
            Op::Invoke(Invoke { scope, .. })
            | Op::If(If { scope, .. })
            | Op::Scan(Scan { scope, .. })
            | Op::While(While { scope, .. }) => {
                for (_, definition) in label.op.definitions() {
                    find_lacking(definition.graph(), &scoped_name(outer, scope), weights, found);
                }
            }
            _ => {}
        }
    }
}
