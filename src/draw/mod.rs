//! String diagrams as pictures: SVG, an interactive page, TikZ and DOT.
//!
//! ```
//! use marline::Builder;
//! use marline::draw::{Drawing, Format};
//! let g = Builder::new();
//! let x = g.input("x", "f32[batch, 64]");
//! let diagram = g.finish([("y", x + x.matmul(g.param("weight", (64, 64))).relu())])?;
//! assert!(Drawing::new(&diagram).render(Format::Svg)?.contains("f32[batch, 64]"));
//! # Ok::<(), marline::Error>(())
//! ```

// A diagram is `read` into a `net` of what to show. Each node becomes a `figure`, which `layout` places and `compose`
// joins with wires into a `scene` of plain shapes. The `formats` spell a scene out.
mod caption;
mod compose;
mod figure;
mod formats;
mod layout;
mod net;
mod read;
mod repeats;
mod scene;
mod style;

use std::path::Path;
use std::sync::Arc;

use crate::diagram::{Definition, Diagram};
use crate::error::{Error, Result, bail, ensure, error, listed, suggest};
use crate::formats::{FailedLoad, FaultyBox};
use crate::limits;
use crate::transform::{Fidelity, Rewrite};
use net::Net;
use read::Reader;
use scene::Scene;

/// A picture no wider than this, in pixels, is legible across a page.
const PAGE_WIDTH: f64 = 1280.0;

/// A kind of file that a [`Drawing`] is written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A picture that follows the reader's light or dark theme.
    Svg,
    /// One self-contained page with pan, zoom, search, and calls that open on a click.
    Html,
    /// A TikZ picture, to `\input` in a paper or to compile alone.
    Tikz,
    /// A graph for Graphviz and other tools, which do their own layout.
    Dot,
}

impl Format {
    /// The format that a path's extension names: `.svg`, `.html`, `.tex` or `.dot`, in any case.
    pub fn of_path(path: impl AsRef<Path>) -> Result<Format> {
        let path = path.as_ref();
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("svg") => Format::Svg,
            Some("html" | "htm") => Format::Html,
            Some("tex" | "tikz") => Format::Tikz,
            Some("dot" | "gv") => Format::Dot,
            _ => bail!(Format, "cannot draw to {}: the name must end in .svg, .html, .tex or .dot", path.display()),
        })
    }
}

/// The way that data flows across a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// From inputs on the left to outputs on the right.
    Right,
    /// From inputs at the top to outputs at the bottom.
    Down,
}

/// A diagram and how to show it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Drawing {
    name: String,
    title: Option<String>,
    diagram: Diagram,
    /// For a rule: the sign between its sides, and its right side.
    right: Option<(&'static str, Diagram)>,
    fault: Option<Arc<Fault>>,
    depth: usize,
    direction: Option<Direction>,
    unrolled: bool,
}

/// Why only part of a graph file checked.
struct Fault {
    error: Error,
    /// `None` if a port is at fault.
    culprit: Option<FaultyBox>,
}

impl std::fmt::Debug for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

impl Drawing {
    /// A drawing with its calls folded.
    pub fn new(diagram: &Diagram) -> Drawing {
        let (name, diagram) = ("main".to_owned(), diagram.clone());
        Drawing { name, title: None, diagram, right: None, fault: None, depth: 0, direction: None, unrolled: false }
    }

    /// A drawing of a rule's two [sides](Rewrite::sides), with `=` between them: `≈` for an approximation, and `→` for
    /// a change of meaning.
    pub fn of_rule(rule: &Rewrite) -> Result<Drawing> {
        let [left, right] = rule.sides()?;
        let sign = match rule.fidelity {
            Fidelity::Equal | Fidelity::EqualIfFinite => "=",
            Fidelity::Close(_) => "≈",
            Fidelity::Unrelated => "→",
        };
        Ok(Drawing { name: rule.name().to_owned(), right: Some((sign, right)), ..Drawing::new(&left) })
    }

