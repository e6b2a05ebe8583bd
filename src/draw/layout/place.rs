//! Positions across the flow. As in Brandes and Köpf's method, links that do not cross one another are made straight,
//! which joins cells into rigid columns; the columns then slide towards what they are linked to.

use std::collections::BTreeMap;

use super::{Cell, Grid, Link};

/// Between two lanes, and between anything else.
const LANE_GAP: f64 = 15.0;
const GAP: f64 = 20.0;
const SLIDES: usize = 12;

pub(super) fn position(grid: &mut Grid) {
    let column_of = straighten(grid);
    let mut columns = vec![Column::default(); grid.cells.len()];
    for pair in grid.ranks.iter().flat_map(|rank| rank.windows(2)) {
        let (low, high) = (&grid.cells[pair[0]], &grid.cells[pair[1]]);
        let gap = if low.is_lane && high.is_lane { LANE_GAP } else { GAP };
        let distance = (low.across + low.outline.high + gap) - (high.across + high.outline.low);
        columns[column_of[pair[1]]].below.push((column_of[pair[0]], distance));
        columns[column_of[pair[0]]].above.push((column_of[pair[1]], distance));
    }
    for link in grid.channels.iter().flatten().filter(|link| column_of[link.from.0] != column_of[link.to.0]) {
        let from = column_of[link.from.0];
        let to = column_of[link.to.0];
        let offset = grid.target(link) - grid.source(link);
        columns[from].pulls.push((to, offset));
        columns[to].pulls.push((from, -offset));
    }
    let positions = settle(&columns, &column_of);
    grid.cells.iter_mut().zip(column_of).for_each(|(cell, column)| cell.across += positions[column]);
}

/// Gives each cell's column, named by its first cell, and sets `across` to its offset within that.
fn straighten(grid: &mut Grid) -> Vec<usize> {
    let (slots, mut column_of) = (grid.slots(), Vec::from_iter(0..grid.cells.len()));
    // Each cell's first port that a lane leads to.
    let mut lane_ports: Vec<Option<usize>> = vec![None; grid.cells.len()];
    for link in grid.channels.iter().flatten().filter(|link| grid.cells[link.from.0].is_lane) {
        let (cell, port) = link.to;
        lane_ports[cell] = Some(lane_ports[cell].map_or(port, |other| other.min(port)));
    }
    for channel in 0..grid.channels.len() {
        let mut links: Vec<(Claim, Link)> = Vec::new();
        for fan in grid.channels[channel].chunk_by(|a, b| a.from == b.from) {
            let mut fan = fan.to_vec();
            fan.sort_by_key(|link| (slots[link.to.0], link.to.1));
            let claim = |(index, link): (usize, &Link)| {
                let off_centre = (2 * index + 1).abs_diff(fan.len());
                (Claim::new(&grid.cells, link, off_centre, lane_ports[link.to.0]), *link)
            };
            links.extend(fan.iter().enumerate().map(claim));
        }
        links.sort_by_key(|(claim, _)| *claim);
        let mut straight = BTreeMap::new();
        for (_, link) in links {
            let (from, to) = (slots[link.from.0], slots[link.to.0]);
            let is_clear = straight.range(..=from).next_back().is_none_or(|(&other, &end)| other < from && end < to)
                && straight.range(from..).next().is_none_or(|(_, &end)| end > to);
            if is_clear {
                straight.insert(from, to);
                column_of[link.to.0] = column_of[link.from.0];
                grid.cells[link.to.0].across += grid.source(&link) - grid.target(&link);
            }
        }
    }
    column_of
}

/// A link's claim to be straight; the least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    /// A long wire stays straight.
    touches_node: bool,
    /// So does the way into a box's main operand.
    off_main_port: usize,
    leaves_trunk: bool,
    /// Among the branches of a fork.
    off_centre: usize,
}

impl Claim {
    fn new(cells: &[Cell], link: &Link, off_centre: usize, lane_port: Option<usize>) -> Claim {
        let (from, to) = (&cells[link.from.0], &cells[link.to.0]);
        let main_port = match (lane_port, to.outline.inputs.len()) {
            // A residual wire, on either side: following the branch would shift each layer further than the last.
            (Some(port), 2) => port,
            (Some(_), _) => 0,
            (None, ports) => (ports - 1) / 2,
        };
        let touches_node = !(from.is_lane && to.is_lane);
        let off_main_port = link.to.1.abs_diff(main_port);
        Claim { touches_node, off_main_port, leaves_trunk: !to.is_lane, off_centre }
    }
}

/// Other columns, each with a distance.
#[derive(Clone, Default)]
struct Column {
    /// It must be at least this far past each of these,
    below: Vec<(usize, f64)>,
    /// and this far short of these.
    above: Vec<(usize, f64)>,
    /// A link would be straight if it were this far past one of these.
    pulls: Vec<(usize, f64)>,
}

impl Column {
    fn least(&self, positions: &[f64]) -> f64 {
        self.below.iter().map(|&(other, distance)| positions[other] + distance).fold(f64::NEG_INFINITY, f64::max)
    }

    fn most(&self, positions: &[f64]) -> f64 {
        self.above.iter().map(|&(other, distance)| positions[other] - distance).fold(f64::INFINITY, f64::min)
    }
}

fn settle(columns: &[Column], column_of: &[usize]) -> Vec<f64> {
    // Columns never cross, so they can be put in an order from low to high.
    let mut waiting: Vec<usize> = columns.iter().map(|column| column.below.len()).collect();
    let mut order: Vec<usize> = (0..columns.len()).filter(|&c| column_of[c] == c && waiting[c] == 0).collect();
    let mut done = 0;
    while let Some(&column) = order.get(done) {
        for &(next, _) in &columns[column].above {
            waiting[next] -= 1;
            order.extend((waiting[next] == 0).then_some(next));
        }
        done += 1;
    }
    let mut positions = vec![0.0; columns.len()];
    order.iter().for_each(|&column| positions[column] = columns[column].least(&positions).max(0.0));
    for _ in 0..SLIDES {
        order.reverse();
        for &index in &order {
            let column = &columns[index];
            let mut wishes: Vec<f64> = column.pulls.iter().map(|&(other, offset)| positions[other] + offset).collect();
            wishes.sort_by(f64::total_cmp);
            // The median makes the links shortest, and straightens one if there is room.
            if let Some(&upper) = wishes.get(wishes.len() / 2) {
                let wish = positions[index].clamp(wishes[(wishes.len() - 1) / 2], upper);
                positions[index] = wish.max(column.least(&positions)).min(column.most(&positions));
            }
        }
    }
    positions
}
