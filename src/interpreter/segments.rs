//! A schedule splits at each step that binds a size. The shapes and conditions of a segment wait for that step.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::backend::Backend;
use super::schedule::{DistinctType, Task};
use super::steps::Steps;
use crate::diagram::{Diagram, Origin};
use crate::types::Condition;

#[derive(Default)]
pub(super) struct Segment {
    pub symbols: Vec<Learnt>,
    /// Positions among the schedule's types.
    pub types: Vec<usize>,
    pub conditions: Vec<(Condition, Origin)>,
}

/// A symbol, and the axis of a step's result that has its size.
pub(super) struct Learnt {
    pub symbol: &'static str,
    pub result: usize,
    pub axis: usize,
}

/// Gives each task that binds a size its segment, and returns the segment before them all.
pub(super) fn split<B: Backend>(
    steps: &Steps<B>,
    types: &[DistinctType],
    diagram: &Diagram,
    tasks: &mut [Task],
) -> Segment {
    let mut segments = vec![Segment::default()];
    let mut openers = Vec::new();
    let mut segment_of: HashMap<&str, usize> = HashMap::new();
    for (index, task) in tasks.iter().enumerate().filter(|_| !steps.computed.is_empty()) {
        let results = &steps.list[task.position].results;
        let mut symbols = Vec::new();
        for (result, wire) in results.iter().enumerate() {
            for (axis, size) in steps.types[wire.0].shape().iter().enumerate() {
                let is_own = |symbol: &&str| steps.computed.get(symbol).is_some_and(|wire| results.contains(wire));
                symbols.extend(size.as_symbol().filter(is_own).map(|symbol| Learnt { symbol, result, axis }));
            }
        }
        if !symbols.is_empty() {
            segment_of.extend(symbols.iter().map(|learnt| (learnt.symbol, segments.len())));
            segments.push(Segment { symbols, ..Segment::default() });
            openers.push(index);
        }
    }

    let latest = |symbols: &[&str]| symbols.iter().filter_map(|symbol| segment_of.get(symbol)).copied().max();
    for (position, DistinctType { ty, .. }) in types.iter().enumerate() {
        segments[latest(&Vec::from_iter(ty.symbols())).unwrap_or(0)].types.push(position);
    }
    // No output needs these sizes, so no run learns them.
    let unneeded: HashSet<&str> =
        diagram.graph().computed().into_keys().filter(|symbol| !segment_of.contains_key(symbol)).collect();
    for (condition, origin) in conditions(diagram) {
        let symbols = condition.symbols();
        if !symbols.iter().any(|symbol| unneeded.contains(symbol)) {
            segments[latest(&symbols).unwrap_or(0)].conditions.push((condition, origin));
        }
    }

    for (index, segment) in openers.into_iter().zip(segments.drain(1..)) {
        tasks[index].opens = Some(Box::new(segment));
    }
    segments.remove(0)
}

/// Each with the first box that needs it.
fn conditions(diagram: &Diagram) -> IndexMap<Condition, Origin> {
    let mut conditions = IndexMap::new();
    for (label, _) in diagram.graph().boxes() {
        for condition in &label.conditions {
            conditions.entry(condition.clone()).or_insert_with(|| label.origin.clone());
        }
    }
    conditions
}
