//! Writing a diagram as ordinary Rust.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt;

use open_hypergraphs::lax::NodeId;
use serde_json::Value;

use super::{Diagram, Graph, Origin, PortLabel, Wire};
use crate::error::{Error, Location, Result, bail, ensure, error};
use crate::ops::{Fields, Op};
use crate::types::{Allowance, Type};

/// Collects boxes as methods are called on its [`Wire`]s, checking each one.
///
/// No method returns an error. After the first mistake the rest do nothing, and [`finish`](Self::finish) gives that
/// mistake with the file and line that made it.
///
/// ```
/// use marline::Builder;
/// let g = Builder::new();
/// let x = g.input("x", "f32[batch, 64]");
/// let logits = x.matmul(g.scope("head").param("weight", (64, 10))).relu();
/// let diagram = g.finish([("logits", logits)])?;
/// assert_eq!(diagram.outputs()[0].ty().to_string(), "f32[batch, 10]");
/// # Ok::<(), marline::Error>(())
/// ```
pub struct Builder {
    pub(super) state: RefCell<State>,
    dims: RefCell<Allowance>,
}

pub(super) struct State {
    pub graph: Graph,
    pub mistake: Option<Error>,
    pub scopes: Vec<String>,
    /// Stands in for the caller's location while a functor or an importer adds boxes.
    origin: Option<Origin>,
    /// The boxes so far, when equal ones are to be merged.
    shared: Option<HashMap<Application, Vec<NodeId>>>,
}

/// An op and its operands' numbers.
type Application = (Op, Vec<usize>);

impl Default for Builder {
    fn default() -> Builder {
        Builder::new()
    }
}

impl Builder {
    /// An empty diagram.
    pub fn new() -> Builder {
        let state = State { graph: Graph::new(), mistake: None, scopes: Vec::new(), origin: None, shared: None };
        Builder { state: RefCell::new(state), dims: RefCell::default() }
    }

    /// A builder for boxes that explain others, whose conditions are recorded already.
    pub(crate) fn unconditional() -> Builder {
        let g = Builder::new();
        g.state.borrow_mut().graph.unconditional = true;
        g
    }

    /// Makes an op that is applied twice to the same wires one box.
    pub(crate) fn sharing(self) -> Builder {
        self.state.borrow_mut().shared = Some(HashMap::new());
        self
    }

