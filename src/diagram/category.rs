//! Diagrams as a symmetric monoidal category with copying and discarding.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;

use super::{Diagram, Graph, PortLabel, SharedGraph};
use crate::error::{Result, bail, ensure, listed};
use crate::ops::Op;
use crate::types::{Dim, Type};

impl Diagram {
    /// A diagram with no boxes, whose output `i` is input `outputs[i]`: any mix of swapping, copying and discarding.
    pub fn wiring(inputs: &[Type], outputs: &[usize]) -> Result<Diagram> {
        let mut graph = Graph::new();
        for (index, ty) in inputs.iter().enumerate() {
            graph.add_input(PortLabel::named(&format!("x{index}")), ty.clone())?;
        }
        for (index, &input) in outputs.iter().enumerate() {
            let Some(&wire) = graph.sources().get(input) else {
                bail!(Arity, "cannot wire input {input} to an output: there are {} inputs", inputs.len())
            };
            graph.add_output(PortLabel::named(&format!("y{index}")), wire);
        }
        Ok(Diagram::new(graph))
    }

    /// `A → A`: passes each wire through.
    pub fn identity(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter(0..types.len()))
    }

    /// `A ⊗ B → B ⊗ A`.
    pub fn swap(a: &[Type], b: &[Type]) -> Result<Diagram> {
        Diagram::wiring(&[a, b].concat(), &Vec::from_iter((a.len()..a.len() + b.len()).chain(0..a.len())))
    }

    /// `A → A ⊗ A`.
    pub fn copy(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &Vec::from_iter((0..types.len()).chain(0..types.len())))
    }

    /// `A → I`: takes the wires and gives nothing.
    pub fn discard(types: &[Type]) -> Result<Diagram> {
        Diagram::wiring(types, &[])
    }

    /// Sequential composition: feeds this diagram's outputs to the inputs of `next`, whose types must equal them.
    /// Symbols and params of one name are shared. Takes time in proportion to `next`.
    ///
    /// Sizes that are computed from data are never shared by name. Where one is fed to an axis that is a symbol of
    /// `next`, that symbol stands for it.
    pub fn then(self, next: &Diagram) -> Result<Diagram> {
        let mut graph = Arc::unwrap_or_clone(self.0).into_inner();
        let next = meeting(&mut graph, next, true)?;
        let next = next.graph();
        let (gives, takes) = (graph.types(graph.targets()), next.types(next.sources()));
        let (left, right) = (listed(&gives), listed(&takes));
        ensure!(gives.len() == takes.len(), Arity, "cannot feed the outputs ({left}) to the inputs ({right})");
        ensure!(gives == takes, Shape, "cannot feed the outputs ({left}) to the inputs ({right})");
        let joints = graph.targets().to_vec();
        let outputs = graph.glue(next, &joints)?;
        graph.set_outputs(next.outputs().map(|(port, _)| port.clone()).zip(outputs));
        Ok(Diagram(Arc::new(SharedGraph::lax(graph))))
    }

    /// Parallel composition: both diagrams side by side, this one's ports first. Symbols and params of one name are
    /// shared; a port whose name is taken gets a numbered suffix.
    pub fn tensor(self, other: &Diagram) -> Result<Diagram> {
        let mut graph = Arc::unwrap_or_clone(self.0).into_inner();
        let other = meeting(&mut graph, other, false)?;
        let other = other.graph();
        let mut joints = Vec::new();
        for (port, ty) in apart(graph.inputs(), other.inputs()).into_iter().zip(other.types(other.sources())) {
            joints.push(graph.add_input(port, ty)?);
        }
        let outputs = graph.glue(other, &joints)?;
        for (port, wire) in apart(graph.outputs(), other.outputs()).into_iter().zip(outputs) {
            graph.add_output(port, wire);
        }
        Ok(Diagram(Arc::new(SharedGraph::lax(graph))))
    }

    /// Whether the two are one morphism by the laws of the category: the same types in, and the same ops behind each
    /// output. Names of wires and of computed sizes, the order of boxes, repeated boxes and unused ones make no difference.
    pub fn equivalent(&self, other: &Diagram) -> bool {
        let (a, b, mut terms) = (self.graph(), other.graph(), HashMap::new());
        a.types(a.sources()) == b.types(b.sources()) && a.terms(&mut terms) == b.terms(&mut terms)
    }
}

