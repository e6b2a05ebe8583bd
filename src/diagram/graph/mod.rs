//! The open hypergraph under a diagram: its wires, ports and boxes.

mod add;
mod file_extras;
mod glue;
mod labels;
mod symbols;
mod walk;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use open_hypergraphs::lax::{Hyperedge, NodeId, OpenHypergraph};

use self::file_extras::FileExtras;
pub(crate) use self::file_extras::StatedRule;
pub(crate) use self::labels::{Label, Origin, PortLabel};
pub(crate) use self::walk::{Images, live_wires};
use super::Operation;
use crate::error::{Error, Result};
use crate::limits;
use crate::ops::Op;
use crate::types::{Fresh, Type};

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
    /// Set in the explanation of an op, and in lowered diagrams: see [`super::check::Check::is_unconditional`].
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
