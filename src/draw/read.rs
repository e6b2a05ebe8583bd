//! From a diagram to its net: opens calls, stacks repeated ones, and moves constants to the boxes that read them.

use std::collections::HashMap;

use indexmap::IndexMap;
use open_hypergraphs::lax::NodeId;

use super::caption::{Caption, scope_of};
use super::net::{Kind, Net, Node, Strand};
use super::style::{Font, Line, Role};
use super::{Budget, Fault, repeats};
use crate::diagram::{Definition, Diagram, Graph, Operation, scoped_name};
use crate::error::{Result, listed};
use crate::formats::FaultyBox;
use crate::ops::Op;
use crate::types::{Dim, Type};

/// What each symbol of a definition is in the outermost diagram.
type Sizes = HashMap<&'static str, Dim>;

/// Stacks within stacks multiply the names of what is in their frames. A definition's own sheet has the rest.
const MOST_NAMES: usize = 256;

pub(super) struct Reader<'a> {
    unrolled: bool,
    budget: &'a mut Budget,
    /// Those of the frame that is being read: several if it stands for a stack.
    scopes: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(unrolled: bool, budget: &'a mut Budget) -> Self {
        Reader { unrolled, budget, scopes: vec![String::new()] }
    }

    pub fn outermost(&mut self, diagram: &Diagram, depth: usize, fault: Option<&Fault>) -> Result<Net> {
        Ok(Net { is_unfinished: fault.is_some(), ..self.net(diagram, None, depth, fault)? })
    }

    /// `sizes` are given for the inside of a frame.
    fn net(&mut self, diagram: &Diagram, sizes: Option<&Sizes>, depth: usize, fault: Option<&Fault>) -> Result<Net> {
        let (graph, boxes) = (diagram.graph(), Vec::from_iter(diagram.boxes()));
        self.budget.spend(boxes.len() + graph.sources().len() + graph.targets().len())?;
        let culprit = fault.and_then(|fault| fault.culprit.as_ref());
        let mut uses = graph.use_counts();
        let at_fault = culprit.iter().flat_map(|culprit| &culprit.operands).filter_map(|(_, wire)| wire.as_ref());
        at_fault.for_each(|wire| uses[wire.0] += 1);

        // The chain that each box starts, which is empty for the rest of a chain.
        let mut stacks: Vec<Vec<&Operation>> = boxes.iter().map(|each| vec![each]).collect();
        let mut bundles = HashMap::new();
        for chain in if self.unrolled { Vec::new() } else { repeats::chains(graph, &boxes, &uses, sizes.is_none()) } {
            let calls = &chain.calls;
            calls.iter().for_each(|&position| stacks[position].clear());
            stacks[calls[0]] = calls.iter().map(|&position| &boxes[position]).collect();
            for (shown, wires) in chain.bundles(&boxes) {
                bundles.extend(wires.iter().map(|wire| (wire.0, shown)));
            }
        }

        let mut draft =
            Draft { graph, sizes, net: Net::default(), sources: HashMap::new(), params: HashMap::new(), bundles };
        draft.add_boundary(true);
        for stack in stacks {
            let Some(first) = stack.first() else { continue };
            if let Some(mut caption) = draft.constant(first) {
                let wire = first.edge.targets[0];
                caption.names = self.within_frame(&caption.names);
                draft.sources.insert(wire.0, Source::Constant(caption));
                // Where the check stopped short, most constants are only waiting for their readers.
                if uses[wire.0] == 0 && fault.is_none() {
                    draft.strand(wire);
                }
            } else {
                self.add_box(&mut draft, &stack, depth)?;
            }
        }
        if let Some(culprit) = culprit {
            draft.add_culprit(culprit);
        }
        draft.add_boundary(false);
        Ok(draft.net)
    }

    fn within_frame(&self, names: &[String]) -> Vec<String> {
        let all = self.scopes.iter().flat_map(|scope| names.iter().map(move |name| scoped_name(scope, name)));
        all.take(MOST_NAMES.max(names.len())).collect()
    }

    fn add_box(&mut self, draft: &mut Draft, stack: &[&Operation], depth: usize) -> Result<()> {
        let (first, last, count) = (stack[0], stack[stack.len() - 1], stack.len());
        let op = first.label.op.substitute(&|symbol| draft.size(symbol));
        let mut operands = &first.edge.sources[..];
        let mut node = Node::new(Kind::Box, Caption::of_box(&op, first, last, count), Vec::new(), Vec::new());
        node.opens = first.definitions().into_iter().cloned().collect();
        node.is_repeated = count > 1;
        if !node.opens.is_empty() {
            node.caption.names = self.within_frame(&Vec::from_iter(stack.iter().map(|call| scope_of(call))));
        }
        if depth > 0 && !node.opens.is_empty() {
            let around = std::mem::replace(&mut self.scopes, node.caption.names.clone());
            let types = |wires: &[NodeId]| Vec::from_iter(wires.iter().map(|&wire| draft.ty(wire)));
            node.kind = Kind::Frame(self.inside(&op, &types(operands), &types(&last.edge.targets), depth - 1)?);
            self.scopes = around;
            node.caption.role = Role::Frame;
            if let Op::If(_) = op {
                // The branches have frames that name them.
                node.caption.lines.drain(1..3);
            }
        } else {
            (node.sides, operands) = draft.set_aside(operands);
        }
        node.operands = operands.iter().map(|&wire| draft.strand(wire)).collect();
        node.results = last.edge.targets.iter().map(|&wire| draft.produce(wire)).collect();
        draft.net.nodes.push(node);
        Ok(())
    }

    fn inside(&mut self, op: &Op, operands: &[Type], results: &[Type], depth: usize) -> Result<Net> {
        let mut open = |definition: &Definition, around: &[Type]| {
            let sizes = op.sizes_within(definition, operands);
            Ok(self.net(definition.diagram(), Some(&sizes), depth, None)?.framed(around, results))
        };
        let Op::If(_) = op else { return open(op.definitions()[0].1, operands) };

        // Both branches side by side, and a box that lets the chosen one's results through.
        let mut net = Net::default();
        let mut strands = |types: &[Type], name: &str| -> Vec<usize> {
            types.iter().map(|ty| net.add_strand(Strand { label: None, ..Strand::new(name, ty) })).collect()
        };
        let (inputs, chosen) = (strands(operands, "operand"), strands(results, "result"));
        let branches = [strands(results, "then"), strands(results, "else")];
        let port = |is_input, strand| Node::boundary(is_input, Caption::default(), strand);
        net.nodes.extend(inputs.iter().map(|&strand| port(true, strand)));
        for ((key, definition), results) in op.definitions().into_iter().zip(branches.clone()) {
            let caption = Caption::new(Role::Frame, Font::Title, &format!("{key} {}", definition.name()));
            let inside: Result<Net> = open(definition, &operands[1..]);
            net.nodes.push(Node::new(Kind::Frame(inside?), caption, inputs[1..].to_vec(), results));
        }
        let either = [&inputs[..1], &branches.concat()].concat();
        net.nodes.push(Node::new(Kind::Box, Caption::new(Role::View, Font::Title, "either"), either, chosen.clone()));
        net.nodes.extend(chosen.into_iter().map(|strand| port(false, strand)));
        Ok(net)
    }
}

