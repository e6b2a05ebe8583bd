//! What a file says before it is imported, for Python's `InferenceSession`.

use serde_json::{Value, json};

use super::{Model, ops, ports, proto};

impl Model {
    /// `inputs` and `outputs`, each with its `name`, the number of its `dtype` and its `shape`.
    pub(crate) fn declared_ports(&self) -> Value {
        let open = ports::inputs(&self.graph, &|_| None);
        let inputs = self.graph.inputs.iter().filter(|port| open.iter().any(|(name, _)| *name == port.name));
        let outputs = self.graph.outputs.iter();
        json!({"inputs": Value::from_iter(inputs.map(declared)), "outputs": Value::from_iter(outputs.map(declared))})
    }

    /// If it does, a model that cannot be imported for any inputs may yet be for particular ones.
    pub(crate) fn knows_every_op(&self) -> bool {
        let bodies = self.file.functions.iter().flat_map(|function| &function.nodes);
        self.graph.nodes.iter().chain(bodies).all(|node| self.knows(node))
    }

    fn knows(&self, node: &proto::Node) -> bool {
        let is_defined = self.file.functions.iter().any(|own| own.name == node.op && own.domain == node.domain);
        let mut inner = node.subgraphs().flat_map(|graph| &graph.nodes);
        (is_defined || ops::find(node).is_some()) && inner.all(|inner| self.knows(inner))
    }
}

fn declared(port: &proto::Port) -> Value {
    let tensor = port.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
    let dims = tensor.and_then(|tensor| tensor.shape.as_ref()).map_or(&[][..], |shape| &shape.dims);
    let size = |dim: &proto::Dim| match (dim.size, dim.name.as_str()) {
        (Some(size @ 0..), _) => json!(size),
        (_, "") => Value::Null,
        (_, name) => json!(name),
    };
    let shape = Value::from_iter(dims.iter().map(size));
    json!({"name": port.name, "dtype": tensor.map_or(0, |tensor| tensor.dtype), "shape": shape})
}
