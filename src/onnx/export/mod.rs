//! Writing a diagram as an ONNX model.
//!
//! A graph is lowered to primitives, but for the layers that ONNX has too. Primitives that ONNX lacks, or defines less
//! strictly, are then restated in others, and each box that is left becomes a node or two.

mod control;
mod file;
mod layers;
mod primitives;
mod restate;
mod sizes;
#[cfg(test)]
mod tests;
mod windows;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use self::file::{File, Id};
use self::sizes::Size;
use super::proto;
use crate::diagram::{Diagram, Operation, Port, scoped_name};
use crate::error::{Result, bail, ensure};
use crate::interpreter::check_weights;
use crate::ops::Op;
use crate::types::{Allowance, DType, Dim};
use crate::weights::Weights;

/// Writes a diagram and its weights as an ONNX model of opset 20, whose inputs have the diagram's symbols as their
/// named sizes. Weights too large for one such file go beside it, under its name with `.data` after that.
///
/// An op that cannot be written is an error that names it. The diagram's [conditions](Diagram::conditions) are not kept.
///
/// ```no_run
/// let (diagram, weights) = marline::Diagram::load_with_weights("model.json")?;
/// marline::onnx::export(&diagram, &weights, "model.onnx")?;
/// # Ok::<(), marline::Error>(())
/// ```
pub fn export(diagram: &Diagram, weights: &Weights, path: impl AsRef<Path>) -> Result<()> {
    let weights = &diagram.with_defaults(weights);
    let symbolic_params = check_weights(diagram, weights)?;
    let (inputs, outputs) = (named(diagram.inputs(), "input"), named(diagram.outputs(), "output"));
    if let Some(port) = inputs.iter().find(|port| port.ty().dtype() == DType::C64) {
        bail!(Unsupported, "the input {port} cannot be written as ONNX, whose ops take no complex numbers");
    }
    let file = File::new(weights, inputs.iter().chain(&outputs).map(Port::name));
    let given: Vec<Id> = inputs.iter().map(|port| file.known_as(port.name())).collect();
    let writer = Writer::new(&file, String::new());
    for (param, shape) in &symbolic_params {
        let axes = param.ty().shape().iter().zip(shape);
        let stored = axes.filter_map(|(dim, &size)| Some((dim.as_symbol()?, Size::Value(file.integer(size as i64)))));
        writer.symbols.borrow_mut().extend(stored);
    }
    let results = Allowance::default().pay_for(|| writer.diagram(diagram, &given))?;
    for (port, result) in outputs.iter().zip(results) {
        match inputs.iter().position(|input| input.name() == port.name()) {
            Some(input) => ensure!(
                given[input] == result,
                Unsupported,
                "ONNX cannot have an input and an output both named `{}`",
                port.name()
            ),
            None => writer.push("Identity", &[result], Vec::new(), &[file.known_as(port.name())]),
        }
    }
    let ports = |ports: &[Port]| ports.iter().map(|port| file::shaped_port(port.name(), port.ty())).collect();
    let graph = writer.finish(ports(&inputs), ports(&outputs));
    file.save(graph, path.as_ref())
}

/// ONNX has no ports without names.
fn named(ports: Vec<Port>, side: &str) -> Vec<Port> {
    let name = |(index, port): (usize, Port)| match port.name() {
        "" => Port::new(&format!("{side}.{index}"), port.ty()),
        _ => port,
    };
    ports.into_iter().enumerate().map(name).collect()
}

/// Writes the main graph, a branch or the body of a loop.
struct Writer<'a> {
    file: &'a File<'a>,
    /// What goes before the names of params.
    scope: String,
    nodes: RefCell<Vec<proto::Node>>,
    symbols: RefCell<HashMap<&'static str, Size>>,
    /// The dims that have been computed.
    dims: RefCell<HashMap<Dim, Id>>,
    /// What each result of a `broadcast` was before.
    unstretched: RefCell<HashMap<Id, (Id, Vec<Dim>)>>,
}

impl<'a> Writer<'a> {
    fn new(file: &'a File<'a>, scope: String) -> Self {
        Writer {
            file,
            scope,
            nodes: RefCell::default(),
            symbols: RefCell::default(),
            dims: RefCell::default(),
            unstretched: RefCell::default(),
        }
    }

