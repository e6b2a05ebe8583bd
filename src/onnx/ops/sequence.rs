//! Sequences whose positions are known at the time of import, and optionals that are known to be there or not.

use super::prelude::*;
use crate::onnx::sequence::{Sequence, place};

pub(super) const OPS: Family = &[
    ("SequenceEmpty", List(empty)),
    ("SequenceConstruct", List(|n| Ok(Sequence::Items(n.inputs())))),
    ("SplitToSequence", List(split)),
    ("SequenceInsert", List(insert)),
    ("SequenceErase", List(erase)),
    ("SequenceAt", One(|n| n.sequence(0)?.at(only(n.integers(1)?)?))),
    ("SequenceLength", One(|n| Ok(n.g.dim(n.sequence(0)?.length())))),
    ("ConcatFromSequence", One(concat)),
    ("OptionalHasElement", One(|n| Ok(n.g.full(DType::Bool, (), n.has(0))))),
    ("OptionalGetElement", One(|n| Ok(n.input(0)))),
];

fn empty<'g>(n: &Node<'_, 'g>) -> Result<Sequence<'g>> {
    n.ignore(&["dtype"]);
    Ok(Sequence::Items(Vec::new()))
}

fn split<'g>(n: &Node<'_, 'g>) -> Result<Sequence<'g>> {
    let (whole, axis, keeps_axis) = (n.input(0), n.int("axis", 0), n.int("keepdims", 1) != 0);
    let size = match n.optional(1) {
        None => keeps_axis.then_some(1),
        Some(size) if size.rank() == 0 => Some(only(n.integers(1)?)?),
        Some(_) => return Ok(Sequence::Items(whole.split(axis, n.sizes(1)?))),
    };
    ensure!(size.is_none_or(|size| size > 0), Value, "needs pieces that are not empty");
    Ok(Sequence::Pieces { whole, axis, size })
}

fn position(n: &Node, index: usize) -> Result<Option<i64>> {
    n.optional_integers(index)?.map(only).transpose()
}

fn insert<'g>(n: &Node<'_, 'g>) -> Result<Sequence<'g>> {
    let mut items = n.sequence(0)?.items()?;
    let length = items.len();
    items.insert(place(position(n, 2)?.unwrap_or(length as i64), length, length + 1)?, n.input(1));
    Ok(Sequence::Items(items))
}

fn erase<'g>(n: &Node<'_, 'g>) -> Result<Sequence<'g>> {
    let mut items = n.sequence(0)?.items()?;
    items.remove(place(position(n, 1)?.unwrap_or(-1), items.len(), items.len())?);
    Ok(Sequence::Items(items))
}

fn concat<'g>(n: &Node<'_, 'g>) -> Result<Wire<'g>> {
    let (mut items, axis) = (n.sequence(0)?.items()?, n.required_int("axis")?);
    ensure!(!items.is_empty(), Arity, "cannot join an empty sequence");
    if n.flag("new_axis") {
        items.iter_mut().for_each(|item| *item = item.unsqueeze(axis));
    }
    Ok(fit::concat(&items, axis))
}