    /// Adds an input port. The type is a [`Type`] or its text, such as `"f32[batch, 64]"`.
    #[track_caller]
    pub fn input(&self, name: &str, ty: impl TryInto<Type, Error: Into<Error>>) -> Wire<'_> {
        let port = PortLabel { name: name.into(), meta: None };
        let added = ty.try_into().map_err(Into::into).and_then(|ty| self.state.borrow_mut().graph.add_input(port, ty));
        Wire::new(self, self.attempt(added))
    }

    /// An input port with no name.
    pub(crate) fn port(&self, ty: Type) -> Wire<'_> {
        self.input("", ty)
    }

    /// Any op but `call`, `if` and `scan`, by its name and attributes in graph files:
    /// `g.op("sum", json!({"axes": [0]}), &[x])`. Gives no wires after a mistake.
    #[track_caller]
    pub fn op<'g>(&'g self, name: &str, attributes: Value, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let definitions = &|_: &str| bail!(Graph, "use the methods of `Scope` to run a definition");
        let op = match &attributes {
            Value::Object(values) => Op::read(name, &Fields { values, definitions }),
            _ => Err(error!(Attribute, "the attributes of `{name}` must be a JSON object")),
        };
        let Some(op) = self.attempt(op) else { return Vec::new() };
        self.push_all(op, operands)
    }

    /// Records a mistake of your own finding, such as a setting that a layer cannot take. The wire stands in for the
    /// result that could not be made.
    #[track_caller]
    pub fn fail(&self, mistake: Error) -> Wire<'_> {
        let location = self.origin_of("").location;
        self.state.borrow_mut().mistake.get_or_insert(mistake.at(location));
        Wire::new(self, None)
    }

    /// The diagram with these output ports, or the first mistake. The builder is spent afterwards.
    #[track_caller]
    pub fn finish<'g>(&'g self, outputs: impl IntoIterator<Item = (impl AsRef<str>, Wire<'g>)>) -> Result<Diagram> {
        let location = Location::caller();
        let outputs: Vec<_> = outputs.into_iter().collect();
        let nodes = self.nodes(&outputs.iter().map(|(_, wire)| *wire).collect::<Vec<_>>());
        let state = &mut *self.state.borrow_mut();
        if let Some(mistake) = state.mistake.replace(error!(Graph, "this builder has finished already")) {
            state.mistake = Some(mistake.clone());
            return Err(mistake);
        }
        let mut graph = std::mem::replace(&mut state.graph, Graph::new());
        for ((name, _), wire) in outputs.iter().zip(nodes.map_err(|cause| cause.at(location.clone()))?) {
            if !name.as_ref().is_empty() {
                graph.names[wire.0].get_or_insert_with(|| name.as_ref().into());
            }
            graph.add_output(PortLabel { name: name.as_ref().into(), meta: None }, wire);
        }
        for (side, ports) in [("inputs", &graph.inputs), ("outputs", &graph.outputs)] {
            let mut seen = HashSet::new();
            if let Some(twice) = ports.iter().find(|port| !port.name.is_empty() && !seen.insert(&port.name)) {
                return Err(error!(Graph, "two {side} are named `{}`", twice.name).at(location));
            }
        }
        Ok(Diagram::new(graph))
    }

    /// The value, or nothing once the error is recorded.
    #[track_caller]
    pub(crate) fn attempt<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(mistake) => {
                self.fail(mistake);
                None
            }
        }
    }

    /// The first mistake so far.
    pub(crate) fn status(&self) -> Result<()> {
        self.state.borrow().mistake.clone().map_or(Ok(()), Err)
    }

    /// The first mistake so far, which is then forgotten, so that an importer can go on to find others.
    #[cfg(feature = "onnx")]
    pub(crate) fn recover(&self) -> Result<()> {
        self.state.borrow_mut().mistake.take().map_or(Ok(()), Err)
    }

    /// Gives the boxes added from now on this origin, or with `None` their callers'; returns the one before.
    pub(crate) fn set_origin(&self, origin: Option<Origin>) -> Option<Origin> {
        std::mem::replace(&mut self.state.borrow_mut().origin, origin)
    }

    #[track_caller]
    fn origin_of(&self, op: &'static str) -> Origin {
        let location = Location::caller();
        self.state.borrow().origin.clone().unwrap_or(Origin { op, location })
    }

    /// Adds a box with one result.
    #[track_caller]
    pub(crate) fn push<'g>(&'g self, op: impl Into<Op>, operands: &[Wire<'g>]) -> Wire<'g> {
        self.push_n::<1>(op, operands)[0]
    }

    #[track_caller]
    pub(crate) fn push_n<'g, const N: usize>(&'g self, op: impl Into<Op>, operands: &[Wire<'g>]) -> [Wire<'g>; N] {
        let wires = self.push_many(op, operands, N);
        std::array::from_fn(|index| wires[index])
    }

    /// Adds a box, and gives `count` wires even after a mistake.
    #[track_caller]
    pub(crate) fn push_many<'g>(&'g self, op: impl Into<Op>, operands: &[Wire<'g>], count: usize) -> Vec<Wire<'g>> {
        let op = op.into();
        let name = op.name();
        let wires = self.push_all(op, operands);
        if wires.len() == count {
            return wires;
        }
        vec![self.fail(error!(Arity, "has {} results, not {count}", wires.len()).in_op(name)); count]
    }

    /// Adds a box and gives its results; none after a mistake.
    #[track_caller]
    pub(crate) fn push_all<'g>(&'g self, op: Op, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let origin = self.origin_of(op.name());
        let add = || self.nodes(operands).and_then(|operands| self.state.borrow_mut().add(op, &operands, origin));
        let added = self.dims.borrow_mut().pay_for(add);
        self.attempt(added).unwrap_or_default().into_iter().map(|node| Wire::new(self, Some(node))).collect()
    }

    fn nodes(&self, wires: &[Wire]) -> Result<Vec<NodeId>> {
        self.status()?;
        let node = |wire: &Wire| {
            ensure!(
                std::ptr::eq(wire.builder(), self),
                Graph,
                "a wire of another builder is used here; pass it as an input"
            );
            wire.node().ok_or_else(|| error!(Graph, "a wire that failed is used here"))
        };
        wires.iter().map(node).collect()
    }

    /// Reads or changes the diagram so far.
    pub(crate) fn with_graph<T>(&self, visit: impl FnOnce(&mut Graph) -> T) -> T {
        visit(&mut self.state.borrow_mut().graph)
    }
}

impl State {
    fn add(&mut self, op: Op, operands: &[NodeId], origin: Origin) -> Result<Vec<NodeId>> {
        let Some(shared) = &mut self.shared else { return self.graph.add(op, operands, origin, None) };
        match shared.entry((op, operands.iter().map(|wire| wire.0).collect())) {
            std::collections::hash_map::Entry::Occupied(known) => Ok(known.get().clone()),
            std::collections::hash_map::Entry::Vacant(fresh) => {
                let results = self.graph.add(fresh.key().0.clone(), operands, origin, None)?;
                Ok(fresh.insert(results).clone())
            }
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.borrow();
        let boxes = state.graph.boxes().len();
        f.debug_struct("Builder").field("boxes", &boxes).field("mistake", &state.mistake).finish_non_exhaustive()
    }
}
