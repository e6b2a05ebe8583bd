//! Telling a layer's weights from a model's settings, by how each initializer is used.
//!
//! ONNX stores a bias just as it does a shape, an epsilon or a scale. Only the first should train.

use std::collections::{HashMap, HashSet};

use super::functions::Functions;
use super::proto::{Graph, Node, Tensor};

/// Ops whose result is their first input in another form.
const RESTATING: [&str; 10] =
    ["Identity", "Cast", "CastLike", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Slice"];
const PRODUCTS: [&str; 5] = ["MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"];

/// What is known of where a value comes from.
#[derive(Clone, Copy)]
enum Source<'m> {
    Initializer(&'m Tensor),
    /// A product with stored weights.
    Layer,
    /// `Div` or `Mul`, one of which ends a norm that is written out.
    Scaling,
}

type Sources<'m> = HashMap<&'m str, Source<'m>>;

/// The initializers that are weights or biases.
pub(super) fn initializers<'m>(graph: &'m Graph, functions: &Functions<'m>) -> HashSet<*const Tensor> {
    let mut search = Search { functions, found: HashSet::new() };
    search.graph(graph, &mut Sources::new());
    search.found
}

struct Search<'a, 'm> {
    functions: &'a Functions<'m>,
    found: HashSet<*const Tensor>,
}

impl<'m> Search<'_, 'm> {
    fn graph(&mut self, graph: &'m Graph, sources: &mut Sources<'m>) {
        sources.extend(graph.initializers.iter().map(|tensor| (tensor.name.as_str(), Source::Initializer(tensor))));
        self.nodes(&graph.nodes, sources);
    }

    fn nodes(&mut self, nodes: &'m [Node], sources: &mut Sources<'m>) {
        for node in nodes {
            node.subgraphs().for_each(|graph| self.graph(graph, sources));
            let inputs = look_up(&node.inputs, sources);
            let results = match self.functions.called_by(node) {
                Some(function) => {
                    let mut inner = Sources::new();
                    record(&function.inputs, inputs, &mut inner);
                    self.nodes(&function.nodes, &mut inner);
                    look_up(&function.outputs, &inner)
                }
                None => vec![self.node(&node.op, &inputs)],
            };
            record(&node.outputs, results, sources);
        }
    }

    /// Notes the weights among a node's inputs, and gives the source of its first result.
    fn node(&mut self, op: &str, inputs: &[Option<Source<'m>>]) -> Option<Source<'m>> {
        let mut has_weights = false;
        for (index, input) in inputs.iter().enumerate() {
            let other = inputs.get(usize::from(index == 0)).copied().flatten();
            if let Some(Source::Initializer(tensor)) = *input
                && is_learned(op, index, &tensor.dims, other)
            {
                self.found.insert(tensor);
                has_weights = true;
            }
        }
        match op {
            "Div" | "Mul" if !has_weights => Some(Source::Scaling),
            _ if PRODUCTS.contains(&op) && has_weights => Some(Source::Layer),
            _ if RESTATING.contains(&op) => *inputs.first()?,
            _ => None,
        }
    }
}

/// Whether a stored tensor of this shape is learned, as the input at `index`. `other` is a binary op's other input.
fn is_learned(op: &str, index: usize, shape: &[i64], other: Option<Source>) -> bool {
    let long_axes = shape.iter().filter(|&&size| size > 1).count();
    match op {
        _ if shape.is_empty() => op == "Gemm" || op == "PRelu" && index == 1,
        _ if PRODUCTS.contains(&op) => true,
        "Add" => long_axes == 1 || long_axes == 0 && matches!(other, Some(Source::Layer)),
        "Mul" => long_axes == 1 && matches!(other, Some(Source::Scaling)),
        "Gather" => index == 0 && shape.len() == 2,
        "GroupedMatMul" | "RNN" | "GRU" | "LSTM" => matches!(index, 1..=3 | 7),
        "PRelu" | "CausalConvWithState" => matches!(index, 1 | 2),
        _ => op.ends_with("Normalization") && matches!(index, 1 | 2),
    }
}

fn look_up<'m>(names: &[String], sources: &Sources<'m>) -> Vec<Option<Source<'m>>> {
    names.iter().map(|name| sources.get(name.as_str()).copied()).collect()
}

fn record<'m>(names: &'m [String], found: Vec<Option<Source<'m>>>, sources: &mut Sources<'m>) {
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        match found.get(index).copied().flatten() {
            Some(source) => sources.insert(name, source),
            None => sources.remove(name.as_str()),
        };
    }
}