    /// Adds the nodes of a diagram, and gives its outputs.
    fn diagram(&self, diagram: &Diagram, inputs: &[Id]) -> Result<Vec<Id>> {
        let lowered = diagram.lower(&layers::is_layer)?;
        for operation in lowered.boxes() {
            if operation.result_types().iter().any(|ty| ty.dtype() == DType::C64) {
                let refusal =
                    crate::error::error!(Unsupported, "cannot be written as ONNX, whose ops take no complex numbers");
                return Err(operation.label.origin.blame(refusal));
            }
        }
        let restated = lowered.map(&restate::Restate)?.lower(&layers::is_layer)?;
        let graph = restated.graph();
        self.note_sizes(inputs, &graph.types(graph.sources()));
        let images = graph.walk(inputs.iter().copied(), |operation, operands| {
            let results = self.operation(operation, &operands).map_err(|cause| operation.label.origin.blame(cause))?;
            if !operation.label.op.binds().is_empty() {
                self.note_sizes(&results, &operation.result_types());
            }
            Ok(results)
        })?;
        Ok(images.of(graph.targets()))
    }

    fn operation(&self, operation: Operation, operands: &[Id]) -> Result<Vec<Id>> {
        let (given, wanted) = (operation.operand_types(), operation.result_types());
        Ok(vec![match &operation.label.op {
            Op::Param(param) => {
                let (stored, dtype) = self.file.param(&scoped_name(&self.scope, &param.name))?;
                self.cast(stored, dtype, param.ty.dtype())
            }
            Op::Lowered(lowered) => self.primitive(lowered, operands, &given)?,
            Op::Bind(_) => self.bind(operands[0], wanted[0].shape()[0]),
            Op::If(branch) => return self.branch(branch, operands, &wanted),
            Op::Scan(scan) => return self.scan(scan, operands, &given, &wanted),
            Op::While(repeat) => return self.repeat(repeat, operands, &given),
            op => self.layer(op, operands, &given, &wanted[0])?,
        }])
    }

    fn push(&self, op: &str, inputs: &[Id], attributes: Vec<proto::Attribute>, outputs: &[Id]) {
        let [inputs, outputs] = [inputs, outputs].map(|ids| ids.iter().map(|&id| self.file.name(id)).collect());
        self.nodes.borrow_mut().push(proto::Node {
            op: op.to_owned(),
            inputs,
            outputs,
            attributes,
            ..Default::default()
        });
    }

    fn several(&self, op: &str, inputs: &[Id], attributes: Vec<proto::Attribute>, count: usize) -> Vec<Id> {
        let outputs: Vec<Id> = (0..count).map(|_| self.file.fresh(op)).collect();
        self.push(op, inputs, attributes, &outputs);
        outputs
    }

    fn with(&self, op: &str, inputs: &[Id], attributes: impl Into<Vec<proto::Attribute>>) -> Id {
        self.several(op, inputs, attributes.into(), 1)[0]
    }

    fn node(&self, op: &str, inputs: &[Id]) -> Id {
        self.with(op, inputs, [])
    }

    fn cast(&self, x: Id, from: DType, to: DType) -> Id {
        if from == to { x } else { self.with("Cast", &[x], [file::int("to", super::tensors::code(to))]) }
    }

    /// The graph of the nodes that the outputs need.
    fn finish(self, inputs: Vec<proto::Port>, outputs: Vec<proto::Port>) -> proto::Graph {
        let mut needed: HashSet<String> = outputs.iter().map(|port| port.name.clone()).collect();
        let mut nodes = Vec::new();
        for node in self.nodes.into_inner().into_iter().rev() {
            if node.outputs.iter().any(|name| needed.contains(name)) {
                needed.extend(node.inputs.iter().cloned());
                needed.extend(node.subgraphs().flat_map(proto::Graph::free_names).map(str::to_owned));
                nodes.push(node);
            }
        }
        nodes.reverse();
        proto::Graph { name: self.file.name(self.file.fresh("graph")), nodes, inputs, outputs, ..Default::default() }
    }
}
