//! Colours and type, shared by every format.

/// What a shape stands for, which decides its colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// Any op not named below.
    #[default]
    Op,
    /// A product of matrices, where the arithmetic is.
    Product,
    /// An op that only rearranges elements.
    View,
    Call,
    /// A call that is open.
    Frame,
    Param,
    Literal,
    Fault,
    /// A wire of floats.
    Real,
    /// A wire of integers or bools.
    Discrete,
}

/// A colour on a light ground, and on a dark one.
pub(super) type Colour = [u32; 2];

pub(super) const GROUND: Colour = [0xffffff, 0x0d1117];
const INK: Colour = [0x1f2430, 0xe6edf3];
const QUIET: Colour = [0x59626f, 0x9ea8b4];
const ALARM: Colour = [0xc4222f, 0xff8a82];

pub(super) struct Paint {
    pub fill: Colour,
    pub line: Colour,
    pub line_width: f64,
}

impl Role {
    pub const ALL: [Role; 10] = {
        use Role::*;
        [Op, Product, View, Call, Frame, Param, Literal, Fault, Real, Discrete]
    };

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// For a legend.
    pub fn meaning(self) -> &'static str {
        match self {
            Role::Op => "an op",
            Role::Product => "a product of matrices",
            Role::View => "a view or a cast",
            Role::Call => "a call, which a click opens; × 30 marks a stack of them",
            Role::Frame => "a call that is open",
            Role::Param => "a param; ᵀ marks its transpose",
            Role::Literal => "a literal",
            Role::Fault => "the box that does not check",
            Role::Real => "a tensor of floats; a dot copies or discards it",
            Role::Discrete => "a tensor of integers or bools",
        }
    }

    /// Fills are pale, so that the picture survives printing in grey.
    pub fn paint(self) -> Paint {
        let (fill, line, line_width) = match self {
            Role::Op => ([0xf3f5f8, 0x1d242e], [0x3d4654, 0xa9b4c2], 1.1),
            Role::Product => ([0xdeebfb, 0x14304f], [0x2a5d9f, 0x74aef5], 1.1),
            Role::View => (GROUND, [0x98a1ad, 0x66707d], 1.0),
            Role::Call => ([0xece6fa, 0x2b2247], [0x6446ad, 0xb69df8], 1.4),
            Role::Frame => ([0xfaf8fe, 0x15152a], [0x9d8ad0, 0x7765b0], 1.1),
            Role::Param => ([0xfdf3dc, 0x33280f], [0xb98317, 0xd6a439], 1.0),
            Role::Literal => (GROUND, [0x98a1ad, 0x66707d], 1.0),
            Role::Fault => ([0xfde7e7, 0x451a1c], ALARM, 2.0),
            Role::Real => (GROUND, [0x3d4654, 0xb4bfcc], 1.3),
            Role::Discrete => (GROUND, [0x12806c, 0x4cc9ae], 1.3),
        };
        Paint { fill, line, line_width }
    }
}

/// What a line of text is, which decides its size and colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Font {
    /// An input's or output's name.
    Boundary,
    /// An op's or definition's name.
    Title,
    /// A param's name or a literal's value.
    Value,
    /// A type or an attribute.
    Detail,
    Message,
}

impl Font {
    pub const ALL: [Font; 5] = [Font::Boundary, Font::Title, Font::Value, Font::Detail, Font::Message];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn size(self) -> f64 {
        match self {
            Font::Boundary => 14.0,
            Font::Title => 13.0,
            Font::Message => 12.0,
            Font::Value => 11.5,
            Font::Detail => 10.5,
        }
    }

    pub fn colour(self) -> Colour {
        match self {
            Font::Boundary | Font::Title | Font::Value => INK,
            Font::Detail => QUIET,
            Font::Message => ALARM,
        }
    }

    pub fn is_bold(self) -> bool {
        self == Font::Boundary
    }
}

/// A line of text, with its control characters made visible.
#[derive(Clone)]
pub(super) struct Line {
    pub text: String,
    pub font: Font,
}

impl Line {
    pub fn new(font: Font, text: impl AsRef<str>) -> Line {
        Line { text: visible(text.as_ref()), font }
    }

    /// A slight overestimate for Helvetica and Arial, since the reader's font is unknown.
    pub fn width(&self) -> f64 {
        let ems = |c: char| match c {
            'i' | 'j' | 'l' | '\'' | '|' => 0.24,
            ' ' | '.' | ',' | ':' | ';' | '!' | '[' | ']' | '/' | '\\' | 'f' | 't' | 'I' => 0.29,
            '(' | ')' | '{' | '}' | '-' | 'r' | '*' | '"' => 0.37,
            'm' | 'w' | '%' => 0.85,
            'M' | 'W' | '@' => 1.0,
            'A'..='Z' | '&' => 0.74,
            ..='\u{24f}' => 0.57,
            '\u{250}'..='\u{1fff}' => 0.7,
            '\u{2000}'..='\u{ffff}' => 1.05,
            _ => 1.3,
        };
        self.text.chars().map(ems).sum::<f64>() * self.font.size() * if self.font.is_bold() { 1.1 } else { 1.0 }
    }

    pub fn height(&self) -> f64 {
        self.font.size() + 2.5
    }
}

/// The text with an escape for each character that has no shape, or that XML forbids.
pub(super) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}
