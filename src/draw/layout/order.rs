//! Orders each rank so that few wires cross.

use super::{End, Grid};

/// Links visited in all, over which a small diagram gets many fresh starts and a large one a single start.
const EFFORT: usize = 20_000;
const MOST_STARTS: usize = 100;
/// Sweeps down and back from each start.
const ROUNDS: usize = 4;

const UPSTREAM: usize = 0;
const DOWNSTREAM: usize = 1;

pub(super) fn untangle(grid: &mut Grid) {
    let mut neighbours = vec![[Vec::new(), Vec::new()]; grid.cells.len()];
    for link in grid.channels.iter().flatten() {
        neighbours[link.to.0][UPSTREAM].push((link.to.1, link.from));
        neighbours[link.from.0][DOWNSTREAM].push((link.from.1, link.to));
    }
    neighbours.iter_mut().flatten().for_each(|ends| ends.sort_unstable());
    let starts = (EFFORT / grid.cells.len().max(1)).clamp(1, MOST_STARTS);
    let mut order = Order { slots: grid.slots(), grid, neighbours };
    let mut random = fastrand::Rng::with_seed(0);
    let mut best = (usize::MAX, Vec::new());
    'search: for start in 0..starts {
        order.restart(if start % 2 == 0 { UPSTREAM } else { DOWNSTREAM }, (start >= 2).then_some(&mut random));
        for sweep in 0..=2 * ROUNDS {
            let crossings = order.crossings();
            if crossings < best.0 {
                best = (crossings, order.grid.ranks.clone());
            }
            if crossings == 0 {
                break 'search;
            }
            order.sweep((start + sweep) % 2);
        }
    }
    grid.ranks = best.1;
}

struct Order<'a> {
    grid: &'a mut Grid,
    slots: Vec<usize>,
    /// On each side of each cell: its own port, and the far end, of every link.
    neighbours: Vec<[Vec<(usize, End)>; 2]>,
}

impl Order<'_> {
    /// Boundaries keep their order, so only the ranks between them move.
    fn inner_ranks(&self) -> std::ops::Range<usize> {
        1..self.grid.ranks.len() - 1
    }

    fn renumber(&mut self, rank: usize) {
        self.grid.ranks[rank].iter().enumerate().for_each(|(slot, &cell)| self.slots[cell] = slot);
    }

    /// Orders cells as a depth-first walk from one boundary meets them, which draws a tree with no crossing.
    fn restart(&mut self, towards: usize, mut random: Option<&mut fastrand::Rng>) {
        let ranks = &self.grid.ranks;
        let boundary = if towards == UPSTREAM { &ranks[ranks.len() - 1] } else { &ranks[0] };
        let mut pending: Vec<usize> = (0..self.slots.len()).chain(boundary.iter().rev().copied()).collect();
        let (mut met, mut count) = (vec![usize::MAX; self.slots.len()], 0);
        while let Some(cell) = pending.pop() {
            if met[cell] == usize::MAX {
                met[cell] = count;
                count += 1;
                let known = pending.len();
                pending.extend(self.neighbours[cell][towards].iter().rev().map(|(_, end)| end.0));
                if let Some(random) = &mut random {
                    random.shuffle(&mut pending[known..]);
                }
            }
        }
        for rank in self.inner_ranks() {
            self.grid.ranks[rank].sort_by_key(|&cell| met[cell]);
            self.renumber(rank);
        }
    }

    /// Sorts each rank in turn by where its neighbours on one side are, then mends it by exchanges.
    fn sweep(&mut self, side: usize) {
        let mut ranks: Vec<usize> = self.inner_ranks().collect();
        if side == DOWNSTREAM {
            ranks.reverse();
        }
        for &rank in &ranks {
            // A cell with no neighbour on that side stays in its slot.
            let cells = self.grid.ranks[rank].iter().copied().filter(|&cell| !self.neighbours[cell][side].is_empty());
            let mut sorted: Vec<(f64, usize)> = cells.map(|cell| (self.barycentre(cell, side), cell)).collect();
            let free: Vec<usize> = sorted.iter().map(|&(_, cell)| self.slots[cell]).collect();
            sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
            free.into_iter().zip(sorted).for_each(|(slot, (_, cell))| self.grid.ranks[rank][slot] = cell);
            self.renumber(rank);
        }
        ranks.into_iter().for_each(|rank| self.exchange(rank));
    }

    fn barycentre(&self, cell: usize, side: usize) -> f64 {
        let position = |&(_, (other, port)): &(usize, End)| {
            let outline = &self.grid.cells[other].outline;
            let ports = if side == UPSTREAM { outline.outputs.len() } else { outline.inputs.len() };
            self.slots[other] as f64 + (port as f64 + 0.5) / ports as f64
        };
        self.neighbours[cell][side].iter().map(position).sum::<f64>() / self.neighbours[cell][side].len() as f64
    }

    /// Swaps neighbours in a rank wherever that removes crossings.
    fn exchange(&mut self, rank: usize) {
        for slot in 1..self.grid.ranks[rank].len() {
            let first = self.grid.ranks[rank][slot - 1];
            let second = self.grid.ranks[rank][slot];
            let (above, above_if_swapped) = self.crossings_between(first, second, UPSTREAM);
            let (below, below_if_swapped) = self.crossings_between(first, second, DOWNSTREAM);
            if above_if_swapped + below_if_swapped < above + below {
                self.grid.ranks[rank].swap(slot - 1, slot);
                self.slots.swap(first, second);
            }
        }
    }

    /// How often two cells' links on one side cross as the cells stand, and how often they would if swapped.
    fn crossings_between(&self, first: usize, second: usize, side: usize) -> (usize, usize) {
        let far = |cell: usize| self.neighbours[cell][side].iter().map(|&(_, (other, port))| (self.slots[other], port));
        let mut seconds: smallvec::SmallVec<[End; 4]> = far(second).collect();
        seconds.sort_unstable();
        far(first).fold((0, 0), |(now, swapped), end| {
            let before = seconds.partition_point(|&e| e < end);
            let up_to = seconds.partition_point(|&e| e <= end);
            (now + before, swapped + seconds.len() - up_to)
        })
    }

    fn crossings(&self) -> usize {
        let place = |(cell, port): End| (self.slots[cell], port);
        let mut ends = Vec::new();
        let in_channel = |links: &Vec<super::Link>| {
            ends.clear();
            ends.extend(links.iter().map(|link| (place(link.from), place(link.to))));
            ends.sort_unstable();
            inversions(&mut ends)
        };
        self.grid.channels.iter().map(in_channel).sum()
    }
}

/// Sorts links by their second ends, and counts the pairs that were out of that order.
fn inversions(links: &mut [(End, End)]) -> usize {
    if links.is_sorted_by_key(|link| link.1) {
        return 0;
    }
    let (left, right) = links.split_at_mut(links.len() / 2);
    let within = inversions(left) + inversions(right);
    let between: usize = left.iter().map(|link| right.partition_point(|other| other.1 < link.1)).sum();
    links.sort_by_key(|link| link.1);
    within + between
}
