//! Trying one rule at one wire.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use open_hypergraphs::lax::NodeId;

use super::found::{Derivations, Match};
use super::search::{Binding, Rigour, Search};
use super::{Fidelity, Rewrite};
use crate::diagram::{Builder, Diagram, Graph, Wire};
use crate::error::{Error, Result, ensure};
use crate::ops::Op;
use crate::types::{Condition, Type};

/// A wire at which rules are tried, with what they may ask about.
pub(super) struct Site<'a> {
    pub graph: &'a Graph,
    pub root: NodeId,
    /// How often each wire is read.
    pub uses: &'a [usize],
    /// What the diagram requires of its sizes already.
    pub conditions: &'a HashSet<Condition>,
    pub scope: &'a str,
    pub scope_was_read: &'a Cell<bool>,
    /// The whole diagram as it was, and the params that rules have brought in since.
    pub source: &'a Graph,
    pub derived: &'a Derivations,
}

/// A rule's right side at the types of some wires, which are its inputs.
pub(super) struct Replacement {
    pub operands: Vec<NodeId>,
    pub diagram: Diagram,
    pub derived: Derivations,
}

/// One rule, with its left side at each of the types met so far.
pub(super) struct Matcher<'r> {
    pub rule: &'r Rewrite,
    sketches: &'r [Diagram],
    /// By the operands' types and the ops that stand in. `None` where it does not check.
    instances: HashMap<(Vec<Type>, Vec<Op>), Option<Diagram>>,
    /// Why the right side last could not stand for the left.
    pub objection: Option<Error>,
}

impl<'r> Matcher<'r> {
    pub fn new(rule: &'r Rewrite) -> Result<Self> {
        Ok(Matcher { rule, sketches: rule.sketches()?, instances: HashMap::new(), objection: None })
    }

    /// Whether the left side's ops stand behind this wire, whatever their types and attributes.
    pub fn has_structure_at(&self, graph: &Graph, root: NodeId) -> bool {
        let mut sketches = self.sketches.iter().filter(|sketch| Search::is_promising(sketch.graph(), graph, root));
        let search =
            |sketch: &Diagram| Search::new(sketch.graph(), graph, Rigour::Structure, &[]).run(root, &mut |_| true);
        sketches.any(|sketch| search(sketch).unwrap_or(true))
    }

    pub fn replacement_at(&mut self, site: &Site) -> Result<Option<Replacement>> {
        let rule = self.rule;
        for sketch in self.sketches.iter().map(Diagram::graph) {
            if !Search::is_promising(sketch, site.graph, site.root) {
                continue;
            }
            let mut outcome = Ok(None);
            let search = Search::new(sketch, site.graph, Rigour::Structure, &[]).run(site.root, &mut |binding| {
                outcome = self.confirm(site, sketch, binding);
                !matches!(outcome, Ok(None))
            });
            if let Some(replacement) = search.and(outcome).map_err(|cause| rule.blame(cause))? {
                return Ok(Some(replacement));
            }
        }
        Ok(None)
    }

    fn confirm(&mut self, site: &Site, sketch: &Graph, binding: &Binding) -> Result<Option<Replacement>> {
        let rule = self.rule;
        let operands: Vec<NodeId> = sketch.sources().iter().filter_map(|input| binding[input.0]).collect();
        let free = sketch.operations().filter(|each| rule.free_ops.iter().any(|name| name == each.name()));
        let matched = free.filter_map(|each| each.edge.targets.iter().find_map(|wire| binding[wire.0]));
        let ops: Vec<Op> = matched.filter_map(|wire| Some(site.graph.producer(wire)?.0.op.clone())).collect();
        let key = (site.graph.types(&operands), ops.clone());
        let instance = self.instances.entry(key).or_insert_with_key(|(types, ops)| left_side(rule, types, ops));
        let Some(left) = instance.as_ref().map(Diagram::graph) else { return Ok(None) };
        let mut is_shared = false;
        let is_there = Search::new(left, site.graph, Rigour::Exact, &operands).run(site.root, &mut |binding| {
            is_shared = has_outside_reader(site, left, binding);
            true
        })?;
        if !is_there {
            return Ok(None);
        }
        let right = right_side(rule, site, operands, &ops, is_shared);
        Ok(right.unwrap_or_else(|objection| {
            self.objection = Some(objection);
            None
        }))
    }
}

impl Replacement {
    /// Whether it is what stands at the site already, up to the order of operands.
    pub fn changes_nothing(&self, site: &Site) -> Result<bool> {
        Search::new(self.diagram.graph(), site.graph, Rigour::Exact, &self.operands).run(site.root, &mut |_| true)
    }
}

fn left_side(rule: &Rewrite, types: &[Type], stand_ins: &[Op]) -> Option<Diagram> {
    let g = Builder::standing_in(stand_ins);
    let operands: Vec<Wire> = types.iter().map(|ty| g.port(ty.clone())).collect();
    g.finish_unnamed(&[(rule.left)(&operands)]).ok().filter(|left| left.graph().boxes().len() > 0)
}

/// `None` if the rule declines, and an error if its right side does not fit.
fn right_side(
    rule: &Rewrite,
    site: &Site,
    operands: Vec<NodeId>,
    ops: &[Op],
    is_shared: bool,
) -> Result<Option<Replacement>> {
    let g = Builder::new();
    let ports: Vec<Wire> = operands.iter().map(|&operand| g.port(site.graph.ty(operand).clone())).collect();
    let found = Match { site, operands: &operands, ports: &ports, ops, is_shared, derived: RefCell::default() };
    let Some(result) = (rule.right)(&found, &ports) else { return Ok(None) };
    let derived = found.derived.into_inner();
    let diagram = g.finish_unnamed(&[result])?;
    let graph = diagram.graph();
    let (gives, needs) = (graph.ty(graph.targets()[0]), site.graph.ty(site.root));
    ensure!(gives == needs, Rule, "the left side gives {needs}, but the right side {gives}");
    if let Some(new) = diagram.conditions().iter().find(|&condition| !site.conditions.contains(condition)) {
        ensure!(rule.fidelity == Fidelity::Unrelated, Rule, "only the right side needs {new}");
    }
    Ok(Some(Replacement { operands, diagram, derived }))
}

/// Whether a box outside the match reads a wire within it.
fn has_outside_reader(site: &Site, left: &Graph, binding: &Binding) -> bool {
    let results = left.boxes().filter(|(_, edge)| !edge.sources.is_empty()).flat_map(|(_, edge)| &edge.targets);
    let matched: HashSet<NodeId> = results.filter_map(|wire| binding[wire.0]).collect();
    let boxes: HashMap<NodeId, &[NodeId]> = matched
        .iter()
        .filter_map(|&wire| site.graph.producer(wire))
        .map(|(_, edge)| (edge.targets[0], &edge.sources[..]))
        .collect();
    let reads_within =
        |wire: NodeId| boxes.values().flat_map(|operands| *operands).filter(|&&each| each == wire).count();
    matched.iter().any(|&wire| wire != site.root && site.uses[wire.0] > reads_within(wire))
}
