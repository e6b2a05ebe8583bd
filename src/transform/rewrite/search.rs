//! Finding a pattern behind one wire of a graph: a depth-first search that backs up where operands commute.

use open_hypergraphs::lax::NodeId;
use smallvec::{SmallVec, smallvec};

use crate::diagram::Graph;
use crate::error::{Result, ensure};
use crate::limits;
use crate::ops::Op;
use crate::ops::elementwise::{Binary, BinaryFn};
use crate::types::{DType, Scalar};

/// Two wires count as one if this many comparisons show that the same ops compute them.
const MOST_COMPARISONS: usize = 32;

/// For each wire of a pattern, the wire of the subject that it stands for. Literals have none.
pub(super) type Binding = [Option<NodeId>];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rigour {
    /// Only the wiring and the ops' names count, as in a sketch.
    Structure,
    /// Types, attributes and literals count too.
    Exact,
}

/// A wire of the pattern that has to stand for one of the subject.
#[derive(Clone, Copy)]
struct Goal {
    pattern: NodeId,
    subject: NodeId,
    usage: Usage,
}

/// How a wire is read, which says how far two literals may differ.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Whole,
    /// By an op that broadcasts and promotes it, so only its value matters.
    Elementwise,
    /// As a divisor on one side and a factor on the other.
    Reciprocal,
}

type Accept<'a> = &'a mut dyn FnMut(&Binding) -> bool;

pub(super) struct Search<'a> {
    pattern: &'a Graph,
    subject: &'a Graph,
    rigour: Rigour,
    bound: SmallVec<[Option<NodeId>; 32]>,
    goals: SmallVec<[Goal; 16]>,
    steps: usize,
}

impl<'a> Search<'a> {
    /// `operands` are what the pattern's inputs have to stand for; with none, they stand for anything.
    pub fn new(pattern: &'a Graph, subject: &'a Graph, rigour: Rigour, operands: &[NodeId]) -> Self {
        let mut bound = smallvec![None; pattern.wire_count()];
        pattern.sources().iter().zip(operands).for_each(|(input, &operand)| bound[input.0] = Some(operand));
        Search { pattern, subject, rigour, bound, goals: SmallVec::new(), steps: 0 }
    }

    /// A quick test that rules out nearly every wire, before a search is set up.
    pub fn is_promising(pattern: &Graph, subject: &Graph, root: NodeId) -> bool {
        let (Some((wanted, _)), Some((found, _))) = (pattern.producer(pattern.targets()[0]), subject.producer(root))
        else {
            return false;
        };
        family(&wanted.op) == family(&found.op)
            || is_scaling(&wanted.op) && is_scaling(&found.op)
            || may_vanish(&wanted.op)
    }

    /// Offers each way in which the pattern gives `root` to `accept`, until that takes one.
    pub fn run(mut self, root: NodeId, accept: Accept) -> Result<bool> {
        self.goals.push(Goal { pattern: self.pattern.targets()[0], subject: root, usage: Usage::Whole });
        let is_found = self.solve(accept);
        let most = limits::MATCH_STEPS;
        ensure!(is_found || self.steps <= most, Limit, "matching one box takes more than {most} steps");
        Ok(is_found)
    }

    fn solve(&mut self, accept: Accept) -> bool {
        self.steps += 1;
        if self.steps > limits::MATCH_STEPS {
            return false;
        }
        let Some(goal) = self.goals.pop() else { return accept(&self.bound) };
        let is_solved = self.reach(goal, accept);
        self.goals.push(goal);
        is_solved
    }

    /// Takes `goal` as met if `subgoals` are, and goes on to the rest.
    fn assume(&mut self, goal: Goal, subgoals: &[Goal], accept: Accept) -> bool {
        let before = self.goals.len();
        self.bound[goal.pattern.0] = Some(goal.subject);
        self.goals.extend(subgoals.iter().rev().copied());
        let is_solved = self.solve(accept);
        self.goals.truncate(before);
        self.bound[goal.pattern.0] = None;
        is_solved
    }

    fn reach(&mut self, goal: Goal, accept: Accept) -> bool {
        if let Some(value) = self.pattern.literal(goal.pattern) {
            return self.is_same_literal(goal, value) && self.solve(accept);
        }
        if let Some(known) = self.bound[goal.pattern.0] {
            return is_same_value(self.subject, known, goal.subject, &mut { MOST_COMPARISONS }) && self.solve(accept);
        }
        let Some((label, edge)) = self.pattern.producer(goal.pattern) else { return self.assume(goal, &[], accept) };
        if self.reach_box(goal, accept) {
            return true;
        }
        let skipped = edge.sources.first().filter(|_| self.rigour == Rigour::Structure && may_vanish(&label.op));
        skipped.is_some_and(|&pattern| self.assume(goal, &[Goal { pattern, ..goal }], accept))
    }

