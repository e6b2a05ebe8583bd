//! What a picture shows, before anything has a size or a place.

use super::caption::Caption;
use super::style::{Font, Line, Role};
use crate::diagram::Definition;
use crate::types::{DType, Type};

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
    pub fn new(kind: Kind, caption: Caption, operands: Vec<usize>, results: Vec<usize>) -> Node {
        Node { kind, caption, operands, results, sides: Default::default(), opens: Vec::new(), is_repeated: false }
    }

    pub fn boundary(is_input: bool, caption: Caption, strand: usize) -> Node {
        match is_input {
            true => Node::new(Kind::Input, caption, Vec::new(), vec![strand]),
            false => Node::new(Kind::Output, caption, vec![strand], Vec::new()),
        }
    }
}

impl Strand {
    pub fn new(name: &str, ty: &Type) -> Strand {
        let is_real = ty.dtype().is_float() || ty.dtype() == DType::C64;
        let role = if is_real { Role::Real } else { Role::Discrete };
        Strand { role, label: Some(Line::new(Font::Detail, ty.to_string())), hint: format!("{name}: {ty}") }
    }
}

impl Net {
    pub fn add_strand(&mut self, strand: Strand) -> usize {
        self.strands.push(strand);
        self.strands.len() - 1
    }

    /// Makes this the inside of a frame, around which the wires are `operands` and `results`. A type is written again
    /// only where the frame changes it.
    pub fn framed(mut self, operands: &[Type], results: &[Type]) -> Net {
        let (mut operands, mut results) = (operands.iter(), results.iter());
        for node in &mut self.nodes {
            let is_labelled =
                |strand: &Strand, ty: &Type| strand.label.as_ref().is_some_and(|l| l.text == ty.to_string());
            match node.kind {
                Kind::Input => {
                    let strand = &mut self.strands[node.results[0]];
                    let name = node.caption.lines.remove(0).text;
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
