//! What a picture shows, before anything has a size or a place.

use std::collections::HashMap;

use open_hypergraphs::lax::NodeId;

use super::caption::Caption;
use super::style::{Font, Line, Role};
use super::{Budget, Fault, repeats};
use crate::diagram::{Definition, Diagram, Graph, Operation};
use crate::error::{Result, listed};
use crate::formats::FaultyBox;
use crate::ops::Op;
use crate::types::{DType, Dim, Type};

/// Nodes in an order in which they can run, joined by strands that each have one source.
#[derive(Default)]
pub(super) struct Net {
    pub nodes: Vec<Node>,
    pub strands: Vec<Strand>,
    /// Whether the check stopped short, so that a wire that nothing reads is not known to be discarded.
    pub is_unfinished: bool,
}

/// A wire as it is drawn.
#[derive(Clone)]
pub(super) struct Strand {
    pub role: Role,
    pub label: Option<Line>,
    pub hint: String,
}

pub(super) struct Node {
    pub kind: Kind,
    pub caption: Caption,
    /// The strands that come in with the flow.
    pub operands: Vec<usize>,
    pub results: Vec<usize>,
    /// The params and literals that precede those operands, and that follow them. They come in from the sides.
    pub sides: [Vec<Caption>; 2],
    pub opens: Vec<Definition>,
    pub is_repeated: bool,
}

pub(super) enum Kind {
    Input,
    Output,
    Constant,
    Box,
    /// A call that is open, whose inputs and outputs lie on its frame.
    Frame(Net),
}

impl Node {
    fn new(kind: Kind, caption: Caption, operands: Vec<usize>, results: Vec<usize>) -> Node {
        Node { kind, caption, operands, results, sides: Default::default(), opens: Vec::new(), is_repeated: false }
    }

    fn boundary(kind: Kind, name: &str, strand: usize, hint: String) -> Node {
        let caption = Caption { hint, ..Caption::new(Role::Op, Font::Boundary, name) };
        match kind {
            Kind::Input => Node::new(kind, caption, Vec::new(), vec![strand]),
            _ => Node::new(kind, caption, vec![strand], Vec::new()),
        }
    }
}

impl Strand {
    fn new(name: &str, ty: &Type) -> Strand {
        let is_real = ty.dtype().is_float() || ty.dtype() == DType::C64;
        let role = if is_real { Role::Real } else { Role::Discrete };
        Strand { role, label: Some(Line::new(Font::Detail, ty.to_string())), hint: format!("{name}: {ty}") }
    }
}

impl Net {
    fn add_strand(&mut self, strand: Strand) -> usize {
        self.strands.push(strand);
        self.strands.len() - 1
    }

    /// Makes this the inside of a frame, around which the wires are `operands` and `results`. A type is written again
    /// only where the frame changes it.
    fn framed(mut self, operands: &[Type], results: &[Type]) -> Net {
        let (mut operands, mut results) = (operands.iter(), results.iter());
        for node in &mut self.nodes {
            let is_labelled =
                |strand: &Strand, ty: &Type| strand.label.as_ref().is_some_and(|l| l.text == ty.to_string());
            match node.kind {
                Kind::Input => {
                    let (strand, name) = (&mut self.strands[node.results[0]], node.caption.lines.remove(0).text);
                    let is_same = operands.next().is_some_and(|ty| is_labelled(strand, ty));
                    strand.label = Some(Line::new(Font::Detail, if is_same { &name } else { &strand.hint }));
                }
                Kind::Output => {
                    let changed = results.next().filter(|ty| !is_labelled(&self.strands[node.operands[0]], ty));
                    node.caption.lines = Vec::from_iter(changed.map(|ty| Line::new(Font::Detail, ty.to_string())));
                }
                _ => {}
            }
        }
        self
    }
}

/// What each symbol of a definition is in the outermost diagram.
type Sizes = HashMap<&'static str, Dim>;

pub(super) struct Reader<'a> {
    pub unrolled: bool,
    pub budget: &'a mut Budget,
}

