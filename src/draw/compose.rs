//! Lays a net's figures out in ranks and runs wires between them.
//!
//! A wire is straight within a rank, in a lane of its own, and bends only in the empty channel between two ranks.
//! So it can meet no box and no label.

use super::figure::Figure;
use super::layout::{Cell, Grid, Link, Outline};
use super::net::{Kind, Net, Node, Strand};
use super::scene::{Item, Point, Shape, Stretch};
use super::{Budget, Direction};
use crate::error::Result;

/// The length of a channel in which no wire bends, and of the longest.
const CHANNEL: [f64; 2] = [7.0, 150.0];

pub(super) fn figure(net: &Net, flow: Direction, budget: &mut Budget) -> Result<Figure> {
    framed(net, None, flow, budget)
}

/// The figure of a net, with its origin where it starts.
fn framed(net: &Net, frame: Option<&Node>, flow: Direction, budget: &mut Budget) -> Result<Figure> {
    let of_node = |node: &Node| {
        let inside =
            if let Kind::Frame(net) = &node.kind { Some(framed(net, Some(node), flow, budget)?) } else { None };
        Ok(Figure::of_node(node, &net.strands, inside, frame.is_some(), flow))
    };
    let figures: Vec<Figure> = net.nodes.iter().map(of_node).collect::<Result<_>>()?;
    let grid = Grid::new(net, figures.iter().map(|figure| figure.outline.clone()).collect(), budget)?;
    let (lead, least_length) = frame.map_or((0.0, 0.0), |frame| Figure::title_room(frame, flow));
    let bands = bands(&grid, &figures, lead, least_length);
    let length = bands[bands.len() - 1].end;

    let tracks = net.strands.iter().map(|strand| Track { strand, stretches: Vec::new(), marks: Vec::new() }).collect();
    let mut sheet = Sheet { net, grid: &grid, bands, tracks, flow, is_framed: frame.is_some() };
    sheet.run_wires(&figures);
    let mut boxes = Vec::new();
    for ((node, figure), cell) in net.nodes.iter().zip(figures).zip(&grid.cells) {
        let origin = flow.point(sheet.bands[cell.rank].middle, cell.across);
        boxes.extend(figure.items.into_iter().map(|item| item.shifted(origin)));
        for (&strand, label) in node.results.iter().zip(figure.labels) {
            sheet.tracks[strand].marks.extend(Item::new("", label).shifted(origin).shapes);
        }
    }
    let items = sheet.tracks.into_iter().map(Track::into_item).chain(boxes).collect();
    Ok(Figure { items, outline: outline(net, &grid), after: length, ..Figure::default() })
}

/// Where a rank lies along the flow. Its figures' origins are at `middle`.
struct Band {
    start: f64,
    middle: f64,
    end: f64,
}

fn bands(grid: &Grid, figures: &[Figure], lead: f64, least_length: f64) -> Vec<Band> {
    let (mut bands, mut start) = (Vec::new(), lead);
    for (rank, cells) in grid.ranks.iter().enumerate() {
        let most =
            |of: fn(&Figure) -> f64| cells.iter().filter_map(|&cell| figures.get(cell)).map(of).fold(0.0, f64::max);
        let middle = start + most(|figure| figure.before);
        let end = middle + most(|figure| figure.after);
        let Some(links) = grid.channels.get(rank) else {
            bands.push(Band { start, middle, end: end.max(least_length) });
            break;
        };
        bands.push(Band { start, middle, end });
        // The further a wire moves sideways, the more room it needs to do so gently; and shallow crossings mislead.
        let shift = links.iter().map(|link| (grid.source(link) - grid.target(link)).abs()).fold(0.0, f64::max);
        let fork =
            if links.windows(2).any(|pair| pair[0].from == pair[1].from) { 2.0 * Shape::DOT_RADIUS } else { 0.0 };
        bands[rank].end += fork;
        let gentleness = if grid.has_crossing(links) { 5.0 } else { 3.4 };
        start = end + fork + (CHANNEL[0] + gentleness * shift.sqrt()).round().min(CHANNEL[1]);
    }
    bands
}

