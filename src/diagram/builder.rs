//! Writing a diagram as ordinary Rust.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use open_hypergraphs::lax::NodeId;
use serde_json::Value;

use super::{Diagram, Graph, Label, Origin, PortLabel, Wire};
use crate::error::{Error, Location, Result, ensure, error};
use crate::ops::Op;
use crate::types::{Allowance, DType, Type};

/// How many wires stand for the results of an op that could not even be read.
const UNKNOWN_RESULTS: usize = 64;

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
    /// Whether `finish` has been called.
    is_reported: bool,
    pub scopes: Vec<String>,
    /// Stands in for the caller's location while a functor or an importer adds boxes.
    origin: Option<Origin>,
    manner: Manner,
}

/// What a builder does with the ops that it is given.
enum Manner {
    Plain,
    /// Merges equal boxes, and so keeps those so far.
    Sharing(HashMap<Application, Vec<NodeId>>),
    /// Records ops that do not check too, for code whose structure is wanted before its operands' types are known.
    Sketching,
    /// Takes these ops, in turn, in place of the next of the same name.
    StandingIn(VecDeque<Op>),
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
        let state = State {
            graph: Graph::new(),
            mistake: None,
            is_reported: false,
            scopes: Vec::new(),
            origin: None,
            manner: Manner::Plain,
        };
        Builder { state: RefCell::new(state), dims: RefCell::default() }
    }

    /// A builder for boxes that explain others, whose conditions are recorded already.
    pub(crate) fn unconditional() -> Builder {
        let g = Builder::new();
        g.state.borrow_mut().graph.unconditional = true;
        g
    }

    /// A builder that records conditions only if this diagram does.
    pub(crate) fn for_image_of(diagram: &Diagram) -> Builder {
        if diagram.graph().unconditional { Builder::unconditional() } else { Builder::new() }
    }

    /// Makes an op that is applied twice to the same wires one box.
    pub(crate) fn sharing(self) -> Builder {
        self.state.borrow_mut().manner = Manner::Sharing(HashMap::new());
        self
    }

    /// A builder that refuses nothing. Only the wiring and the ops' names of its diagram mean anything.
    pub(crate) fn sketching() -> Builder {
        let g = Builder::unconditional();
        g.state.borrow_mut().manner = Manner::Sketching;
        g
    }

    /// A builder that puts each of these ops in the place of the next op of its name.
    pub(crate) fn standing_in(ops: &[Op]) -> Builder {
        let g = Builder::new();
        g.state.borrow_mut().manner = Manner::StandingIn(ops.iter().cloned().collect());
        g
    }

    /// Adds an input port. The type is a [`Type`] or its text, such as `"f32[batch, 64]"`.
    #[track_caller]
    pub fn input(&self, name: &str, ty: impl TryInto<Type, Error: Into<Error>>) -> Wire<'_> {
        let port = PortLabel::named(name);
        let added = ty.try_into().map_err(Into::into).and_then(|ty| self.state.borrow_mut().graph.add_input(port, ty));
        Wire::new(self, self.attempt(added))
    }

    /// An input port with no name.
    pub(crate) fn port(&self, ty: Type) -> Wire<'_> {
        self.input("", ty)
    }

    /// Any op but `call`, `if`, `scan` and `while`, by its name and attributes in graph files:
    /// `g.op("sum", json!({"axes": [0]}), &[x])`. After a mistake it gives wires that stand for nothing.
    #[track_caller]
    pub fn op<'g>(&'g self, name: &str, attributes: Value, operands: &[Wire<'g>]) -> Vec<Wire<'g>> {
        let Some(op) = self.attempt(Op::from_json(name, &attributes)) else {
            return vec![Wire::new(self, None); UNKNOWN_RESULTS];
        };
        let count = op.rule().result_count();
        self.push_many(op, operands, count)
    }

    /// Records a mistake of your own finding, such as a setting that a layer cannot take. The wire stands in for the
    /// result that could not be made.
    #[track_caller]
    pub fn fail(&self, mistake: Error) -> Wire<'_> {
        let location = self.origin_of("").location;
        let state = &mut *self.state.borrow_mut();
        if !matches!(state.manner, Manner::Sketching) {
            state.mistake.get_or_insert(mistake.at(location));
        }
        Wire::new(self, None)
    }

    /// The diagram with these output ports, or the first mistake. The builder is spent afterwards.
    #[track_caller]
    pub fn finish<'g>(&'g self, outputs: impl IntoIterator<Item = (impl AsRef<str>, Wire<'g>)>) -> Result<Diagram> {
        let location = Location::caller();
        let outputs: Vec<_> = outputs.into_iter().collect();
        let nodes = self.nodes(&outputs.iter().map(|(_, wire)| *wire).collect::<Vec<_>>());
        let state = &mut *self.state.borrow_mut();
        state.is_reported = true;
        if let Some(mistake) = state.mistake.replace(error!(Graph, "this builder has finished already")) {
            state.mistake = Some(mistake.clone());
            return Err(mistake);
        }
        let mut graph = std::mem::replace(&mut state.graph, Graph::new());
        for ((name, _), wire) in outputs.iter().zip(nodes.map_err(|cause| cause.at(location.clone()))?) {
            let port = PortLabel::named(name.as_ref());
            graph.suggest_name(wire, Some(&port.name).filter(|name| !name.is_empty()));
            graph.add_output(port, wire);
        }
        let distinct = distinct_names("inputs", graph.inputs()).and(distinct_names("outputs", graph.outputs()));
        distinct.map_err(|cause| cause.at(location))?;
        Ok(Diagram::new(graph))
    }

    /// The diagram so far with these outputs, which have no names, less the boxes that they do not depend on.
    pub(crate) fn finish_unnamed<'g>(&'g self, outputs: &[Wire<'g>]) -> Result<Diagram> {
        self.finish(outputs.iter().map(|&wire| ("", wire)))?.pruned()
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

    /// What [`set_origin`](Self::set_origin) was last given.
    pub(crate) fn origin(&self) -> Option<Origin> {
        self.state.borrow().origin.clone()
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

fn distinct_names<'a>(side: &str, ports: impl Iterator<Item = (&'a PortLabel, NodeId)>) -> Result<()> {
    let mut seen = HashSet::new();
    for (PortLabel { name, .. }, _) in ports {
        ensure!(name.is_empty() || seen.insert(name), Graph, "two {side} are named `{name}`");
    }
    Ok(())
}