    /// A drawing of a graph file. An ill-typed one is drawn as far as it checks, with the box at fault marked, and
    /// [`fault`](Self::fault) says why. A file that holds no graph at all is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Drawing> {
        match Diagram::load_or_part(path.as_ref()).map_err(|failed| *failed) {
            Ok(diagram) => Ok(Drawing::new(&diagram)),
            Err(FailedLoad { error, partial: None }) => Err(error),
            Err(FailedLoad { error, partial: Some(part) }) => {
                let fault = Some(Arc::new(Fault { error, culprit: part.faulty }));
                Ok(Drawing { name: part.name, fault, ..Drawing::new(&part.checked) })
            }
        }
    }

    /// The error that stopped the check of a [loaded](Self::load) file.
    pub fn fault(&self) -> Option<&Error> {
        self.fault.as_ref().map(|fault| &fault.error)
    }

    /// Shows the definition of this name instead; an unknown name is an error. The drawing of an ill-typed file stays on its fault.
    pub fn definition(self, name: &str) -> Result<Drawing> {
        if self.fault.is_some() {
            return Ok(self);
        }
        let unused = &self.diagram.graph().file.unused_definitions;
        let known = [&self.diagram.definitions()[..], unused].concat();
        if let Some(found) = known.iter().find(|definition| definition.name() == name) {
            return Ok(self.showing(found));
        }
        let names = known.iter().map(Definition::name);
        let all = if known.is_empty() { "none".to_owned() } else { listed(names.clone().take(20)) };
        let unknown = error!(Graph, "there is no definition `{name}`{}", suggest(name, names));
        Err(unknown.note(format!("the graph's definitions: {all}")))
    }

    /// Gives the HTML page a heading, such as the name of the model's file.
    pub fn title(self, title: &str) -> Drawing {
        Drawing { title: Some(title.to_owned()), ..self }
    }

    /// Opens `call`, `if` and `scan` in place, this many levels down.
    pub fn depth(self, depth: usize) -> Drawing {
        Drawing { depth, ..self }
    }

    /// Fixes the direction. Otherwise data flows to the right if that fits a page, and down if not.
    pub fn direction(self, direction: Direction) -> Drawing {
        Drawing { direction: Some(direction), ..self }
    }

    /// Draws each call in a chain of calls to one definition, which is otherwise one box marked `× n`.
    pub fn unrolled(self, unrolled: bool) -> Drawing {
        Drawing { unrolled, ..self }
    }

    /// The text of the file. A drawing of more than a million boxes and lengths of wire is an error.
    pub fn render(&self, format: Format) -> Result<String> {
        let budget = &mut Budget(limits::DRAWING);
        Ok(match format {
            Format::Svg => formats::svg::document(&self.scene(budget)?),
            Format::Tikz => formats::tikz::document(&self.scene(budget)?),
            Format::Dot => formats::dot::document(&self.net(&self.both_sides()?, budget)?, self),
            Format::Html => {
                let definitions = self.both_sides()?.definitions();
                let mut scenes = vec![self.scene(budget)?];
                for definition in &definitions {
                    scenes.push(self.showing(definition).depth(0).scene(budget)?);
                }
                formats::html::document(&scenes, &definitions, self.title.as_deref(), self.fault())
            }
        })
    }

    /// Writes the [format that the path names](Format::of_path), replacing any old file only once the new is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::formats::write(&path, self.render(Format::of_path(&path)?)?)
    }

    fn showing(&self, definition: &Definition) -> Drawing {
        Drawing {
            name: definition.name().to_owned(),
            title: self.title.clone(),
            diagram: definition.diagram().clone(),
            right: None,
            fault: None,
            ..*self
        }
    }

    fn both_sides(&self) -> Result<Diagram> {
        self.right.iter().try_fold(self.diagram.clone(), |left, (_, right)| left.tensor(right))
    }

    fn net(&self, diagram: &Diagram, budget: &mut Budget) -> Result<Net> {
        Reader::new(self.unrolled, budget).outermost(diagram, self.depth, self.fault.as_deref())
    }

    fn scene(&self, budget: &mut Budget) -> Result<Scene> {
        let Some((sign, right)) = &self.right else { return self.scene_of(&self.diagram, budget) };
        let downwards = self.clone().direction(self.direction.unwrap_or(Direction::Down));
        Ok(downwards.scene_of(&self.diagram, budget)?.beside(sign, downwards.scene_of(right, budget)?))
    }

    fn scene_of(&self, diagram: &Diagram, budget: &mut Budget) -> Result<Scene> {
        let net = self.net(diagram, budget)?;
        let left = *budget;
        let mut flowing = |direction| {
            *budget = left;
            Ok(Scene::new(&self.name, compose::figure(&net, direction, budget)?, direction, self.fault()))
        };
        let first: Result<Scene> = flowing(self.direction.unwrap_or(Direction::Right));
        match first? {
            wide if self.direction.is_none() && wide.size.x > PAGE_WIDTH => flowing(Direction::Down),
            scene => Ok(scene),
        }
    }
}

/// How many more pieces a drawing may have. Opened calls and long wires can both multiply a small file's.
#[derive(Clone, Copy)]
struct Budget(usize);

impl Budget {
    fn spend(&mut self, pieces: usize) -> Result<()> {
        ensure!(
            pieces <= self.0,
            Limit,
            "the drawing passes the limit of {} boxes and lengths of wire; open fewer calls, or draw one definition",
            limits::DRAWING
        );
        self.0 -= pieces;
        Ok(())
    }
}
