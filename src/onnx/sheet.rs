//! A diagram under construction that can be read back: which box gave a wire, and what is known of its value.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use open_hypergraphs::lax::NodeId;

use super::facts::{self, Fact};
use super::params::Params;
use super::sequence::Sequence;
use crate::diagram::{Builder, Diagram, Graph, Wire};
use crate::error::Result;
use crate::ops::Op;
use crate::types::{Scalar, Type};

pub(super) struct Sheet<'g> {
    pub g: &'g Builder,
    pub params: &'g Params,
    pub sequences: RefCell<Vec<Sequence<'g>>>,
    facts: RefCell<HashMap<usize, Fact>>,
    /// The wires whose facts rest on a param, and so last only until that is trained.
    provisional: RefCell<HashSet<Option<NodeId>>>,
}

/// A box, read back.
pub(super) struct Producer<'g> {
    pub op: Op,
    pub operands: Vec<Wire<'g>>,
    results: Vec<Wire<'g>>,
}

impl<'g> Sheet<'g> {
    pub fn new(g: &'g Builder, params: &'g Params) -> Self {
        Sheet { g, params, sequences: RefCell::default(), facts: RefCell::default(), provisional: RefCell::default() }
    }

    pub fn input(&self, name: &str, ty: Type, fact: Fact) -> Wire<'g> {
        let wire = self.g.input(name, ty);
        self.note(wire, fact);
        wire
    }

    pub fn producer(&self, wire: Wire<'g>) -> Option<Producer<'g>> {
        self.g.with_graph(|graph| {
            let (label, edge) = graph.producer(wire.node()?)?;
            let wires = |nodes: &[NodeId]| nodes.iter().map(|&node| Wire::new(self.g, Some(node))).collect();
            Some(Producer { op: label.op.clone(), operands: wires(&edge.sources), results: wires(&edge.targets) })
        })
    }

    /// What can be said of a wire's value now. Worked out on demand, once, and without recursion.
    pub fn fact(&self, wire: Wire<'g>) -> Fact {
        let mut pending = vec![wire];
        while let Some(&next) = pending.last() {
            if self.noted(next).is_some() {
                pending.pop();
                continue;
            }
            let Some(Producer { op, operands, results }) = self.producer(next) else {
                self.note(next, Fact::Opaque);
                continue;
            };
            let unknown = operands.iter().filter(|&&operand| self.noted(operand).is_none());
            let before = pending.len();
            pending.extend(unknown);
            if pending.len() == before {
                let mut provisional = self.provisional.borrow_mut();
                if matches!(op, Op::Param(_)) || operands.iter().any(|operand| provisional.contains(&operand.node())) {
                    provisional.extend(results.iter().map(|result| result.node()));
                }
                let operands: Vec<_> =
                    operands.iter().map(|&each| (each.ty(), self.noted(each).unwrap_or(Fact::Opaque))).collect();
                let types: Vec<Type> = results.iter().map(|result| result.ty()).collect();
                let found = facts::of_box(&op, &operands, &types, self.params);
                results.into_iter().zip(found).for_each(|(result, fact)| self.note(result, fact));
            }
        }
        self.noted(wire).unwrap_or(Fact::Opaque)
    }

    /// The value of a wire that has one element, if that is the same in every run.
    pub fn number(&self, wire: Wire<'g>) -> Option<Scalar> {
        if wire.ty().count() != 1.into() {
            return None;
        }
        self.fact(wire).tensor()?.scalars().next()
    }

    /// A literal for a float that exporters compute from sizes and constants, such as the scale of an attention.
    pub fn as_literal(&self, wire: Wire<'g>) -> Option<Wire<'g>> {
        let is_computed = wire.dtype().is_float() && !self.producer(wire)?.operands.is_empty();
        let value = is_computed.then(|| self.number(wire))??;
        (!self.provisional.borrow().contains(&wire.node())).then(|| self.g.full(wire.dtype(), wire.shape(), value))
    }

    fn noted(&self, wire: Wire<'g>) -> Option<Fact> {
        match wire.node().filter(|_| facts::is_small(&wire.ty())) {
            Some(node) => self.facts.borrow().get(&node.0).cloned(),
            None => Some(Fact::Opaque),
        }
    }

    /// Lets the facts of these wires be worked out again, unless they are known.
    pub fn forget_unknown(&self, wires: &HashSet<usize>) {
        let mut facts = self.facts.borrow_mut();
        for wire in wires {
            if matches!(facts.get(wire), Some(Fact::Needs(_) | Fact::Opaque)) {
                facts.remove(wire);
            }
        }
    }

    pub fn note(&self, wire: Wire<'g>, fact: Fact) {
        self.facts.borrow_mut().extend(wire.node().map(|node| (node.0, fact)));
    }

    /// The diagram, without the arithmetic on shapes.
    pub fn finish<'n>(&self, outputs: impl IntoIterator<Item = (&'n str, Wire<'g>)>) -> Result<Diagram> {
        let draft = self.g.finish(outputs)?;
        draft.graph().keeping(&needed_wires(draft.graph())).map(Diagram::new)
    }
}

/// The wires that outputs depend on, and those of boxes that were read only for a shape that rests on a condition.
fn needed_wires(graph: &Graph) -> Vec<bool> {
    let live = graph.live_wires();
    let of_live_boxes = graph.operations().filter(|each| each.gives_any(&live)).flat_map(|each| &each.label.conditions);
    let mut recorded: HashSet<_> = of_live_boxes.collect();
    let mut roots = graph.targets().to_vec();
    for (label, edge) in graph.boxes().rev() {
        if label.conditions.iter().filter(|&condition| recorded.insert(condition)).count() > 0 {
            roots.extend(&edge.targets);
        }
    }
    graph.wires_behind(roots)
}
