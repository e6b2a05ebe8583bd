//! `Loop`. One that only counts is a `scan`, and so has a gradient. One that may stop early is a `while`. If that stacks
//! rows too, the `while` counts the turns and a `scan` then takes them again, since a stack's size has to be known.

use std::cell::Cell;

use super::control::Outer;
use super::prelude::*;
use crate::onnx::bodies::{self, Body};
use crate::onnx::sheet::Sheet;

pub(super) const OPS: Family = &[("Loop", Many(repeat))];

/// A body may be imported twice, so each level doubles the work.
const DEEPEST: usize = 8;
/// Exporters write a count like this, or greater, for no limit.
const ENDLESS: i64 = i32::MAX as i64;

/// Imports the body of a `Loop` or a `Scan`.
pub(super) fn in_loop<T>(n: &Node, import: impl FnOnce() -> T) -> T {
    let depth = &n.frame.import.loop_depth;
    depth.set(depth.get() + 1);
    let body = import();
    depth.set(depth.get() - 1);
    body
}

fn is_true<'g>(sheet: &Sheet<'g>, condition: Wire<'g>) -> bool {
    sheet.number(condition).is_some_and(|truth| truth.to_f64() != 0.0)
}

fn repeat<'g>(n: &Node<'_, 'g>) -> Result<Vec<Wire<'g>>> {
    ensure!(n.frame.import.loop_depth.get() < DEEPEST, Limit, "nests deeper than the limit of {DEEPEST} loops");
    let graph = n.subgraph("body")?;
    let carries: Vec<Wire> = (2..n.input_count()).map(|index| n.input(index)).collect();
    let count = carries.len();
    ensure!(graph.outputs.len() > count, Arity, "has a body that gives too few results for {count} carries");
    let outer = Outer::of(n, &[graph]);
    // From the carries and the turn's number, the condition, the carries and the rows.
    let turn: Body = &|sheet, inputs, captured| {
        let given = [&[inputs[count], sheet.g.full(DType::Bool, (), true)], &inputs[..count]].concat();
        in_loop(n, || outer.import(n, graph, sheet, given, captured))
    };

    let limit = n.optional(0).map_or_else(|| n.g.dim(i64::MAX), |limit| limit.reshape(()));
    let starts = n.optional(1).map_or_else(|| n.g.full(DType::Bool, (), true), |starts| starts.reshape(()));
    let only_counts = Cell::new(false);
    let state = [&carries[..], &[n.g.dim(0), limit, starts & limit.gt(0)]].concat();
    let mut last = bodies::repeat(n.sheet, "body", [&state, &outer.wires], &|sheet, inputs, captured| {
        let (next, limit) = (inputs[count] + 1, inputs[count + 1]);
        let results = turn(sheet, inputs, captured)?;
        only_counts.set(is_true(sheet, results[0]));
        Ok([&results[1..=count], &[next, limit, results[0].reshape(()) & next.lt(limit)]].concat())
    })?;

    let is_endless = n.sheet.number(limit).is_some_and(|limit| limit.to_f64() >= ENDLESS as f64);
    let turns = if only_counts.get() && is_true(n.sheet, starts) && !is_endless {
        if n.is_computed(0) { limit.maximum(0).bind() } else { only(n.sizes(0)?)?.max(0) }
    } else if graph.outputs.len() > 1 + count {
        last[count].bind()
    } else {
        last.truncate(count);
        return Ok(last);
    };
    let numbers = [fit::counting(limit, turns)];
    let step: Body = &|sheet, inputs, captured| Ok(turn(sheet, inputs, captured)?.split_off(1));
    bodies::scan(n.sheet, "body", [&carries, &numbers, &outer.wires], step)
}
