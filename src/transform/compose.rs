//! Composing diagrams, one after another and side by side.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;

use crate::diagram::{Diagram, Graph, PortLabel};
use crate::error::{Result, ensure, listed};
use crate::types::Dim;

impl Diagram {
    /// Sequential composition: feeds this diagram's outputs to the inputs of `next`, whose types must equal them.
    /// Symbols and params of one name are shared. Takes time in proportion to `next`.
    ///
    /// Sizes that are computed from data are never shared by name. Where one is fed to an axis that is a symbol of
    /// `next`, that symbol stands for it.
    pub fn then(self, next: &Diagram) -> Result<Diagram> {
        let mut graph = self.into_lax();
        let next = meeting(&mut graph, next, true)?;
        let next = next.graph();
        let (gives, takes) = (graph.types(graph.targets()), next.types(next.sources()));
        let (left, right) = (listed(&gives), listed(&takes));
        ensure!(gives.len() == takes.len(), Arity, "cannot feed the outputs ({left}) to the inputs ({right})");
        ensure!(gives == takes, Shape, "cannot feed the outputs ({left}) to the inputs ({right})");
        let joints = graph.targets().to_vec();
        let outputs = graph.glue(next, &joints)?;
        graph.set_outputs(next.outputs().map(|(port, _)| port.clone()).zip(outputs));
        Ok(Diagram::lax(graph))
    }

    /// Parallel composition: both diagrams side by side, this one's ports first. Symbols and params of one name are
    /// shared; a port whose name is taken gets a numbered suffix.
    pub fn tensor(self, other: &Diagram) -> Result<Diagram> {
        let mut graph = self.into_lax();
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
        Ok(Diagram::lax(graph))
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