/// Renames the computed sizes of two graphs that are about to be glued, so that none meets another symbol by accident.
/// Gives the second, with its symbols replaced by the computed sizes that it `is_fed`.
fn meeting(first: &mut Graph, second: &Diagram, is_fed: bool) -> Result<Diagram> {
    let theirs = second.graph();
    if !first.has_bindings() && !theirs.has_bindings() {
        return Ok(second.clone());
    }
    let given = theirs.symbols().given;
    let takes = if is_fed { theirs.types(theirs.sources()) } else { Vec::new() };
    let axes = |first: &Graph| -> Vec<(Dim, Dim)> {
        let gives = first.types(first.targets());
        let pairs = gives.iter().zip(&takes).flat_map(|(gives, takes)| gives.shape().iter().zip(takes.shape()));
        pairs.map(|(&gives, &takes)| (gives, takes)).collect()
    };
    let matched: HashSet<&str> =
        axes(first).into_iter().filter(|(gives, takes)| gives == takes).flat_map(|(size, _)| size.symbols()).collect();
    let mut fresh = first.fresh;
    fresh.follow(theirs.fresh);
    let clashing = given.into_iter().filter(|symbol| first.binds(symbol) && !matched.contains(symbol));
    let renamed: HashMap<&str, Dim> = clashing.map(|symbol| (symbol, fresh.symbol())).collect();
    if !renamed.is_empty() {
        first.settle();
        let computed = first.computed();
        let renamed = renamed.into_iter().filter(|(symbol, _)| computed.contains_key(symbol)).collect();
        *first = Diagram::new(first.clone()).renamed(renamed)?.graph().clone();
    }
    let mut fed = HashMap::new();
    for (gives, takes) in axes(first) {
        let is_computed = gives.symbols().iter().any(|symbol| first.binds(symbol));
        if let Some(symbol) = takes.as_symbol().filter(|_| is_computed) {
            fed.entry(symbol).or_insert(gives);
        }
    }
    second.renamed(theirs.apart(fed, &mut fresh))
}

/// The `added` ports, renamed where `present` has the name already.
fn apart<'a>(
    present: impl ExactSizeIterator<Item = (&'a PortLabel, NodeId)>,
    added: impl Iterator<Item = (&'a PortLabel, NodeId)>,
) -> Vec<PortLabel> {
    let first = present.len();
    let mut taken: HashSet<Arc<str>> = present.map(|(port, _)| port.name.clone()).collect();
    let rename = |(index, (port, _)): (usize, (&PortLabel, NodeId))| {
        let mut name = port.name.clone();
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", first + index).into();
        }
        PortLabel { name, meta: port.meta.clone() }
    };
    added.enumerate().map(rename).collect()
}

/// The number of a box, or 0 for the inputs, and a position among its results.
type Term = (usize, usize);

impl Graph {
    /// A canonical number for each output: wires get one number exactly when the same ops compute them.
    #[allow(clippy::mutable_key_type, reason = "what an op caches is no part of its hash")]
    fn terms<'a>(&'a self, known: &mut HashMap<(Cow<'a, Op>, Vec<Term>), usize>) -> Vec<Term> {
        let mut numbers = vec![(0, 0); self.wire_count()];
        self.sources().iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (0, position));
        let computed = self.computed();
        // A computed size is called after the term that binds it.
        let mut names: HashMap<&str, Dim> = HashMap::new();
        let name = |term: usize, position: usize| Dim::symbol(&format!("_{term}_{position}"));
        for (label, edge) in self.boxes() {
            let bound = label.op.binds().iter().filter_map(|size| size.as_symbol());
            let new: Vec<&str> =
                bound.filter(|symbol| computed.contains_key(symbol) && !names.contains_key(symbol)).collect();
            names.extend(new.iter().enumerate().map(|(position, &symbol)| (symbol, name(0, position))));
            let op = match names.is_empty() {
                true => Cow::Borrowed(&label.op),
                false => Cow::Owned(label.op.substitute(&|symbol| names.get(symbol).copied())),
            };
            let fresh = known.len() + 1;
            let term = *known.entry((op, edge.sources.iter().map(|wire| numbers[wire.0]).collect())).or_insert(fresh);
            names.extend(new.iter().enumerate().map(|(position, &symbol)| (symbol, name(term, position))));
            edge.targets.iter().enumerate().for_each(|(position, wire)| numbers[wire.0] = (term, position));
        }
        self.targets().iter().map(|wire| numbers[wire.0]).collect()
    }
}
