//! SVG.

use std::fmt::{self, Display, Formatter};

use super::{strokes, tenths};
use crate::draw::scene::{Anchor, Item, Point, Scene, Shape};
use crate::draw::style::{Font, GROUND, Role, visible};

pub(in crate::draw) fn document(scene: &Scene) -> String {
    let style = format!("<style>\n{}</style>\n", style_sheet());
    format!("{}\n", element(scene, &style, &|_| String::new()))
}

/// The `svg` element. `attributes` gives any more that an item's group is to have.
pub(super) fn element(scene: &Scene, style: &str, attributes: &dyn Fn(&Item) -> String) -> impl Display {
    fmt::from_fn(move |f| {
        let Point { x: width, y: height } = scene.size;
        let size = format!(r#"width="{width}" height="{height}""#);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="marline" {size} viewBox="0 0 {width} {height}" xml:space="preserve">"#
        )?;
        writeln!(f, r#"<title>{}</title>{style}<rect class="ground" {size} rx="8"/>"#, escaped(&scene.name))?;
        for item in &scene.items {
            let class = if item.is_wire { "wire" } else { "node" };
            write!(f, r#"<g class="{class}"{}><title>{}</title>"#, attributes(item), escaped(&item.hint))?;
            item.shapes.iter().try_for_each(|shape| write_shape(f, shape))?;
            writeln!(f, "</g>")?;
        }
        write!(f, "</svg>")
    })
}

fn write_shape(f: &mut Formatter, shape: &Shape) -> fmt::Result {
    let pair = |at: Point| format!("{} {}", tenths(at.x), tenths(at.y));
    match shape {
        Shape::Rect { corner, size, radius, role } => {
            let [x, y, width, height, radius] = [corner.x, corner.y, size.x, size.y, *radius].map(tenths);
            let class = role.name();
            write!(f, r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"/>"#)
        }
        Shape::Path { stretches, role } => {
            write!(f, r#"<path class="{}" d=""#, role.name())?;
            for (stretch, is_detached) in strokes(stretches) {
                if is_detached {
                    write!(f, "M{}", pair(stretch.from))?;
                }
                match stretch.handles {
                    Some([first, second]) => write!(f, "C{} {} {}", pair(first), pair(second), pair(stretch.to))?,
                    None => write!(f, "L{}", pair(stretch.to))?,
                }
            }
            write!(f, r#""/>"#)
        }
        Shape::Dot { centre, role, is_hollow } => {
            let ([x, y], class) = ([centre.x, centre.y].map(tenths), role.name());
            let kind = if *is_hollow { "loose" } else { "dot" };
            write!(f, r#"<circle class="{class} {kind}" cx="{x}" cy="{y}" r="{}"/>"#, Shape::DOT_RADIUS)
        }
        Shape::Text { baseline, anchor, line } => {
            let ([x, y], class) = ([baseline.x, baseline.y].map(tenths), line.font.name());
            let anchor = match anchor {
                Anchor::Start => "",
                Anchor::Middle => r#" text-anchor="middle""#,
                Anchor::End => r#" text-anchor="end""#,
            };
            write!(f, r#"<text class="{class}" x="{x}" y="{y}"{anchor}>{}</text>"#, escaped(&line.text))
        }
    }
}

/// Light colours, which paper gets too, and dark ones for a dark screen. Converters do not read CSS variables.
pub(super) fn style_sheet() -> String {
    let colours = |theme: usize| {
        let mut rules = format!(".marline .ground{{fill:#{:06x}}}", GROUND[theme]);
        for role in Role::ALL {
            let name = role.name();
            let (fill, line) = (role.paint().fill[theme], role.paint().line[theme]);
            rules += &format!(".marline .{name}{{fill:#{fill:06x};stroke:#{line:06x};color:#{line:06x}}}");
        }
        rules.extend(Font::ALL.map(|font| format!(".marline .{}{{fill:#{:06x}}}", font.name(), font.colour()[theme])));
        rules
    };
    let widths =
        Role::ALL.map(|role| format!(".marline .{}{{stroke-width:{}}}", role.name(), role.paint().line_width)).concat();
    let sizes = Font::ALL.map(|font| {
        let weight = if font.is_bold() { ";font-weight:bold" } else { "" };
        format!(".marline .{}{{font-size:{}px{weight}}}", font.name(), font.size())
    });
    format!(
        ".marline text{{font-family:Helvetica,Arial,'Liberation Sans',sans-serif;white-space:pre}}\n\
         .marline g path{{fill:none!important}}.marline circle.dot{{fill:currentColor;stroke:none}}\n\
         {widths}\n{}\n{}\n@media screen and (prefers-color-scheme:dark){{{}}}\n",
        sizes.concat(),
        colours(0),
        colours(1)
    )
}

/// Text for an element or a quoted attribute, of XML or HTML.
pub(super) fn escaped(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
