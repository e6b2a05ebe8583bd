//! The shapes of one node, and the room that they need.

use super::Direction;
use super::caption::Caption;
use super::layout::Outline;
use super::net::{Kind, Node, Strand};
use super::scene::{Anchor, Item, Point, Shape, block_size};
use super::style::Line;

/// Around the text in a box, and in a param or literal.
const BOX_PADDING: Point = Point { x: 11.0, y: 6.5 };
const PILL_PADDING: Point = Point { x: 9.0, y: 3.0 };
/// Between neighbouring ports, at least.
const PITCH: f64 = 15.0;
/// Between a wire and its label.
const LABEL_GAP: f64 = 6.0;
/// The length of the wire from a param to the side of its box.
const STALK: f64 = 18.0;
const FRAME_PADDING: f64 = 16.0;
/// How far each of the two cards behind a repeated box shows.
const CARD_OFFSET: f64 = 3.5;

/// Shapes around an origin. Distances are from that origin, along the flow unless they are in the outline.
#[derive(Default)]
pub(super) struct Figure {
    pub items: Vec<Item>,
    pub outline: Outline,
    /// The room that it takes upstream and downstream.
    pub before: f64,
    pub after: f64,
    /// Wires end this far upstream of the origin, and start this far downstream.
    pub reach: f64,
    /// How much further downstream labels start.
    pub overhang: f64,
    /// The label on each outgoing wire.
    pub labels: Vec<Option<Shape>>,
}

impl Figure {
    /// `inside` is the figure of an open call's own net.
    pub fn of_node(
        node: &Node,
        strands: &[Strand],
        inside: Option<Figure>,
        is_framed: bool,
        flow: Direction,
    ) -> Figure {
        let labels: Vec<Option<&Line>> = node.results.iter().map(|&strand| strands[strand].label.as_ref()).collect();
        let mut figure = match (&node.kind, inside) {
            // The wires that leave a frame are labelled inside it.
            (_, Some(inside)) => return Figure::frame(node, inside, flow),
            (Kind::Input | Kind::Output, _) => Figure::boundary(node, is_framed, flow),
            (Kind::Constant, _) => Figure::constant(&node.caption, flow),
            _ => Figure::closed_box(node, &labels, flow),
        };
        for (port, label) in labels.into_iter().enumerate() {
            let shape = label.map(|label| figure.label(label, figure.outline.outputs[port], flow));
            figure.labels.push(shape);
        }
        figure
    }

    /// Makes room for a rectangle.
    fn cover(&mut self, corner: Point, size: Point, flow: Direction) {
        let (start, low) = flow.split(corner);
        let (end, high) = flow.split(corner + size);
        self.before = self.before.max(-start);
        self.after = self.after.max(end);
        self.outline.low = self.outline.low.min(low);
        self.outline.high = self.outline.high.max(high);
    }

