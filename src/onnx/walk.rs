//! One attempt at an import: each node in turn, going on past those that fail.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use super::blockers::Blockers;
use super::facts::Fact;
use super::functions::Functions;
use super::node::Node;
use super::params::Params;
use super::sheet::Sheet;
use super::{Model, learned, ops, ports, proto, tensors};
use crate::diagram::{Builder, Diagram, Origin, Wire};
use crate::error::{Error, Location, Result, bail, ensure, error};
use crate::ops::source::Param;
use crate::tensor::Tensor;
use crate::transform::Rewrite;
use crate::weights::{Stored, Weights};

/// Before these, broadcasting had other rules; after them, an op may mean something else.
const OPSETS: RangeInclusive<i64> = 7..=29;

const SEED: &str = "random_seed";

pub(super) struct Import<'m> {
    model: &'m Model,
    /// The inputs that it is imported for.
    given: &'m [(&'m str, Tensor)],
    file_name: Arc<str>,
    functions: Functions<'m>,
    pub params: Params,
    learned: HashSet<*const proto::Tensor>,
    blockers: RefCell<Blockers>,
    /// The inputs whose values would have let a node through.
    pub wanted: RefCell<HashSet<String>>,
    /// Whether a size that is divided is taken not to be negative, as a condition.
    pub trusts_dividends: bool,
    /// Whether that would have made a difference.
    pub doubted_dividend: Cell<bool>,
    /// How many loops are around the node at hand.
    pub loop_depth: Cell<usize>,
    numbers: Cell<u64>,
    surveyed: RefCell<HashSet<*const proto::Function>>,
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Slot<'g> {
    Wire(Wire<'g>),
    /// One of the sheet's sequences.
    Sequence(usize),
    /// An optional input that is left out.
    Absent,
    /// It comes from something that has been reported.
    Blocked,
}

pub(super) type Names<'a, 'g> = HashMap<&'a str, Slot<'g>>;

/// What the main graph, or one call of a function, gives its nodes.
pub(super) struct Frame<'a> {
    pub import: &'a Import<'a>,
    pub opset: i64,
    /// The attributes of the call.
    arguments: HashMap<&'a str, &'a proto::Attribute>,
}

fn opset(opsets: &[proto::Opset], default: i64) -> Result<i64> {
    let version = proto::standard_version(opsets).unwrap_or(default);
    let first = OPSETS.start();
    let last = OPSETS.end();
    ensure!(OPSETS.contains(&version), Unsupported, "uses opset {version}; marline reads {first} to {last}");
    Ok(version)
}

impl<'m> Import<'m> {
    pub fn new(model: &'m Model, given: &'m [(&'m str, Tensor)], trusts_dividends: bool) -> Result<Self> {
        let functions = Functions::of(&model.file);
        functions.check_extent(&model.graph.nodes).map_err(|cause| cause.in_file(&model.path))?;
        Ok(Import {
            model,
            given,
            file_name: model.path.display().to_string().into(),
            learned: learned::initializers(&model.graph, &functions),
            functions,
            params: Params::default(),
            blockers: RefCell::default(),
            wanted: RefCell::default(),
            trusts_dividends,
            doubted_dividend: Cell::new(false),
            loop_depth: Cell::new(0),
            numbers: Cell::new(0),
            surveyed: RefCell::default(),
        })
    }

    /// The given inputs have their tensors' shapes, and the `fixed` ones among them their values.
    pub fn main(&self, fixed: &HashSet<&str>) -> Result<(Diagram, Weights)> {
        let (g, graph) = (Builder::new().sharing(), &self.model.graph);
        let (sheet, mut names) = (Sheet::new(&g, &self.params), Names::new());
        let version = opset(&self.model.file.opsets, *OPSETS.end());
        let opset = version.map_err(|cause| error!(Unsupported, "{} {}", self.file_name, cause.headline()))?;
        for (name, declared) in self.model.ports(&|_| None) {
            let input = |ty| sheet.input(name, ty, Fact::Needs(Rc::new([name.into()])));
            let wire = match self.given.iter().find(|(own, _)| *own == name) {
                Some((_, tensor)) if fixed.contains(name) => Ok(g.constant(tensor.clone())),
                Some((_, tensor)) => Ok(input(tensor.ty())),
                None => declared.map(input),
            };
            names.insert(name, self.slot(&g, "input", name, wire));
        }
        for (name, value) in self.model.values.iter().collect::<BTreeMap<_, _>>() {
            names.insert(name, Slot::Wire(g.constant(value.clone())));
        }
        let frame = Frame { import: self, opset, arguments: HashMap::new() };
        let Some(outputs) = frame.graph(&sheet, graph, names) else {
            return Err(self.refusal());
        };
        let diagram = sheet.finish(graph.outputs.iter().map(|port| port.name.as_str()).zip(outputs))?;
        let diagram = diagram.rewrite(&[Rewrite::standard(), &Rewrite::integer_products()].concat())?;
        let weights = self.params.weights_of(&diagram)?;
        Ok((diagram, weights))
    }

    fn refusal(&self) -> Error {
        let report = self.blockers.borrow().report(&self.file_name);
        let mut inputs = self.model.ports(&|_| None);
        inputs
            .retain(|(name, ty)| self.wanted.borrow().contains(*name) && ty.as_ref().is_ok_and(ports::is_one_integer));
        match inputs.first() {
            Some((name, _)) => report.note(format!("a fixed value for `{name}` may help: `import --dim {name}=N`")),
            None => report,
        }
    }

    pub fn is_given(&self, input: &str) -> bool {
        self.given.iter().any(|(name, _)| *name == input)
    }

    /// A number that no earlier call has given.
    pub fn next_number(&self) -> u64 {
        self.numbers.replace(self.numbers.get() + 1)
    }

    /// The param that all random ops take their keys from.
    pub fn seed<'g>(&self, g: &'g Builder) -> Wire<'g> {
        let seed = Tensor::scalar(self.model.seed);
        let name = self.params.store(SEED, SEED.to_owned(), Stored::Ready(seed.clone()));
        g.push(Param { name, ty: seed.ty(), default: Some(seed), initial: None }, &[])
    }