/// Where a wire comes from.
enum Source {
    Strand(usize),
    /// Drawn anew at each use, which means the same as a copy and saves a long wire.
    Constant(Caption),
}

/// One diagram's net as it grows.
struct Draft<'a> {
    graph: &'a Graph,
    sizes: Option<&'a Sizes>,
    net: Net,
    sources: HashMap<usize, Source>,
    /// The wires that hold a param: its name, and whether it is transposed.
    params: HashMap<usize, (String, bool)>,
    /// For each wire in a bundle, the one that is drawn.
    bundles: HashMap<usize, NodeId>,
}

impl Draft<'_> {
    fn size(&self, symbol: &str) -> Option<Dim> {
        self.sizes?.get(symbol).copied()
    }

    fn ty(&self, wire: NodeId) -> Type {
        self.graph.ty(wire).substitute(&|symbol| self.size(symbol))
    }

    fn produce(&mut self, wire: NodeId) -> usize {
        let strand = self.net.add_strand(Strand::new(&self.graph.name(wire), &self.ty(wire)));
        self.sources.insert(wire.0, Source::Strand(strand));
        strand
    }

    /// The inputs or the outputs. Those of one bundle share a node, which lists their names.
    fn add_boundary(&mut self, is_input: bool) {
        let graph = self.graph;
        let (side, ports): (_, Vec<_>) = match is_input {
            true => ("input", graph.inputs().collect()),
            false => ("output", graph.outputs().collect()),
        };
        #[derive(PartialEq, Eq, Hash)]
        enum Group {
            Bundle(usize),
            Alone(usize),
        }
        let mut groups: IndexMap<Group, (NodeId, Vec<&str>)> = IndexMap::new();
        for (position, (port, wire)) in ports.into_iter().enumerate() {
            let shown = self.bundles.get(&wire.0).copied();
            let key = shown.map_or(Group::Alone(position), |shown| Group::Bundle(shown.0));
            groups.entry(key).or_insert((shown.unwrap_or(wire), Vec::new())).1.push(&port.name);
        }
        for (wire, names) in groups.into_values() {
            let strand = if is_input { self.produce(wire) } else { self.strand(wire) };
            let font = if names.len() > 1 { Font::Value } else { Font::Boundary };
            let lines = names.iter().map(|name| Line::new(font, name)).collect();
            let hint = format!("{side} {}: {}", listed(&names), self.ty(wire));
            if let (2.., Some(label)) = (names.len(), &mut self.net.strands[strand].label) {
                label.text = format!("{} × {}", names.len(), label.text);
            }
            self.net.nodes.push(Node::boundary(is_input, Caption { lines, hint, ..Caption::default() }, strand));
        }
    }

    /// The strand that carries a wire to one of its uses.
    fn strand(&mut self, wire: NodeId) -> usize {
        match &self.sources[&wire.0] {
            Source::Strand(strand) => *strand,
            Source::Constant(caption) => self.add_constant(caption.clone()),
        }
    }

    fn add_constant(&mut self, caption: Caption) -> usize {
        let strand = self.net.add_strand(Strand { role: caption.role, label: None, hint: caption.hint.clone() });
        self.net.nodes.push(Node::new(Kind::Constant, caption, Vec::new(), vec![strand]));
        strand
    }

    fn caption(&self, wire: &NodeId) -> Option<Caption> {
        if let Source::Constant(caption) = &self.sources[&wire.0] { Some(caption.clone()) } else { None }
    }

    /// The caption of a box that is drawn as a pill: a literal, a param, or a param's transpose.
    fn constant(&mut self, operation: &Operation) -> Option<Caption> {
        let &[wire] = &operation.edge.targets[..] else { return None };
        let (name, ty) = (self.graph.name(wire), self.ty(wire));
        let (param, is_transposed) = match (&operation.label.op, &operation.edge.sources[..]) {
            (Op::Param(param), _) => (param.name.clone(), false),
            (Op::Transpose(transpose), [matrix]) if transpose.perm == [1, 0] || transpose.perm == [-1, -2] => {
                let (param, was_transposed) = self.params.get(&matrix.0)?;
                (param.clone(), !was_transposed)
            }
            (op, []) => return Caption::of_literal(&op.substitute(&|symbol| self.size(symbol)), &name, &ty),
            _ => return None,
        };
        let mark = if is_transposed { "ᵀ" } else { "" };
        let mut caption = Caption::typed(Role::Param, &format!("{param}{mark}"), &name, &ty);
        if is_transposed {
            caption.hint += &format!(", stored as {}", self.ty(operation.edge.sources[0]));
        }
        caption.names.push(param.clone());
        self.params.insert(wire.0, (param, is_transposed));
        Some(caption)
    }

    /// The constants at either end of a box's operands, and the operands between: one at least, if there are any.
    fn set_aside<'w>(&self, operands: &'w [NodeId]) -> ([Vec<Caption>; 2], &'w [NodeId]) {
        let mut last: Vec<Caption> = operands.iter().skip(1).rev().map_while(|wire| self.caption(wire)).collect();
        last.reverse();
        let rest = &operands[..operands.len() - last.len()];
        let first: Vec<Caption> =
            rest[..rest.len().saturating_sub(1)].iter().map_while(|wire| self.caption(wire)).collect();
        let between = &rest[first.len()..];
        ([first, last], between)
    }

    fn add_culprit(&mut self, culprit: &FaultyBox) {
        let names = listed(culprit.operands.iter().map(|(name, _)| name));
        let hint = format!("{} = {}({names})", listed(&culprit.results), culprit.op);
        let caption = Caption { hint, ..Caption::new(Role::Fault, Font::Title, &culprit.op) };
        let operands = culprit.operands.iter().map(|(name, wire)| match wire {
            Some(wire) => self.strand(*wire),
            None => self.add_constant(Caption::new(Role::Fault, Font::Value, &format!("{name}: ?"))),
        });
        let operands = operands.collect();
        let results = culprit.results.iter().map(|name| {
            let hint = format!("{name}: ?");
            self.net.add_strand(Strand { role: Role::Fault, label: Some(Line::new(Font::Detail, &hint)), hint })
        });
        let node = Node::new(Kind::Box, caption, operands, results.collect());
        self.net.nodes.push(node);
    }
}