    /// Makes room for lines of text, of which `at` is halfway down the anchor's side.
    fn text(&mut self, lines: &[Line], at: Point, anchor: Anchor, flow: Direction) -> Vec<Shape> {
        let size = block_size(lines);
        let x = match anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => size.x / 2.0,
            Anchor::End => size.x,
        };
        self.cover(at - Point { x, y: size.y / 2.0 }, size, flow);
        Shape::block(lines, at, anchor).collect()
    }

    /// A label above or to the right of a wire that has just left the figure.
    fn label(&mut self, line: &Line, across: f64, flow: Direction) -> Shape {
        let at = match flow {
            Direction::Right => Point { x: self.reach + LABEL_GAP + 2.0, y: across - line.height() / 2.0 - 2.0 },
            Direction::Down => {
                Point { x: across + LABEL_GAP, y: self.reach + self.overhang + line.height() / 2.0 + 5.0 }
            }
        };
        self.text(std::slice::from_ref(line), at, Anchor::Start, flow).remove(0)
    }

    fn boundary(node: &Node, is_framed: bool, flow: Direction) -> Figure {
        let outline = Outline::new(vec![0.0; node.operands.len()], vec![0.0; node.results.len()]);
        let mut figure = Figure { outline, ..Figure::default() };
        let lines = &node.caption.lines;
        let shapes = if is_framed {
            let labels = lines.iter().map(|line| figure.label(line, 0.0, flow)).collect();
            figure.after += LABEL_GAP;
            labels
        } else {
            let (side, anchor) = if node.operands.is_empty() { (-1.0, Anchor::End) } else { (1.0, Anchor::Start) };
            match flow {
                Direction::Right => figure.text(lines, Point { x: side * 7.0, y: 0.0 }, anchor, flow),
                Direction::Down => {
                    let y = side * (4.0 + block_size(lines).y / 2.0);
                    figure.text(lines, Point { x: 0.0, y }, Anchor::Middle, flow)
                }
            }
        };
        figure.items.extend((!shapes.is_empty()).then(|| Item::captioned(&node.caption, shapes)));
        figure
    }

    fn constant(caption: &Caption, flow: Direction) -> Figure {
        let reach = flow.split(pill_size(caption)).0 / 2.0;
        let mut figure = Figure { outline: Outline::new(Vec::new(), vec![0.0]), reach, ..Figure::default() };
        figure.add_pill(caption, Point::default(), Vec::new(), flow);
        figure.after += LABEL_GAP;
        figure
    }

    fn add_pill(&mut self, caption: &Caption, centre: Point, mut shapes: Vec<Shape>, flow: Direction) {
        let size = pill_size(caption);
        let corner = centre - halved(size);
        self.cover(corner, size, flow);
        shapes.push(Shape::Rect { corner, size, radius: (size.y / 2.0).min(12.0), role: caption.role });
        shapes.extend(Shape::block(&caption.lines, centre, Anchor::Middle));
        self.items.push(Item::captioned(caption, shapes));
    }

    fn closed_box(node: &Node, labels: &[Option<&Line>], flow: Direction) -> Figure {
        let label_room = |label: &Line| flow.split(Point { x: label.width(), y: label.height() }).1 + 2.0 * LABEL_GAP;
        let pitch = labels.iter().flatten().map(|label| label_room(label)).fold(PITCH, f64::max);
        let span = |ports: &[f64]| ports.last().map_or(0.0, |last| 2.0 * last + 1.3 * PITCH);
        let (length, width) = flow.split(block_size(&node.caption.lines) + BOX_PADDING + BOX_PADDING);
        let input_pitch = (width / (node.operands.len() as f64 + 0.5)).clamp(PITCH, 2.0 * PITCH);
        let inputs = spaced(node.operands.len(), input_pitch);
        let outputs = spaced(node.results.len(), pitch);
        let side_ports = node.sides.iter().map(|side| span(&spaced(side.len(), PITCH))).fold(0.0, f64::max);
        let length = length.max(side_ports);
        let width = width.max(span(&inputs)).max(span(&outputs));

        let mut figure = Figure { outline: Outline::new(inputs, outputs), reach: length / 2.0, ..Figure::default() };
        for (side, constants) in [-1.0, 1.0].into_iter().zip(&node.sides) {
            figure.add_side(constants, side, width / 2.0, flow);
        }
        let size = flow.point(length, width);
        let mut shapes = figure.cards(node, Point::default() - halved(size), size, 4.0, flow);
        shapes.extend(Shape::block(&node.caption.lines, Point::default(), Anchor::Middle));
        figure.items.push(Item { opens: node.opens.clone(), ..Item::captioned(&node.caption, shapes) });
        figure
    }

    /// Params and literals in a row beside a box, each on a wire of its own into the box's `edge`.
    fn add_side(&mut self, constants: &[Caption], side: f64, edge: f64, flow: Direction) {
        const BETWEEN: f64 = 5.0;
        let sizes: Vec<(f64, f64)> = constants.iter().map(|caption| flow.split(pill_size(caption))).collect();
        let mut start = -(sizes.iter().map(|(length, _)| length + BETWEEN).sum::<f64>() - BETWEEN) / 2.0;
        let stalk = if constants.len() > 1 { 1.4 * STALK } else { STALK };
        for ((caption, (length, width)), port) in constants.iter().zip(sizes).zip(spaced(constants.len(), PITCH)) {
            let middle = start + length / 2.0;
            let stretch =
                flow.turned().stretch(flow.point(middle, side * (edge + stalk)), flow.point(port, side * edge));
            let wire = Shape::Path { stretches: vec![stretch], role: caption.role };
            self.add_pill(caption, flow.point(middle, side * (edge + stalk + width / 2.0)), vec![wire], flow);
            start += length + BETWEEN;
        }
        // In a column, labels share the side with the row, and must clear it.
        if flow == Direction::Down && constants.len() > 1 {
            self.overhang = self.overhang.max(start - BETWEEN - self.reach);
        }
    }

    /// A box's rectangle, in front of two more if it is repeated.
    fn cards(&mut self, node: &Node, corner: Point, size: Point, radius: f64, flow: Direction) -> Vec<Shape> {
        let behind = if node.is_repeated { 2 } else { 0 };
        let card = |depth: u8| {
            let offset = f64::from(depth) * CARD_OFFSET;
            let corner = corner + flow.point(-offset, offset);
            self.cover(corner, size, flow);
            Shape::Rect { corner, size, radius, role: node.caption.role }
        };
        (0..=behind).rev().map(card).collect()
    }

    /// What a frame's title asks of the net inside: how far its inputs run before anything else, and its least length.
    pub fn title_room(frame: &Node, flow: Direction) -> (f64, f64) {
        let title = block_size(&frame.caption.lines);
        match flow {
            Direction::Right => (0.0, title.x + 2.0 * FRAME_PADDING),
            Direction::Down => (title.y + 6.0, title.y + 2.0 * FRAME_PADDING),
        }
    }

    /// A frame around a net, with its title in a top corner that no wire crosses.
    fn frame(node: &Node, inside: Figure, flow: Direction) -> Figure {
        let lines = &node.caption.lines;
        let Outline { low, high, inputs, outputs } = inside.outline;
        let title = block_size(lines);
        let (mut low, mut high) = (low - FRAME_PADDING, high + FRAME_PADDING);
        let (title_at, anchor) = match flow {
            Direction::Right => {
                low -= title.y + 4.0;
                (Point { x: 12.0, y: low + 8.0 + title.y / 2.0 }, Anchor::Start)
            }
            Direction::Down => {
                high = high.max(inputs.last().unwrap_or(&low) + title.x + 2.0 * FRAME_PADDING);
                (Point { x: high - 12.0, y: 8.0 + title.y / 2.0 }, Anchor::End)
            }
        };
        let (reach, centring) = (inside.after / 2.0, flow.point(-inside.after / 2.0, 0.0));
        let mut figure = Figure { reach, ..Figure::default() };
        let corner = flow.point(-reach, low);
        let size = flow.point(2.0 * reach, high - low);
        let mut shapes = figure.cards(node, corner, size, 9.0, flow);
        shapes.extend(Shape::block(lines, title_at + centring, anchor));
        figure.items.push(Item { opens: node.opens.clone(), ..Item::captioned(&node.caption, shapes) });
        figure.items.extend(inside.items.into_iter().map(|item| item.shifted(centring)));
        figure.outline.inputs = inputs;
        figure.outline.outputs = outputs;
        figure.before += LABEL_GAP;
        figure.after += LABEL_GAP;
        figure
    }
}

fn pill_size(caption: &Caption) -> Point {
    block_size(&caption.lines) + PILL_PADDING + PILL_PADDING
}

fn halved(size: Point) -> Point {
    Point { x: size.x / 2.0, y: size.y / 2.0 }
}

/// Evenly spaced positions around zero.
fn spaced(count: usize, pitch: f64) -> Vec<f64> {
    (0..count).map(|index| (index as f64 - (count as f64 - 1.0) / 2.0) * pitch).collect()
}