    pub fn open(&self, tensor: &proto::Tensor) -> Result<Stored> {
        tensors::open(tensor, &self.model.path)
    }

    /// A literal or a param for a tensor of the file.
    pub fn tensor<'g>(&self, g: &'g Builder, name: &str, tensor: &proto::Tensor) -> Result<Wire<'g>> {
        let stored = self.open(tensor)?;
        let identity = format!("{tensor:p}");
        match self.learned.contains(&std::ptr::from_ref(tensor)) {
            true => self.params.learned(g, name, identity, stored),
            false => self.params.wire(g, name, identity, stored),
        }
    }

    /// Reports the builder's mistake, or else the outcome's, and lets the builder go on.
    fn settle<T>(&self, g: &Builder, what: &str, name: &str, outcome: Result<T>) -> Option<T> {
        g.recover().and(outcome).inspect_err(|cause| self.block(what, name, cause)).ok()
    }

    fn slot<'g>(&self, g: &Builder, what: &str, name: &str, wire: Result<Wire<'g>>) -> Slot<'g> {
        self.settle(g, what, name, wire).map_or(Slot::Blocked, Slot::Wire)
    }

    fn block(&self, what: &str, name: &str, cause: &Error) {
        self.blockers.borrow_mut().add(what, name, cause);
    }

    /// Reports the unknown ops in a node that cannot be built.
    fn survey(&self, node: &proto::Node) {
        match self.functions.called_by(node) {
            Some(function) if self.surveyed.borrow_mut().insert(function) => {
                function.nodes.iter().for_each(|inner| self.survey(inner));
            }
            None if ops::find(node).is_none() => {
                self.block(&node.full_op(), node.label(), &ops::refusal(node));
            }
            _ => {}
        }
        node.subgraphs().flat_map(|graph| &graph.nodes).for_each(|inner| self.survey(inner));
    }
}