impl State {
    fn add(&mut self, op: Op, operands: &[NodeId], origin: Origin) -> Result<Vec<NodeId>> {
        let graph = &mut self.graph;
        match &mut self.manner {
            Manner::Plain => graph.add(op, operands, origin, None),
            Manner::Sharing(shared) => match shared.entry((op, operands.iter().map(|wire| wire.0).collect())) {
                Entry::Occupied(known) => Ok(known.get().clone()),
                Entry::Vacant(fresh) => {
                    let results = graph.add(fresh.key().0.clone(), operands, origin, None)?;
                    Ok(fresh.insert(results).clone())
                }
            },
            Manner::Sketching => graph.add(op.clone(), operands, origin.clone(), None).or_else(|_| {
                let guess = operands.first().map_or_else(|| Type::new(DType::F32, ()), |&x| graph.ty(x).clone());
                let results = vec![guess; op.rule().result_count()];
                graph.add_typed(Label { op, origin, conditions: Vec::new(), meta: None }, operands, results)
            }),
            Manner::StandingIn(ops) => {
                let stand_in = ops.pop_front_if(|next| next.name() == op.name());
                graph.add(stand_in.unwrap_or(op), operands, origin, None)
            }
        }
    }
}

/// Code that goes on after a mistake may panic on what it is given, and would hide the cause.
impl Drop for State {
    fn drop(&mut self) {
        if let Some(mistake) = self.mistake.as_ref().filter(|_| std::thread::panicking() && !self.is_reported) {
            eprintln!("note: before this panic, the builder had met a mistake: {mistake}");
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
