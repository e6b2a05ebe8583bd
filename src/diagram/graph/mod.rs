//! The open hypergraph under a diagram, and the one way to add a box to it: through the checker.

mod glue;
mod symbols;
mod walk;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use open_hypergraphs::lax::{Hyperedge, NodeId, OpenHypergraph};
use serde_json::Value;

pub(crate) use self::walk::{Images, live_wires};
use super::check::Check;
use super::{Definition, Operation};
use crate::error::{Error, Location, Result, bail, ensure, listed};
use crate::limits;
use crate::ops::Op;
use crate::types::{Condition, Fresh, Type};

/// The op that a user wrote, and where. Boxes that explain it inherit this, so errors speak of the user's op.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub op: &'static str,
    pub location: Location,
}

impl Origin {
    pub fn blame(&self, cause: Error) -> Error {
        cause.in_op(self.op).at(self.location.clone())
    }
}

/// What a hyperedge is labelled with.
#[derive(Clone)]
pub(crate) struct Label {
    pub op: Op,
    pub origin: Origin,
    pub conditions: Vec<Condition>,
    pub meta: Option<Arc<Value>>,
}

/// What a wire on the boundary is labelled with.
#[derive(Clone)]
pub(crate) struct PortLabel {
    pub name: Arc<str>,
    pub meta: Option<Arc<Value>>,
}

impl PortLabel {
    pub fn named(name: &str) -> PortLabel {
        PortLabel { name: name.into(), meta: None }
    }
}

/// What a graph file holds besides its main diagram, kept so that loading and saving loses nothing.
#[derive(Clone, Default)]
pub(crate) struct FileExtras {
    pub weights: Option<String>,
    pub meta: Option<Arc<Value>>,
    pub unused_definitions: Vec<Definition>,
    pub rules: Vec<StatedRule>,
}

/// A rule of rewriting as a graph file states it.
#[derive(Clone)]
pub(crate) struct StatedRule {
    pub name: String,
    pub left: Definition,
    pub right: Definition,
    /// It is claimed for finite values only.
    pub finite: bool,
    /// It is an approximation, within this relative error.
    pub tolerance: Option<f64>,
    /// It applies only to operands of the types that the left side declares.
    pub declared_types: bool,
}

/// Nodes are wires, labelled with types; hyperedges are boxes. Every wire is an input or the result of one box, and
/// boxes are stored in an order in which they can run. A param is a box with no operands, one for each name.
#[derive(Clone)]
pub(crate) struct Graph {
    open: OpenHypergraph<Type, Label>,
    /// The name of each wire, where it has one. Names need not be unique.
    names: Vec<Option<Arc<str>>>,
    /// For each wire, the position of the box that gives it.
    producers: Vec<Option<usize>>,
    inputs: Vec<PortLabel>,
    outputs: Vec<PortLabel>,
    /// Every param read here or in a definition, under its full name.
    params: IndexMap<String, Type>,
    param_wires: HashMap<String, NodeId>,
    /// Boxes once every definition is inlined.
    inlined_boxes: usize,
    call_depth: usize,
    /// The symbols that boxes bind, and whether the boxes of any definition bind some.
    bound: HashSet<&'static str>,
    binds_within: bool,
    pub fresh: Fresh,
    /// Set in the explanation of an op, and in lowered diagrams: see [`Check::is_unconditional`].
    pub unconditional: bool,
    pub file: FileExtras,
}

impl Graph {
    pub fn new() -> Graph {
        Graph {
            open: OpenHypergraph::empty(),
            names: Vec::new(),
            producers: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            params: IndexMap::new(),
            param_wires: HashMap::new(),
            inlined_boxes: 0,
            call_depth: 0,
            bound: HashSet::new(),
            binds_within: false,
            fresh: Fresh::default(),
            unconditional: false,
            file: FileExtras::default(),
        }
    }

    /// The wires of the inputs.
    pub fn sources(&self) -> &[NodeId] {
        &self.open.sources
    }

    /// The wires of the outputs.
    pub fn targets(&self) -> &[NodeId] {
        &self.open.targets
    }

    pub fn inputs(&self) -> impl ExactSizeIterator<Item = (&PortLabel, NodeId)> + Clone {
        self.inputs.iter().zip(self.sources().iter().copied())
    }

    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (&PortLabel, NodeId)> + Clone {
        self.outputs.iter().zip(self.targets().iter().copied())
    }

    pub fn params(&self) -> &IndexMap<String, Type> {
        &self.params
    }

    /// Wires are numbered from zero up to this.
    pub fn wire_count(&self) -> usize {
        self.open.hypergraph.nodes.len()
    }

    /// Whether any box runs a definition.
    pub fn has_definitions(&self) -> bool {
        self.call_depth > 0
    }