impl<'a> Frame<'a> {
    /// Adds a graph's nodes, given its inputs and what it reads from outside. `None` if an output is blocked.
    pub fn graph<'g>(
        &self,
        sheet: &Sheet<'g>,
        graph: &'a proto::Graph,
        mut names: Names<'a, 'g>,
    ) -> Option<Vec<Wire<'g>>> {
        let (import, g) = (self.import, sheet.g);
        for tensor in &graph.initializers {
            let name = tensor.name.as_str();
            names.insert(name, import.slot(g, "initializer", name, import.tensor(g, name, tensor)));
        }
        for tensor in graph.sparse_initializers.iter().flat_map(|sparse| &sparse.values) {
            let refusal = Err(error!(Unsupported, "is sparse, and marline's tensors are dense"));
            names.insert(&tensor.name, import.slot(g, "initializer", &tensor.name, refusal));
        }
        self.nodes(sheet, &graph.nodes, &mut names);
        let output = |port: &proto::Port| match names.get(port.name.as_str()) {
            Some(Slot::Wire(wire)) => Some(*wire),
            Some(Slot::Blocked) => None,
            Some(Slot::Sequence(_)) => {
                import.settle(g, "output", &port.name, Err(error!(Unsupported, "is a sequence, and ports are tensors")))
            }
            _ => import.settle(g, "output", &port.name, Err(error!(Graph, "is the result of no node"))),
        };
        graph.outputs.iter().map(output).collect::<Vec<_>>().into_iter().collect()
    }

    fn nodes<'g>(&self, sheet: &Sheet<'g>, nodes: &'a [proto::Node], names: &mut Names<'a, 'g>) {
        for node in nodes {
            let results = self.node(sheet, node, names);
            let results = self.import.settle(sheet.g, &node.op, node.label(), results).unwrap_or_default();
            for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let slot = results.get(index).copied().unwrap_or(Slot::Blocked);
                if let Slot::Wire(wire) = slot {
                    wire.named(name);
                }
                names.insert(name, slot);
            }
        }
    }

    /// The node's results; none if it is blocked by something already reported.
    fn node<'g>(&self, sheet: &Sheet<'g>, node: &'a proto::Node, names: &Names<'a, 'g>) -> Result<Vec<Slot<'g>>> {
        let slot = |name: &String| match names.get(name.as_str()) {
            None if name.is_empty() => Ok(Slot::Absent),
            None => bail!(Graph, "reads `{name}`, which no earlier node gives"),
            Some(slot) => Ok(*slot),
        };
        let inputs: Vec<Slot> = node.inputs.iter().map(slot).collect::<Result<_>>()?;
        if let Some(function) = self.import.functions.called_by(node) {
            return self.call(sheet, node, function, inputs);
        }
        if let ("Identity", [Slot::Sequence(_)]) = (node.full_op().as_str(), &inputs[..]) {
            return Ok(inputs);
        }
        let is_blocked = inputs.iter().any(|input| matches!(input, Slot::Blocked));
        let Some((op, rule)) = ops::find(node).filter(|_| !is_blocked) else {
            self.import.survey(node);
            return Ok(Vec::new());
        };
        let location = Location::in_file(self.import.file_name.clone(), format!("{op} `{}`", node.label()));
        let outer = sheet.g.set_origin(Some(Origin { op, location }));
        let site = Node::new(self, sheet, names, node, inputs);
        let results = rule.apply(&site);
        sheet.g.set_origin(outer);
        results.and_then(|results| site.check_all_understood(results.len()).map(|()| results))
    }

    fn call<'g>(
        &self,
        sheet: &Sheet<'g>,
        node: &'a proto::Node,
        function: &'a proto::Function,
        inputs: Vec<Slot<'g>>,
    ) -> Result<Vec<Slot<'g>>> {
        let fits = inputs.len() <= function.inputs.len() && node.outputs.len() <= function.outputs.len();
        ensure!(fits, Arity, "has more inputs or outputs than its function");
        let defaults = function.defaults.iter().map(|attribute| (attribute.name.as_str(), attribute));
        let arguments = defaults.chain(self.attributes(node)).collect();
        let frame = Frame { import: self.import, opset: opset(&function.opsets, self.opset)?, arguments };
        let inputs = inputs.into_iter().chain(std::iter::repeat(Slot::Absent));
        let mut names: Names = function.inputs.iter().map(String::as_str).zip(inputs).collect();
        frame.nodes(sheet, &function.nodes, &mut names);
        let output =
            |name: &String| names.get(name.as_str()).copied().ok_or_else(|| error!(Graph, "never gives `{name}`"));
        function.outputs.iter().map(output).collect()
    }

    /// A node's attributes, those that refer to the call's resolved.
    pub fn attributes(&self, node: &'a proto::Node) -> impl Iterator<Item = (&'a str, &'a proto::Attribute)> {
        node.attributes.iter().filter_map(|attribute| {
            let value = match attribute.reference.as_str() {
                "" => attribute,
                // A graph passed along would read names of another scope, and escape the limits on nesting.
                reference => self.arguments.get(reference).filter(|value| value.graph.is_none())?,
            };
            Some((attribute.name.as_str(), value))
        })
    }
}
