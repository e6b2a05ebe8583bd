//! The values that params take when the weights lack them.

use super::{Diagram, Graph, scoped_name};
use crate::ops::Op;
use crate::ops::control::{If, Invoke, Scan, While};
use crate::ops::source::Param;
use crate::weights::Weights;

impl Diagram {
    /// The weights, with the default of each param that they lack.
    pub(crate) fn with_defaults(&self, weights: &Weights) -> Weights {
        let mut completed = weights.clone();
        add_defaults(self.graph(), "", &mut completed);
        completed
    }
}

fn add_defaults(graph: &Graph, outer: &str, weights: &mut Weights) {
    if graph.params().keys().all(|name| weights.contains(&scoped_name(outer, name))) {
        return;
    }
    for (label, _) in graph.boxes() {
        match &label.op {
            Op::Param(Param { name, default: Some(default), .. }) if !weights.contains(&scoped_name(outer, name)) => {
                weights.insert(scoped_name(outer, name), default.clone());
            }
            Op::Invoke(Invoke { scope, .. })
            | Op::If(If { scope, .. })
            | Op::Scan(Scan { scope, .. })
            | Op::While(While { scope, .. }) => {
                for (_, definition) in label.op.definitions() {
                    add_defaults(definition.graph(), &scoped_name(outer, scope), weights);
                }
            }
            _ => {}
        }
    }
}
