//! TikZ, with no library or package besides `tikz` itself.

use std::fmt::{self, Formatter};

use super::{strokes, tenths};
use crate::draw::scene::{Anchor, Point, Scene, Shape};
use crate::draw::style::{Font, Paint, Role};

/// Points to a pixel, which makes an op's name about 10 pt.
const SCALE: f64 = 0.77;
/// TeX has no length past 16,383 pt.
const LONGEST_SIDE: f64 = 14_000.0;

pub(in crate::draw) fn document(scene: &Scene) -> String {
    let scale = SCALE.min(LONGEST_SIDE / scene.size.x.max(scene.size.y));
    fmt::from_fn(|f| Picture { scale }.write(f, scene)).to_string()
}

struct Picture {
    scale: f64,
}

impl Picture {
    fn length(&self, pixels: f64) -> String {
        format!("{:.2}pt", pixels * self.scale)
    }

    fn point(&self, at: Point) -> String {
        format!("({},{})", tenths(at.x * self.scale), tenths(-at.y * self.scale))
    }

    fn write(&self, f: &mut Formatter, scene: &Scene) -> fmt::Result {
        let width = self.length(scene.size.x + 2.0);
        let height = self.length(scene.size.y + 2.0);
        writeln!(f, r"% Drawn by marline. \input this file after \usepackage{{tikz}}, or compile it alone.")?;
        writeln!(f, r"\ifdefined\tikzpicture\else")?;
        writeln!(f, r"  \documentclass{{article}}\usepackage{{tikz}}\pagestyle{{empty}}")?;
        writeln!(f, r"  \usepackage[paperwidth={width},paperheight={height},margin=0pt]{{geometry}}")?;
        writeln!(f, r"  \def\marlineend{{\end{{document}}}}\begin{{document}}\noindent")?;
        writeln!(f, r"\fi")?;
        writeln!(f, r"\begin{{tikzpicture}}[x=1pt, y=1pt, every node/.style={{inner sep=0pt}}]")?;
        self.write_styles(f)?;
        writeln!(f, r"\useasboundingbox (0,0) rectangle {};", self.point(scene.size))?;
        scene.items.iter().flat_map(|item| &item.shapes).try_for_each(|shape| self.write_shape(f, shape))?;
        writeln!(f, "\\end{{tikzpicture}}%\n\\csname marlineend\\endcsname%")
    }

    fn write_styles(&self, f: &mut Formatter) -> fmt::Result {
        for role in Role::ALL {
            let name = role.name();
            let Paint { fill: [fill, _], line: [line, _], line_width } = role.paint();
            writeln!(
                f,
                r"\definecolor{{{name}fill}}{{HTML}}{{{fill:06X}}}\definecolor{{{name}line}}{{HTML}}{{{line:06X}}}"
            )?;
            writeln!(f, r"\tikzset{{{name} line/.style={{draw={name}line, line width={}}}}}", self.length(line_width))?;
        }
        for font in Font::ALL {
            let (name, weight) = (font.name(), if font.is_bold() { r"\bfseries" } else { "" });
            // One size, scaled: Computer Modern comes in few.
            let face = format!(r"\fontsize{{10}}{{10}}\sffamily{weight}");
            let scale = font.size() * self.scale / 10.0;
            writeln!(f, r"\definecolor{{{name}ink}}{{HTML}}{{{:06X}}}", font.colour()[0])?;
            writeln!(f, r"\tikzset{{{name} text/.style={{text={name}ink, font={face}, scale={scale:.4}}}}}")?;
        }
        Ok(())
    }

    fn write_shape(&self, f: &mut Formatter, shape: &Shape) -> fmt::Result {
        match shape {
            Shape::Rect { corner, size, radius, role } => {
                let name = role.name();
                let radius = self.length(*radius);
                let from = self.point(*corner);
                let to = self.point(*corner + *size);
                writeln!(f, r"\path[{name} line, fill={name}fill, rounded corners={radius}] {from} rectangle {to};")
            }
            Shape::Path { stretches, role } => {
                write!(f, r"\path[{} line]", role.name())?;
                for (stretch, is_detached) in strokes(stretches) {
                    if is_detached {
                        write!(f, "\n  {}", self.point(stretch.from))?;
                    }
                    match stretch.handles.map(|handles| handles.map(|handle| self.point(handle))) {
                        Some([first, second]) => write!(f, " .. controls {first} and {second} ..")?,
                        None => write!(f, " --")?,
                    }
                    write!(f, " {}", self.point(stretch.to))?;
                }
                writeln!(f, ";")
            }
            Shape::Dot { centre, role, is_hollow } => {
                let name = role.name();
                let paint =
                    if *is_hollow { format!("{name} line, fill={name}fill") } else { format!("fill={name}line") };
                writeln!(
                    f,
                    r"\path[{paint}] {} circle[radius={}];",
                    self.point(*centre),
                    self.length(Shape::DOT_RADIUS)
                )
            }
            Shape::Text { baseline, anchor, line } => {
                let anchor = match anchor {
                    Anchor::Start => "base west",
                    Anchor::Middle => "base",
                    Anchor::End => "base east",
                };
                let (font, at) = (line.font.name(), self.point(*baseline));
                writeln!(f, r"\node[{font} text, anchor={anchor}] at {at} {{{}}};", escaped(&line.text))
            }
        }
    }
}

/// Text that prints as itself in any of LaTeX's font encodings.
fn escaped(text: &str) -> String {
    let mut tex = String::new();
    for c in text.chars() {
        match c {
            '#' | '%' | '&' | '_' => tex.extend(['\\', c]),
            // Only the typewriter font is sure to have these where ASCII does.
            '\\' | '^' | '~' | '"' | '$' | '{' | '}' | '<' | '>' | '|' => {
                tex += &format!(r"{{\normalfont\ttfamily\char{}}}", u32::from(c));
            }
            // Each of these may join the next character in a ligature.
            '-' | '`' | '\'' | '!' | '?' => tex.extend([c, '{', '}']),
            'ᵀ' => tex += r"$^\top$",
            '×' => tex += r"$\times$",
            '≈' => tex += r"$\approx$",
            '→' => tex += r"$\to$",
            '…' => tex += r"\dots{}",
            _ => tex.push(c),
        }
    }
    tex
}