impl Reader<'_> {
    pub fn outermost(&mut self, diagram: &Diagram, depth: usize, fault: Option<&Fault>) -> Result<Net> {
        let culprit = fault.and_then(|fault| fault.culprit.as_ref());
        Ok(Net { is_unfinished: fault.is_some(), ..self.net(diagram, &Sizes::new(), depth, culprit)? })
    }

    fn net(&mut self, diagram: &Diagram, sizes: &Sizes, depth: usize, culprit: Option<&FaultyBox>) -> Result<Net> {
        let (graph, boxes) = (diagram.graph(), Vec::from_iter(diagram.boxes()));
        self.budget.spend(boxes.len() + graph.inputs.len() + graph.outputs.len())?;
        let mut uses = vec![0; graph.names.len()];
        let at_fault = culprit.iter().flat_map(|culprit| &culprit.operands).filter_map(|(_, wire)| wire.as_ref());
        let read = boxes.iter().flat_map(|each| &each.edge.sources).chain(&graph.open.targets).chain(at_fault);
        read.for_each(|wire| uses[wire.0] += 1);

        // The last box and the length of the chain that each box starts; `None` for the rest of a chain.
        let mut spans: Vec<_> = (0..boxes.len()).map(|position| Some((position, 1))).collect();
        for chain in if self.unrolled { Vec::new() } else { repeats::chains(graph, &boxes, &uses) } {
            chain.iter().for_each(|&position| spans[position] = None);
            spans[chain[0]] = Some((chain[chain.len() - 1], chain.len()));
        }

        let mut draft = Draft { graph, sizes, net: Net::default(), sources: HashMap::new() };
        for (port, &wire) in graph.inputs.iter().zip(&graph.open.sources) {
            let (strand, hint) = (draft.produce(wire), format!("input {}: {}", port.name, draft.ty(wire)));
            draft.net.nodes.push(Node::boundary(Kind::Input, &port.name, strand, hint));
        }
        for (first, span) in boxes.iter().zip(spans) {
            let Some((last, count)) = span else { continue };
            if let Some(caption) = draft.constant(first) {
                let wire = first.edge.targets[0];
                draft.sources.insert(wire.0, Source::Constant(caption));
                if uses[wire.0] == 0 {
                    draft.strand(wire);
                }
            } else {
                self.add_box(&mut draft, first, &boxes[last], count, depth)?;
            }
        }
        culprit.into_iter().for_each(|culprit| draft.add_culprit(culprit));
        for (port, &wire) in graph.outputs.iter().zip(&graph.open.targets) {
            let (strand, hint) = (draft.strand(wire), format!("output {}: {}", port.name, draft.ty(wire)));
            draft.net.nodes.push(Node::boundary(Kind::Output, &port.name, strand, hint));
        }
        Ok(draft.net)
    }

    fn add_box(
        &mut self,
        draft: &mut Draft,
        first: &Operation,
        last: &Operation,
        count: usize,
        depth: usize,
    ) -> Result<()> {
        let (op, mut operands) = (first.label.op.substitute(&|symbol| draft.size(symbol)), &first.edge.sources[..]);
        let mut node = Node::new(Kind::Box, Caption::of_box(&op, first, last, count), Vec::new(), Vec::new());
        (node.opens, node.is_repeated) = (first.definitions().into_iter().cloned().collect(), count > 1);
        if depth > 0 && !node.opens.is_empty() {
            let types = |wires: &[NodeId]| Vec::from_iter(wires.iter().map(|&wire| draft.ty(wire)));
            node.kind = Kind::Frame(self.inside(&op, &types(operands), &types(&last.edge.targets), depth - 1)?);
            node.caption.role = Role::Frame;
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
            let sizes = definition.bind(&op.definition_operands(operands));
            Ok(self.net(definition.diagram(), &sizes, depth, None)?.framed(around, results))
        };
        let Op::If(_) = op else { return open(op.definitions()[0].1, operands) };

        // Both branches side by side, and a box that lets the chosen one's results through.
        let mut net = Net::default();
        let mut strands = |types: &[Type], name: &str| -> Vec<usize> {
            types.iter().map(|ty| net.add_strand(Strand { label: None, ..Strand::new(name, ty) })).collect()
        };
        let (inputs, chosen) = (strands(operands, "operand"), strands(results, "result"));
        let branches = [strands(results, "then"), strands(results, "else")];
        let port =
            |kind, strand| Node { caption: Caption::default(), ..Node::boundary(kind, "", strand, String::new()) };
        net.nodes.extend(inputs.iter().map(|&strand| port(Kind::Input, strand)));
        for ((key, definition), results) in op.definitions().into_iter().zip(branches.clone()) {
            let caption = Caption::new(Role::Frame, Font::Title, &format!("{key} {}", definition.name()));
            let inside: Result<Net> = open(definition, &operands[1..]);
            net.nodes.push(Node::new(Kind::Frame(inside?), caption, inputs[1..].to_vec(), results));
        }
        let either = [&inputs[..1], &branches.concat()].concat();
        net.nodes.push(Node::new(Kind::Box, Caption::new(Role::View, Font::Title, "either"), either, chosen.clone()));
        net.nodes.extend(chosen.into_iter().map(|strand| port(Kind::Output, strand)));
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
    sizes: &'a Sizes,
    net: Net,
    sources: HashMap<usize, Source>,
}

impl Draft<'_> {
    fn size(&self, symbol: &str) -> Option<Dim> {
        self.sizes.get(symbol).copied()
    }

    fn ty(&self, wire: NodeId) -> Type {
        self.graph.ty(wire).substitute(&|symbol| self.size(symbol))
    }

    fn produce(&mut self, wire: NodeId) -> usize {
        let strand = self.net.add_strand(Strand::new(&self.graph.name(wire), &self.ty(wire)));
        self.sources.insert(wire.0, Source::Strand(strand));
        strand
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

    fn constant(&self, operation: &Operation) -> Option<Caption> {
        let &[wire] = &operation.edge.targets[..] else { return None };
        let (name, ty) = (self.graph.name(wire), self.ty(wire));
        match (&operation.label.op, &operation.edge.sources[..]) {
            (op, []) => Caption::of_constant(&op.substitute(&|symbol| self.size(symbol)), &name, &ty),
            (Op::Transpose(transpose), [matrix]) if transpose.perm == [1, 0] || transpose.perm == [-1, -2] => {
                let param = self.graph.name(*matrix);
                let is_param = self.caption(matrix)?.role == Role::Param && self.graph.params.contains_key(&param);
                is_param.then(|| Caption::transposed(&param, &name, &ty))
            }
            _ => None,
        }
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
