//! A picture as plain shapes, in pixels from the top left.

use std::ops::{Add, Sub};

use super::Direction;
use super::caption::Caption;
use super::figure::Figure;
use super::style::{Font, Line, Role};
use crate::diagram::Definition;
use crate::error::Error;

const MARGIN: f64 = 18.0;
/// Characters in a line of an error's message.
const MESSAGE_WIDTH: usize = 110;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
}

impl Add for Point {
    type Output = Point;

    fn add(self, other: Point) -> Point {
        Point { x: self.x + other.x, y: self.y + other.y }
    }
}

impl Sub for Point {
    type Output = Point;

    fn sub(self, other: Point) -> Point {
        Point { x: self.x - other.x, y: self.y - other.y }
    }
}

/// Layout measures along the flow and across it, so that one layout serves both directions.
impl Direction {
    pub(super) fn point(self, along: f64, across: f64) -> Point {
        match self {
            Direction::Right => Point { x: along, y: across },
            Direction::Down => Point { x: across, y: along },
        }
    }

    /// The inverse of [`point`](Self::point).
    pub(super) fn split(self, point: Point) -> (f64, f64) {
        let Point { x: along, y: across } = self.point(point.x, point.y);
        (along, across)
    }

    /// A piece of wire that leaves and arrives in this direction.
    pub(super) fn stretch(self, from: Point, to: Point) -> Stretch {
        let (length, shift) = self.split(to - from);
        let handle = self.point(length * 0.55, 0.0);
        Stretch { from, to, handles: (shift.abs() > 0.05).then_some([from + handle, to - handle]) }
    }

    pub(super) fn turned(self) -> Direction {
        if self == Direction::Right { Direction::Down } else { Direction::Right }
    }
}

/// A straight line, or a cubic Bézier curve.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub from: Point,
    pub handles: Option<[Point; 2]>,
    pub to: Point,
}

/// The part of a line of text that stands at its position.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

pub(super) enum Shape {
    Rect { corner: Point, size: Point, radius: f64, role: Role },
    Path { stretches: Vec<Stretch>, role: Role },
    Dot { centre: Point, role: Role, is_hollow: bool },
    Text { baseline: Point, anchor: Anchor, line: Line },
}

impl Shape {
    pub const DOT_RADIUS: f64 = 3.2;

    /// Lines one under another, with `at` halfway down them.
    pub fn block(lines: &[Line], at: Point, anchor: Anchor) -> impl Iterator<Item = Shape> {
        let mut top = at.y - block_size(lines).y / 2.0;
        lines.iter().map(move |line| {
            let y = top + line.height() / 2.0 + 0.34 * line.font.size();
            top += line.height();
            Shape::Text { baseline: Point { y, ..at }, anchor, line: line.clone() }
        })
    }

    fn shift(&mut self, by: Point) {
        match self {
            Shape::Rect { corner: at, .. } | Shape::Dot { centre: at, .. } | Shape::Text { baseline: at, .. } => {
                *at = *at + by;
            }
            Shape::Path { stretches, .. } => {
                for Stretch { from, handles, to } in stretches {
                    [from, to].into_iter().chain(handles.iter_mut().flatten()).for_each(|at| *at = *at + by);
                }
            }
        }
    }
}

pub(super) fn block_size(lines: &[Line]) -> Point {
    Point { x: lines.iter().map(Line::width).fold(0.0, f64::max), y: lines.iter().map(Line::height).sum() }
}

/// The shapes of one box or wire, which a pointer picks out together.
pub(super) struct Item {
    pub shapes: Vec<Shape>,
    /// What hovering tells.
    pub hint: String,
    /// As its caption's.
    pub names: Vec<String>,
    pub is_wire: bool,
    /// What a click opens.
    pub opens: Vec<Definition>,
}

impl Item {
    pub fn new(hint: &str, shapes: impl IntoIterator<Item = Shape>) -> Item {
        let shapes = shapes.into_iter().collect();
        Item { shapes, hint: hint.to_owned(), names: Vec::new(), is_wire: false, opens: Vec::new() }
    }

    pub fn captioned(caption: &Caption, shapes: Vec<Shape>) -> Item {
        Item { names: caption.names.clone(), ..Item::new(&caption.hint, shapes) }
    }

    pub fn shifted(mut self, by: Point) -> Item {
        self.shapes.iter_mut().for_each(|shape| shape.shift(by));
        self
    }
}

pub(super) struct Scene {
    pub name: String,
    pub size: Point,
    /// From back to front.
    pub items: Vec<Item>,
}

impl Scene {
    /// The figure within a margin, above the error if there is one.
    pub fn new(name: &str, figure: Figure, direction: Direction, fault: Option<&Error>) -> Scene {
        let margin = Point { x: MARGIN, y: MARGIN };
        let origin = margin + direction.point(figure.before, -figure.outline.low);
        let mut size = origin + direction.point(figure.after, figure.outline.high) + margin;
        let mut items: Vec<Item> = figure.items.into_iter().map(|item| item.shifted(origin)).collect();
        if let Some(error) = fault {
            let lines = message(error);
            let block = block_size(&lines);
            let at = Point { x: MARGIN, y: size.y + block.y / 2.0 };
            items.push(Item::new(&error.headline(), Shape::block(&lines, at, Anchor::Start)));
            size = Point { x: size.x.max(block.x + 2.0 * MARGIN), y: size.y + block.y + MARGIN };
        }
        Scene { name: name.to_owned(), size: Point { x: size.x.ceil(), y: size.y.ceil() }, items }
    }

    /// This scene, a sign, and another scene, in a row.
    pub fn beside(self, sign: &str, right: Scene) -> Scene {
        let lines = [Line::new(Font::Boundary, sign)];
        let gap = block_size(&lines).x.ceil() + MARGIN;
        let size = Point { x: self.size.x + gap + right.size.x, y: self.size.y.max(right.size.y) };
        let middle = Point { x: self.size.x + gap / 2.0, y: size.y / 2.0 };
        let mut items = vec![Item::new(&self.name, Shape::block(&lines, middle, Anchor::Middle))];
        let name = self.name.clone();
        for (x, side) in [(self.size.x + gap, right), (0.0, self)] {
            let corner = Point { x, y: ((size.y - side.size.y) / 2.0).round() };
            items.extend(side.items.into_iter().map(|item| item.shifted(corner)));
        }
        Scene { name, size, items }
    }
}

fn message(error: &Error) -> Vec<Line> {
    let wrapped = |line: &str| {
        let characters: Vec<char> = line.chars().collect();
        characters
            .chunks(MESSAGE_WIDTH)
            .map(|part| Line::new(Font::Message, String::from_iter(part)))
            .collect::<Vec<_>>()
    };
    format!("error: {error}").lines().flat_map(wrapped).collect()
}
