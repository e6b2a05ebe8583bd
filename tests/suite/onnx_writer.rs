//! Writes ONNX models for the tests, from a line of text for each node.

use std::path::Path;

use marline::onnx::Model;
use marline::{DType, Diagram, Ndarray, Result, Tensor, Type, Weights};
use prost::encoding::encode_varint;
use serde_json::Value;

use crate::scratch::Folder;

/// An encoded protobuf message. Each method appends the field of that number.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn int(mut self, field: u64, value: i64) -> Message {
        encode_varint(field << 3, &mut self.0);
        encode_varint(value as u64, &mut self.0);
        self
    }

    fn float(mut self, field: u64, value: f64) -> Message {
        encode_varint(field << 3 | 5, &mut self.0);
        self.0.extend((value as f32).to_le_bytes());
        self
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Message {
        encode_varint(field << 3 | 2, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    fn each<T: AsRef<[u8]>>(self, field: u64, values: impl IntoIterator<Item = T>) -> Message {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn message() -> Message {
    Message::default()
}

fn code(dtype: DType) -> i64 {
    let names = ["f32", "u8", "i8", "u16", "i16", "i32", "i64", "", "bool", "f16", "f64"];
    names.iter().position(|name| *name == dtype.name()).unwrap() as i64 + 1
}

/// A tensor from its type and its elements as flat JSON: `tensor("f32[2, 1]", "[1, 2]")`.
pub fn tensor(ty: &str, elements: &str) -> Tensor {
    let ty: Type = ty.parse().unwrap();
    let shape: Vec<usize> = ty.shape().iter().map(|size| size.constant().unwrap() as usize).collect();
    Tensor::from_json(elements, &Type::new(ty.dtype(), ["n"])).unwrap().reshaped(shape).unwrap()
}

/// A tensor's name and type, with no data.
pub fn tensor_header(name: &str, tensor: &Tensor) -> Message {
    let header = message().bytes(8, name).int(2, code(tensor.dtype()));
    tensor.shape().iter().fold(header, |header, &size| header.int(1, size as i64))
}

fn attribute(name: &str, text: &str, graphs: &[(String, Message)]) -> Message {
    let named = message().bytes(1, name);
    if let Some((_, graph)) = graphs.iter().find(|(own, _)| own == text) {
        return named.bytes(6, graph).int(20, 5);
    }
    if let Some(dtype) = ["u8", "f32"].into_iter().find(|dtype| text.starts_with(&format!("{dtype}["))) {
        let list = Tensor::from_json(&text[dtype.len()..], &format!("{dtype}[n]").parse().unwrap()).unwrap();
        return named.bytes(5, tensor_header("", &list).bytes(9, list.as_bytes())).int(20, 4);
    }
    match serde_json::from_str(text) {
        Ok(Value::Array(words)) if words.iter().any(Value::is_string) => {
            named.int(20, 8).each(9, words.iter().map(|word| word.as_str().unwrap()))
        }
        Ok(Value::Array(reals)) if reals.iter().any(Value::is_f64) => {
            reals.iter().fold(named.int(20, 6), |list, real| list.float(7, real.as_f64().unwrap()))
        }
        Ok(Value::Array(ints)) => ints.iter().fold(named.int(20, 7), |list, int| list.int(8, int.as_i64().unwrap())),
        Ok(Value::Number(int)) if int.is_i64() => named.int(3, int.as_i64().unwrap()).int(20, 2),
        Ok(real) => named.float(2, real.as_f64().unwrap()).int(20, 1),
        Err(_) if text.starts_with('@') => named.bytes(21, &text[1..]),
        Err(_) => named.bytes(4, text).int(20, 3),
    }
}

/// A graph, and the model that has it as its main one.
#[derive(Clone, Default)]
pub struct Graph {
    fields: Message,
    subgraphs: Vec<(String, Message)>,
    functions: Vec<Message>,
    has_f64_literals: bool,
}

impl Graph {
    /// A graph with these inputs: `"x: f32[n, 4]; mask: bool[n]"`.
    pub fn new(inputs: &str) -> Graph {
        let port = |port: &str| {
            let (name, ty) = port.trim().trim_end_matches(']').split_once(": ").unwrap();
            let (dtype, dims) = ty.split_once('[').unwrap();
            let dim = |dim: &str| dim.parse().map_or(message().bytes(2, dim), |size| message().int(1, size));
            let shape = message().each(1, dims.split(", ").filter(|dim| !dim.is_empty()).map(dim));
            let ty = message().int(1, code(dtype.parse().unwrap())).bytes(2, shape);
            message().bytes(1, name).bytes(2, message().bytes(1, ty))
        };
        Graph { fields: message().each(11, inputs.split_terminator(';').map(port)), ..Graph::default() }
    }

    /// Adds an `f32` input whose shape is not stated.
    pub fn unranked(self, name: &str) -> Graph {
        let port = message().bytes(1, name).bytes(2, message().bytes(1, message().int(1, code(DType::F32))));
        Graph { fields: self.fields.bytes(11, port), ..self }
    }

    /// Makes the float literals of later nodes `f64`.
    pub fn in_f64(self) -> Graph {
        Graph { has_f64_literals: true, ..self }
    }

    pub fn initializer(self, tensor: Message) -> Graph {
        Graph { fields: self.fields.bytes(5, tensor), ..self }
    }

    pub fn with(self, name: &str, tensor: Tensor) -> Graph {
        self.initializer(tensor_header(name, &tensor).bytes(9, tensor.as_bytes()))
    }

    /// Lets an attribute name this graph.
    pub fn subgraph(mut self, name: &str, graph: Graph) -> Graph {
        self.subgraphs.push((name.to_owned(), graph.fields));
        self
    }

    /// Defines `local.NAME`, from `x` to `y`.
    pub fn function(mut self, name: &str, nodes: &str) -> Graph {
        let header = message().bytes(1, name).bytes(10, "local").bytes(4, "x").bytes(5, "y");
        self.functions.push(header.each(7, self.encode(nodes)));
        self
    }

    /// Adds nodes such as `y z = Split x [1,2] axis=1`, with `;` between them. An operand may be `_` for none, or a
    /// literal: `2` and `[1,2]` are `i64`, `2.0` and `[0.5]` are `f32`.
    pub fn nodes(self, nodes: &str) -> Graph {
        Graph { fields: self.fields.clone().each(1, self.encode(nodes)), ..self }
    }

    fn encode(&self, lines: &str) -> Vec<Message> {
        let mut nodes = Vec::new();
        let float = if self.has_f64_literals { "f64" } else { "f32" };
        for line in lines.split(';') {
            let (outputs, rest) = line.split_once(" = ").unwrap();
            let mut words = rest.split_whitespace();
            let op = words.next().unwrap();
            let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
            let mut node = message().each(2, outputs.split_whitespace()).bytes(4, op).bytes(7, domain);
            for word in words {
                node = match word.split_once('=') {
                    Some((name, value)) => node.bytes(5, attribute(name, value, &self.subgraphs)),
                    None => node.bytes(1, if word == "_" { "" } else { word }),
                };
                let ty = format!(
                    "{}[{}]",
                    if word.contains('.') { float } else { "i64" },
                    if word.contains('[') { "n" } else { "" }
                );
                if let Ok(literal) = Tensor::from_json(word, &ty.parse().unwrap()) {
                    let data = tensor_header("", &literal).bytes(9, literal.as_bytes());
                    let value = message().bytes(1, "value").int(20, 4).bytes(5, data);
                    nodes.push(message().bytes(2, word).bytes(4, "Constant").bytes(5, value));
                }
            }
            nodes.push(node);
        }
        nodes
    }

    pub fn outputs(self, names: &str) -> Graph {
        Graph { fields: self.fields.each(12, names.split(' ').map(|name| message().bytes(1, name))), ..self }
    }

    pub fn file(&self, opset: i64) -> Message {
        message().int(1, 10).bytes(7, &self.fields).bytes(8, message().int(2, opset)).each(25, &self.functions)
    }

    /// The model, opened. `tests/fuzz/run` names a folder in `MARLINE_FUZZ_SEEDS` to get a copy.
    pub fn model(&self, opset: i64) -> Model {
        let file = self.file(opset);
        if let Some(seeds) = std::env::var_os("MARLINE_FUZZ_SEEDS") {
            std::fs::write(Path::new(&seeds).join(format!("{:x}.onnx", fastrand::u64(..))), &file).unwrap();
        }
        Model::open(Folder::new().with("model.onnx", file)).unwrap()
    }
}

/// Runs an imported model, after a trip through a graph file.
pub fn run((diagram, weights): &(Diagram, Weights), inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Diagram::from_json(&diagram.to_json()?)?.prepare(Ndarray::new(), weights)?.run(inputs)
}

#[track_caller]
pub fn assert_close(got: &Tensor, wanted: &Tensor, context: &str) {
    let near = |(a, b): (f64, f64)| a == b || (a - b).abs() <= 1e-5 * b.abs().max(1.0) || a.is_nan() && b.is_nan();
    let mut pairs = got.scalars().zip(wanted.scalars()).map(|(a, b)| (a.to_f64(), b.to_f64()));
    assert!(got.ty() == wanted.ty() && pairs.all(near), "{context}: got {got:?}, not {wanted:?}");
}