fn outline(net: &Net, grid: &Grid) -> Outline {
    let ports = |is_port: fn(&Kind) -> bool| {
        net.nodes.iter().zip(&grid.cells).filter(|(node, _)| is_port(&node.kind)).map(|(_, cell)| cell.across).collect()
    };
    let edges = |edge: fn(&Cell) -> f64, further: fn(f64, f64) -> f64| grid.cells.iter().map(edge).reduce(further);
    Outline {
        low: edges(|cell| cell.across + cell.outline.low, f64::min).unwrap_or(0.0),
        high: edges(|cell| cell.across + cell.outline.high, f64::max).unwrap_or(0.0),
        inputs: ports(|kind| matches!(kind, Kind::Input)),
        outputs: ports(|kind| matches!(kind, Kind::Output)),
    }
}

/// The shapes of one strand so far.
struct Track<'a> {
    strand: &'a Strand,
    stretches: Vec<Stretch>,
    /// Its dots and its label.
    marks: Vec<Shape>,
}

impl Track<'_> {
    fn add(&mut self, next: Stretch) {
        match self.stretches.last_mut() {
            Some(last) if last.to == next.from && last.handles.is_none() && next.handles.is_none() => last.to = next.to,
            _ if next.from == next.to => {}
            _ => self.stretches.push(next),
        }
    }

    fn add_dot(&mut self, centre: Point, is_hollow: bool) {
        self.marks.push(Shape::Dot { centre, role: self.strand.role, is_hollow });
    }

    fn into_item(self) -> Item {
        let path = Shape::Path { stretches: self.stretches, role: self.strand.role };
        Item { is_wire: true, ..Item::new(&self.strand.hint, [path].into_iter().chain(self.marks)) }
    }
}

struct Sheet<'a> {
    net: &'a Net,
    grid: &'a Grid,
    bands: Vec<Band>,
    tracks: Vec<Track<'a>>,
    flow: Direction,
    /// Whether inputs and outputs run on to the very edge.
    is_framed: bool,
}

impl Sheet<'_> {
    fn run_wires(&mut self, figures: &[Figure]) {
        for links in &self.grid.channels {
            links.chunk_by(|a, b| a.from == b.from).for_each(|fan| self.run_fan(fan, figures));
        }
        for (index, node) in self.net.nodes.iter().enumerate() {
            let cell = &self.grid.cells[index];
            for (&strand, port) in node.results.iter().zip(&cell.outline.outputs) {
                if self.tracks[strand].stretches.is_empty() {
                    let end = self.bands[cell.rank].middle + figures[index].after + 2.0;
                    let [from, to] = [self.exit(index, figures), end].map(|at| self.flow.point(at, cell.across + port));
                    self.tracks[strand].add(self.flow.stretch(from, to));
                    self.tracks[strand].add_dot(to, self.net.is_unfinished);
                }
            }
        }
    }

    /// The links that leave one port: on to the end of its rank, across the channel, and into the next rank.
    fn run_fan(&mut self, fan: &[Link], figures: &[Figure]) {
        let flow = self.flow;
        let (cell, _) = fan[0].from;
        let across = self.grid.source(&fan[0]);
        let (rank, strand) = (self.grid.cells[cell].rank, fan[0].strand);
        let [exit, fork] = [self.exit(cell, figures), self.bands[rank].end].map(|along| flow.point(along, across));
        self.tracks[strand].add(flow.stretch(exit, fork));
        for link in fan {
            let ends = [self.bands[rank + 1].start, self.entry(link.to.0, figures)];
            let [arrival, entry] = ends.map(|along| flow.point(along, self.grid.target(link)));
            self.tracks[strand].add(flow.stretch(fork, arrival));
            self.tracks[strand].add(flow.stretch(arrival, entry));
        }
        if fan.len() > 1 {
            self.tracks[strand].add_dot(fork, false);
        }
    }

    fn exit(&self, cell: usize, figures: &[Figure]) -> f64 {
        let rank = self.grid.cells[cell].rank;
        let reach = figures.get(cell).map_or(0.0, |figure| figure.reach);
        if self.is_framed && rank == 0 { 0.0 } else { self.bands[rank].middle + reach }
    }

    fn entry(&self, cell: usize, figures: &[Figure]) -> f64 {
        let rank = self.grid.cells[cell].rank;
        let band = &self.bands[rank];
        let reach = figures.get(cell).map_or(0.0, |figure| figure.reach);
        if self.is_framed && rank + 1 == self.bands.len() { band.end } else { band.middle - reach }
    }
}
