//! How far along the flow each node stands.

use super::End;
use crate::draw::net::{Kind, Net};

/// Each node's rank, and the number of ranks. Inputs have the first to themselves, and outputs the last.
pub(super) fn assign(net: &Net, readers: &[Vec<End>]) -> (Vec<usize>, usize) {
    // First, everything as early as it can be.
    let mut ranks = Vec::with_capacity(net.nodes.len());
    let mut sources = vec![0; net.strands.len()];
    let mut follows_input = Vec::with_capacity(net.nodes.len());
    for (index, node) in net.nodes.iter().enumerate() {
        let is_input = matches!(node.kind, Kind::Input);
        let parents = node.operands.iter().map(|&strand| sources[strand]);
        ranks.push(if is_input { 0 } else { 1 + parents.clone().map(|parent| ranks[parent]).max().unwrap_or(0) });
        follows_input.push(is_input || parents.clone().any(|parent| follows_input[parent]));
        node.results.iter().for_each(|&strand| sources[strand] = index);
    }
    let is_output = |index: &usize| matches!(net.nodes[*index].kind, Kind::Output);
    let last = 1 + (0..ranks.len()).filter(|index| !is_output(index)).map(|index| ranks[index]).max().unwrap_or(0);
    (0..ranks.len()).filter(is_output).for_each(|index| ranks[index] = last);

    // Then, from the back, a box moves up to its first reader if that saves wire, or if no input leads to it.
    let furthest = |ends: &Vec<End>| ends.iter().map(|&(node, _)| ranks[node]).max().unwrap_or(0);
    let mut ends: Vec<usize> = readers.iter().map(furthest).collect();
    for (index, node) in net.nodes.iter().enumerate().rev().filter(|(_, node)| !matches!(node.kind, Kind::Input)) {
        let read = node.results.iter().map(|&strand| &readers[strand]).filter(|ends| !ends.is_empty());
        let Some(latest) = read.clone().flatten().map(|&(reader, _)| ranks[reader] - 1).min() else { continue };
        let saved = read.count() * (latest - ranks[index]);
        let spent: usize = node.operands.iter().map(|&strand| latest.saturating_sub(ends[strand])).sum();
        if spent < saved || !follows_input[index] {
            ranks[index] = latest;
            node.operands.iter().for_each(|&strand| ends[strand] = ends[strand].max(latest));
        }
    }
    (ranks, last + 1)
}