    #[cfg(feature = "open-hypergraphs-0_3")]
    pub fn to_open(&self) -> OpenHypergraph<Type, Label> {
        self.open.clone()
    }

    pub fn ty(&self, wire: NodeId) -> &Type {
        &self.open.hypergraph.nodes[wire.0]
    }

    pub fn types(&self, wires: &[NodeId]) -> Vec<Type> {
        wires.iter().map(|&wire| self.ty(wire).clone()).collect()
    }

    /// The wire's name, or `%` and its number.
    pub fn name(&self, wire: NodeId) -> String {
        self.names[wire.0].as_deref().map_or_else(|| format!("%{}", wire.0), str::to_owned)
    }

    pub fn given_name(&self, wire: NodeId) -> Option<&Arc<str>> {
        self.names[wire.0].as_ref()
    }

    /// Names a wire that has no name yet.
    pub fn suggest_name(&mut self, wire: NodeId, name: Option<&Arc<str>>) {
        if let Some(slot @ None) = self.names.get_mut(wire.0) {
            *slot = name.cloned();
        }
    }

    /// As [`boxes`](Self::boxes), each with the graph around it.
    pub fn operations(&self) -> impl DoubleEndedIterator<Item = Operation<'_>> + ExactSizeIterator {
        self.boxes().map(|(label, edge)| Operation::new(self, label, edge))
    }

    /// Each box with its operands (`sources`) and results (`targets`), in an order in which they can run.
    pub fn boxes(&self) -> impl DoubleEndedIterator<Item = (&Label, &Hyperedge)> + ExactSizeIterator {
        self.open.hypergraph.edges.iter().zip(&self.open.hypergraph.adjacency)
    }

    /// The box that gives a wire; `None` for an input.
    pub fn producer(&self, wire: NodeId) -> Option<(&Label, &Hyperedge)> {
        let (boxes, position) = (&self.open.hypergraph, (*self.producers.get(wire.0)?)?);
        Some((&boxes.edges[position], &boxes.adjacency[position]))
    }

    pub fn add_input(&mut self, port: PortLabel, ty: Type) -> Result<NodeId> {
        let refuse = |cause: Error| Error::new(cause.kind(), format!("the input `{}` {}", port.name, cause.headline()));
        ty.validate(self.most_axes()).map_err(refuse)?;
        self.fresh.avoid(ty.shape());
        let wire = self.add_wire(ty, Some(port.name.clone()).filter(|name| !name.is_empty()), None);
        self.open.sources.push(wire);
        self.inputs.push(port);
        Ok(wire)
    }

    pub fn add_output(&mut self, port: PortLabel, wire: NodeId) {
        self.open.targets.push(wire);
        self.outputs.push(port);
    }

    pub fn set_outputs(&mut self, outputs: impl IntoIterator<Item = (PortLabel, NodeId)>) {
        (self.outputs, self.open.targets) = outputs.into_iter().unzip();
    }

    /// Keeps the inputs at these positions, in this order. The wires of the others stay behind, unconnected, until the
    /// graph is copied.
    pub fn select_inputs(&mut self, positions: &[usize]) {
        self.inputs = positions.iter().map(|&position| self.inputs[position].clone()).collect();
        self.open.sources = positions.iter().map(|&position| self.open.sources[position]).collect();
    }

    /// The labels of the inputs, then of the outputs.
    pub fn port_labels_mut(&mut self) -> impl Iterator<Item = &mut PortLabel> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }

    /// The boxes' ops, for a change that leaves their types, params and bindings as they are.
    pub fn ops_mut(&mut self) -> impl Iterator<Item = &mut Op> {
        self.open.hypergraph.edges.iter_mut().map(|label| &mut label.op)
    }

    /// Makes every box stand for another that the user wrote.
    pub fn set_origins(&mut self, origin: &Origin) {
        self.open.hypergraph.edges.iter_mut().for_each(|label| label.origin = origin.clone());
    }

    /// Adds a box of another graph, on operands of the types that it had there.
    pub fn add_copy(&mut self, label: Label, operands: &[NodeId], results: Vec<Type>) -> Result<Vec<NodeId>> {
        if !label.op.definitions().is_empty() {
            let (_, check) = self.infer(&label.op, operands, None)?;
            self.admit(check.params)?;
        }
        self.add_typed(label, operands, results)
    }

    /// Infers a box's results and adds it. `names`, if given, are for the results, one each.
    pub fn add(
        &mut self,
        mut op: Op,
        operands: &[NodeId],
        origin: Origin,
        names: Option<&[&str]>,
    ) -> Result<Vec<NodeId>> {
        let inferred = self.name_sizes(&mut op).and_then(|()| self.infer(&op, operands, names));
        let (results, check) = inferred.map_err(|cause| {
            let shown = operands.iter().take(12).map(|&wire| (self.name(wire), self.ty(wire).to_string()));
            let shown: Vec<_> = shown.collect();
            let left = names.map_or_else(String::new, |names| format!("{} = ", listed(names.iter().take(12))));
            let equation = format!("{left}{}({})", op.name(), listed(shown.iter().map(|(name, _)| name)));
            origin.blame(cause.in_op(op.name())).showing(equation, &shown)
        })?;
        let label = Label { op, origin: origin.clone(), conditions: check.conditions, meta: None };
        let wires = self.admit(check.params).and_then(|()| self.add_typed(label, operands, results));
        let wires = wires.map_err(|cause| cause.at(origin.location))?;
        for (wire, name) in wires.iter().zip(names.unwrap_or_default()) {
            self.names[wire.0] = Some((*name).into());
        }
        Ok(wires)
    }

    fn infer(&self, op: &Op, operands: &[NodeId], names: Option<&[&str]>) -> Result<(Vec<Type>, Check)> {
        let (arity, given) = (op.rule().arity(), operands.len());
        match (*arity.start(), *arity.end()) {
            _ if arity.contains(&given) => {}
            (least, usize::MAX) => bail!(Arity, "takes {least} or more operands, not {given}"),
            (1, 1) => bail!(Arity, "takes 1 operand, not {given}"),
            (least, most) if least == most => bail!(Arity, "takes {least} operands, not {given}"),
            (least, most) => bail!(Arity, "takes {least} or {most} operands, not {given}"),
        }
        let mut check = Check::new(op.name(), self.unconditional);
        let results = op.rule().infer(&mut check, &self.types(operands))?;
        results.iter().try_for_each(|ty| ty.validate(self.most_axes()))?;
        let named = names.map_or(results.len(), <[_]>::len);
        ensure!(named == results.len(), Arity, "has {} results, not {named}", results.len());
        Ok((results, check))
    }

    /// Adds a box whose types and nested params are settled.
    pub(super) fn add_typed(&mut self, label: Label, operands: &[NodeId], results: Vec<Type>) -> Result<Vec<NodeId>> {
        if let Op::Param(param) = &label.op {
            self.admit([(param.name.clone(), param.ty.clone())])?;
            if let Some(&shared) = self.param_wires.get(&param.name) {
                return Ok(vec![shared]);
            }
        }
        self.grow(1, 0)?;
        self.note_bindings(&label.op);
        for (_, definition) in label.op.definitions() {
            self.grow(definition.graph().inlined_boxes, definition.depth() + 1)?;
        }
        let position = self.boxes().len();
        let targets: Vec<NodeId> = results.into_iter().map(|ty| self.add_wire(ty, None, Some(position))).collect();
        if let Op::Param(param) = &label.op {
            self.param_wires.insert(param.name.clone(), targets[0]);
            self.names[targets[0].0] = Some(param.name.as_str().into());
        }
        self.open.new_edge(label, Hyperedge { sources: operands.to_vec(), targets: targets.clone() });
        Ok(targets)
    }

    /// Params are shared by name, so every use of a name has to agree on its type.
    fn admit(&mut self, params: impl IntoIterator<Item = (String, Type)>) -> Result<()> {
        for (name, ty) in params {
            match self.params.get(&name) {
                Some(known) => ensure!(*known == ty, Graph, "the param `{name}` is both {known} and {ty}"),
                None => drop(self.params.insert(name, ty)),
            }
            ensure!(
                self.params.len() <= limits::PARAMS,
                Limit,
                "the diagram passes the limit of {} params",
                limits::PARAMS
            );
        }
        Ok(())
    }

    /// Counts more boxes, whose calls nest to `depth`.
    fn grow(&mut self, boxes: usize, depth: usize) -> Result<()> {
        self.inlined_boxes += boxes;
        self.call_depth = self.call_depth.max(depth);
        ensure!(depth <= limits::CALL_DEPTH, Limit, "calls nest deeper than the limit of {}", limits::CALL_DEPTH);
        let fits = self.unconditional || self.inlined_boxes <= limits::BOXES;
        ensure!(fits, Limit, "the diagram passes the limit of {} boxes once its calls are inlined", limits::BOXES);
        Ok(())
    }

    /// The label of the box added last.
    pub fn last_label(&mut self) -> Option<&mut Label> {
        self.open.hypergraph.edges.last_mut()
    }

    fn add_wire(&mut self, ty: Type, name: Option<Arc<str>>, producer: Option<usize>) -> NodeId {
        self.names.push(name);
        self.producers.push(producer);
        self.open.new_node(ty)
    }

    fn most_axes(&self) -> usize {
        if self.unconditional { limits::INNER_RANK } else { limits::RANK }
    }
}

impl Definition {
    /// How deep the calls within it nest, its derivative's included.
    fn depth(&self) -> usize {
        self.graph().call_depth.max(self.derivative().map_or(0, |derivative| derivative.depth() + 1))
    }
}
