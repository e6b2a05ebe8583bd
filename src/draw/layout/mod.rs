//! Layered layout, after Sugiyama, Tagawa and Toda: ranks along the flow, an order within each, then positions.
//!
//! General layout crates join nodes by edges. A string diagram needs ports that keep their order, boundaries that keep
//! theirs, and one wire that forks on its way to several boxes; those shape each of the three steps.

mod order;
mod place;
mod rank;

use super::Budget;
use super::net::Net;
use crate::error::Result;

/// A node's extent and ports, across the flow from its origin.
#[derive(Clone, Default)]
pub(super) struct Outline {
    pub low: f64,
    pub high: f64,
    pub inputs: Vec<f64>,
    pub outputs: Vec<f64>,
}

impl Outline {
    pub fn new(inputs: Vec<f64>, outputs: Vec<f64>) -> Outline {
        Outline { low: 0.0, high: 0.0, inputs, outputs }
    }
}

/// A node, or a lane: the place of a wire in a rank that it passes through.
pub(super) struct Cell {
    pub rank: usize,
    pub across: f64,
    pub outline: Outline,
    is_lane: bool,
}

/// A cell and one of its ports.
type End = (usize, usize);

/// A strand's step from one rank to the next.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub from: End,
    pub to: End,
    pub strand: usize,
}

pub(super) struct Grid {
    /// The net's nodes, in their order, and then the lanes.
    pub cells: Vec<Cell>,
    /// The cells of each rank, in order across the flow. The first holds the inputs, and the last the outputs.
    pub ranks: Vec<Vec<usize>>,
    /// The links from each rank to the next. Those from one port are together.
    pub channels: Vec<Vec<Link>>,
}

impl Grid {
    pub fn new(net: &Net, outlines: Vec<Outline>, budget: &mut Budget) -> Result<Grid> {
        let mut readers: Vec<Vec<End>> = vec![Vec::new(); net.strands.len()];
        for (index, node) in net.nodes.iter().enumerate() {
            node.operands.iter().enumerate().for_each(|(port, &strand)| readers[strand].push((index, port)));
        }
        let (rank_of, count) = rank::assign(net, &readers);
        readers.iter_mut().for_each(|ends| ends.sort_by_key(|&(node, _)| rank_of[node]));
        let lanes =
            |(node, strand): (usize, usize)| readers[strand].last().map_or(0, |end| rank_of[end.0] - rank_of[node] - 1);
        let sources =
            net.nodes.iter().enumerate().flat_map(|(index, node)| node.results.iter().map(move |&s| (index, s)));
        budget.spend(sources.map(lanes).sum())?;

        let mut grid =
            Grid { cells: Vec::new(), ranks: vec![Vec::new(); count], channels: vec![Vec::new(); count - 1] };
        for (rank, outline) in rank_of.into_iter().zip(outlines) {
            grid.add_cell(rank, outline, false);
        }
        for (index, node) in net.nodes.iter().enumerate() {
            for (port, &strand) in node.results.iter().enumerate() {
                grid.route(strand, (index, port), &readers[strand]);
            }
        }
        order::untangle(&mut grid);
        place::position(&mut grid);
        Ok(grid)
    }

    fn add_cell(&mut self, rank: usize, outline: Outline, is_lane: bool) -> usize {
        self.ranks[rank].push(self.cells.len());
        self.cells.push(Cell { rank, across: 0.0, outline, is_lane });
        self.cells.len() - 1
    }

    /// One trunk as far as the last reader, with a branch to each on the way.
    fn route(&mut self, strand: usize, mut from: End, readers: &[End]) {
        for &to in readers {
            for rank in self.cells[from.0].rank + 1..self.cells[to.0].rank {
                let lane = (self.add_cell(rank, Outline::new(vec![0.0], vec![0.0]), true), 0);
                self.channels[rank - 1].push(Link { from, to: lane, strand });
                from = lane;
            }
            self.channels[self.cells[from.0].rank].push(Link { from, to, strand });
        }
    }

    /// Where a link starts, across the flow.
    pub fn source(&self, link: &Link) -> f64 {
        self.cells[link.from.0].across + self.cells[link.from.0].outline.outputs[link.from.1]
    }

    /// Where a link ends, across the flow.
    pub fn target(&self, link: &Link) -> f64 {
        self.cells[link.to.0].across + self.cells[link.to.0].outline.inputs[link.to.1]
    }

    pub fn has_crossing(&self, links: &[Link]) -> bool {
        let mut ends: Vec<(f64, f64)> = links.iter().map(|link| (self.source(link), self.target(link))).collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        !ends.is_sorted_by_key(|end| end.1)
    }

    /// Each cell's position within its rank.
    fn slots(&self) -> Vec<usize> {
        let mut slots = vec![0; self.cells.len()];
        self.ranks.iter().flat_map(|rank| rank.iter().enumerate()).for_each(|(slot, &cell)| slots[cell] = slot);
        slots
    }
}