    fn reach_box(&mut self, goal: Goal, accept: Accept) -> bool {
        let (Some((wanted, ours)), Some((found, theirs))) =
            (self.pattern.producer(goal.pattern), self.subject.producer(goal.subject))
        else {
            return false;
        };
        let place = |results: &[NodeId], wire| results.iter().position(|&result| result == wire);
        let is_exact = self.rigour == Rigour::Exact;
        if ours.sources.len() != theirs.sources.len()
            || place(&ours.targets, goal.pattern) != place(&theirs.targets, goal.subject)
            || is_exact && self.pattern.ty(goal.pattern) != self.subject.ty(goal.subject)
        {
            return false;
        }
        if family(&wanted.op) != family(&found.op) {
            return is_scaling(&wanted.op) && is_scaling(&found.op) && self.reach_scaling(goal, accept);
        }
        if is_exact && !wanted.op.means_the_same(&found.op, &self.subject.types(&theirs.sources)) {
            return false;
        }
        let usage = if matches!(wanted.op, Op::Binary(_) | Op::Where(_)) { Usage::Elementwise } else { Usage::Whole };
        let pairs = ours.sources.iter().zip(&theirs.sources);
        let subgoals: SmallVec<[Goal; 4]> =
            pairs.map(|(&pattern, &subject)| Goal { pattern, subject, usage }).collect();
        if self.assume(goal, &subgoals, accept) {
            return true;
        }
        let (Op::Binary(binary), &[a, b]) = (&wanted.op, &subgoals[..]) else { return false };
        let swapped = [Goal { subject: b.subject, ..a }, Goal { subject: a.subject, ..b }];
        binary.kind.commutes() && a.subject != b.subject && self.assume(goal, &swapped, accept)
    }

    /// `x / c` is `x * (1 / c)` for a literal `c`.
    fn reach_scaling(&mut self, goal: Goal, accept: Accept) -> bool {
        let (Some([x, c]), Some([y, d])) = (scaled(self.pattern, goal.pattern), scaled(self.subject, goal.subject))
        else {
            return false;
        };
        let factors = Goal { pattern: c, subject: d, usage: Usage::Reciprocal };
        self.assume(goal, &[factors, Goal { pattern: x, subject: y, usage: Usage::Elementwise }], accept)
    }

    fn is_same_literal(&self, goal: Goal, wanted: Scalar) -> bool {
        let found = self.subject.literal(goal.subject);
        if self.rigour == Rigour::Structure {
            return found.is_some() || is_size(self.subject, goal.subject);
        }
        let ty = self.subject.ty(goal.subject);
        found.is_some_and(|found| match goal.usage {
            Usage::Whole => self.pattern.ty(goal.pattern) == ty && is_close(found, wanted, ty.dtype()),
            Usage::Elementwise => is_close(found, wanted, ty.dtype()),
            Usage::Reciprocal => is_close(found, wanted.to_f64().recip().into(), ty.dtype()),
        })
    }
}

/// Ops that differ only in how they state their result's shape are one.
fn family(op: &Op) -> &'static str {
    if matches!(op, Op::Squeeze(_)) { "reshape" } else { op.name() }
}

/// Whether the builder leaves this op out where it would change nothing.
fn may_vanish(op: &Op) -> bool {
    matches!(op, Op::Cast(_) | Op::Reshape(_) | Op::Broadcast(_))
}

fn is_scaling(op: &Op) -> bool {
    matches!(op, Op::Binary(Binary { kind: BinaryFn::Mul | BinaryFn::Div }))
}

/// The float that a `mul` or a `div` scales, and the literal that it scales it by.
fn scaled(graph: &Graph, wire: NodeId) -> Option<[NodeId; 2]> {
    let (label, edge) = graph.producer(wire).filter(|_| graph.ty(wire).dtype().is_float())?;
    let [a, b] = edge.sources[..] else { return None };
    let commutes = matches!(&label.op, Op::Binary(binary) if binary.kind.commutes());
    let orders = [Some([a, b]), commutes.then_some([b, a])];
    orders.into_iter().flatten().find(|&[_, factor]| graph.literal(factor).is_some())
}

/// Whether a wire is a `dim`, which in a sketch of fixed sizes is a literal.
fn is_size(graph: &Graph, wire: NodeId) -> bool {
    let producer = |wire| graph.producer(wire);
    let source = producer(wire).and_then(|(label, edge)| match label.op {
        Op::Cast(_) => producer(edge.sources[0]),
        _ => Some((label, edge)),
    });
    source.is_some_and(|(label, _)| matches!(label.op, Op::DimValue(_)))
}

/// Whether a literal of this dtype may be the wanted number, typed to a few digits less or rounded on its way.
fn is_close(found: Scalar, wanted: Scalar, dtype: DType) -> bool {
    if let (Some(found), Some(wanted)) = (found.to_integer(), wanted.to_integer()) {
        return found == wanted;
    }
    if matches!(found, Scalar::Complex(..)) || matches!(wanted, Scalar::Complex(..)) {
        return found == wanted;
    }
    let tolerance = match dtype {
        DType::F32 => 2.0 * f64::from(f32::EPSILON),
        DType::F64 => 2.0 * f64::EPSILON,
        _ => 0.0,
    };
    let wanted = if dtype.is_float() { wanted.rounded_to(dtype) } else { wanted }.to_f64();
    let found = found.to_f64();
    found == wanted || found.is_nan() && wanted.is_nan() || ((found - wanted) / wanted).abs() <= tolerance
}

/// Code that spells one expression twice makes two wires of one value.
fn is_same_value(graph: &Graph, a: NodeId, b: NodeId, comparisons: &mut usize) -> bool {
    if a == b {
        return true;
    }
    let (Some((a_label, a_edge)), Some((b_label, b_edge))) = (graph.producer(a), graph.producer(b)) else {
        return false;
    };
    *comparisons = comparisons.saturating_sub(1);
    *comparisons > 0
        && a_edge.targets.len() == 1
        && a_edge.sources.len() == b_edge.sources.len()
        && a_label.op == b_label.op
        && a_edge.sources.iter().zip(&b_edge.sources).all(|(&a, &b)| is_same_value(graph, a, b, comparisons))
}
