//! Rules of rewriting: equations between diagrams.
//!
//! A rule's left side is first *sketched*, without regard to types. `search` finds the sketch's ops in a graph, which
//! binds the operands; `site` builds both sides at those operands' types, and confirms that the left one is what is
//! there; `engine` puts the right one in its place.

mod engine;
mod found;
#[cfg(feature = "onnx")]
mod integers;
mod rewritten;
mod search;
mod sides;
mod site;
mod standard;
mod stated;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use self::found::Match;
pub use self::rewritten::{Firing, Rewritten};
pub(crate) use self::sides::{Given, Sides};
use crate::diagram::{Builder, Diagram, Graph, Wire};
use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::types::{DType, Type};

type Left = dyn for<'g> Fn(&[Wire<'g>]) -> Wire<'g> + Send + Sync;
type Right = dyn for<'g> Fn(&Match<'_, 'g>, &[Wire<'g>]) -> Option<Wire<'g>> + Send + Sync;

/// A rule of rewriting: an equation between two diagrams, each written as ordinary builder code.
///
/// It holds at any rank, size and dtype at which both sides check and give one type. [`check`](Self::check) tests it,
/// and [`Diagram::rewrite`] replaces its left side by its right.
///
/// ```
/// use marline::{Builder, Rewrite};
/// let silu = Rewrite::new("silu", |[x]| x * x.sigmoid(), |[x]| x.silu());
/// silu.check()?;
///
/// let g = Builder::new();
/// let x = g.input("x", "f32[batch, 64]");
/// let diagram = g.finish([("y", x.sigmoid() * x)])?.rewrite(&[silu])?;
/// assert_eq!(diagram.boxes().map(|op| op.name()).collect::<Vec<_>>(), ["silu"]);
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Rewrite {
    name: Arc<str>,
    arity: usize,
    left: Arc<Left>,
    right: Arc<Right>,
    pub(crate) fidelity: Fidelity,
    /// Ops that match whatever their attributes.
    free_ops: Vec<String>,
    /// Whether the right side is given the [`Match`].
    sees_match: bool,
    examples: Vec<Result<Vec<Type>>>,
    /// As a file names them; Rust code cannot.
    operand_names: Vec<String>,
    sketches: OnceLock<Result<Vec<Diagram>>>,
}

/// What a rule claims of its two sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fidelity {
    Equal,
    EqualIfFinite,
    /// Within this relative error.
    Close(f64),
    Unrelated,
}

impl Fidelity {
    /// Whether the right side may stand wherever the left does, and so be rewritten again by the same rule.
    fn is_equation(self) -> bool {
        matches!(self, Fidelity::Equal | Fidelity::EqualIfFinite)
    }
}

impl Rewrite {
    /// The equation `left = right`, in `N` operands. The left side has to use them all.
    pub fn new<const N: usize>(
        name: &str,
        left: impl for<'g> Fn([Wire<'g>; N]) -> Wire<'g> + Send + Sync + 'static,
        right: impl for<'g> Fn([Wire<'g>; N]) -> Wire<'g> + Send + Sync + 'static,
    ) -> Rewrite {
        let rule = Rewrite::with_match(name, left, move |_, operands| Some(right(operands)));
        Rewrite { sees_match: false, ..rule }
    }

    /// As [`new`](Self::new), with a right side that can ask about what was [matched](Match), and decline with `None`.
    pub fn with_match<const N: usize>(
        name: &str,
        left: impl for<'g> Fn([Wire<'g>; N]) -> Wire<'g> + Send + Sync + 'static,
        right: impl for<'g> Fn(&Match<'_, 'g>, [Wire<'g>; N]) -> Option<Wire<'g>> + Send + Sync + 'static,
    ) -> Rewrite {
        Rewrite::of_slices(
            name,
            N,
            move |operands| left(std::array::from_fn(|index| operands[index])),
            move |found, operands| right(found, std::array::from_fn(|index| operands[index])),
        )
    }

    fn of_slices(
        name: &str,
        arity: usize,
        left: impl for<'g> Fn(&[Wire<'g>]) -> Wire<'g> + Send + Sync + 'static,
        right: impl for<'g> Fn(&Match<'_, 'g>, &[Wire<'g>]) -> Option<Wire<'g>> + Send + Sync + 'static,
    ) -> Rewrite {
        Rewrite {
            name: name.into(),
            arity,
            left: Arc::new(left),
            right: Arc::new(right),
            fidelity: Fidelity::Equal,
            free_ops: Vec::new(),
            sees_match: true,
            examples: Vec::new(),
            operand_names: Vec::new(),
            sketches: OnceLock::new(),
        }
    }

    /// Lets an op of this name on the left side match whatever its attributes, such as a `conv` of any strides. The
    /// right side has them from [`Match::attribute`] and [`Match::apply`], so the rule has to be made by
    /// [`with_match`](Self::with_match). [`check`](Self::check) tries only the attributes that the left side states.
    pub fn for_any(mut self, op: &str) -> Rewrite {
        self.free_ops.push(op.to_owned());
        Rewrite { sketches: OnceLock::new(), ..self }
    }

    /// Claims the equation only where the operands and the left side's result are finite.
    pub fn for_finite_values(self) -> Rewrite {
        Rewrite { fidelity: Fidelity::EqualIfFinite, ..self }
    }

    /// Claims only that the sides are close: the norm of their difference is at most `error` times the left side's,
    /// which counts as 1 if it is less. Such a rule is not applied again to its own right side.
    pub fn approximate(self, error: f64) -> Rewrite {
        Rewrite { fidelity: Fidelity::Close(error), sketches: OnceLock::new(), ..self }
    }

    /// Claims nothing of the sides but that they have one type. Such a rule is not applied again to its own right side.
    pub fn changing_meaning(self) -> Rewrite {
        Rewrite { fidelity: Fidelity::Unrelated, ..self }
    }

    /// Types for the operands at which the rule applies. [`check`](Self::check) needs them if it cannot guess any, and
    /// matching does if the left side's ops depend on its operands' ranks.
    pub fn example(mut self, types: impl IntoIterator<Item = impl TryInto<Type, Error: Into<Error>>>) -> Rewrite {
        self.examples.push(types.into_iter().map(|ty| ty.try_into().map_err(Into::into)).collect());
        Rewrite { sketches: OnceLock::new(), ..self }
    }

    /// The name in reports and errors.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn arity(&self) -> usize {
        self.arity
    }

    pub(crate) fn examples(&self) -> Result<Vec<Vec<Type>>> {
        let examples = self.examples.iter().cloned().collect::<Result<Vec<_>>>().map_err(|cause| self.blame(cause))?;
        for types in &examples {
            let (name, arity) = (&self.name, self.arity);
            ensure!(
                types.len() == arity,
                Rule,
                "the rule `{name}` has {arity} operands, but an example of {}",
                types.len()
            );
        }
        Ok(examples)
    }

    pub(crate) fn blame(&self, cause: Error) -> Error {
        cause.note(format!("in the rule `{}`", self.name))
    }

    /// Refuses a rule that can match nothing.
    pub(crate) fn validate(&self) -> Result<()> {
        self.sketches().map(drop)
    }

    /// The structures that the left side may have.
    fn sketches(&self) -> Result<&[Diagram]> {
        self.sketches.get_or_init(|| self.sketch_all()).as_deref().map_err(Error::clone)
    }

    fn sketch_all(&self) -> Result<Vec<Diagram>> {
        ensure!(self.arity > 0, Rule, "the rule `{}` has no operands", self.name);
        if let Fidelity::Close(error) = self.fidelity {
            ensure!(error >= 0.0, Rule, "the rule `{}` allows an error of {error}; use 0 or more", self.name);
        }
        // The builder leaves out a cast or a view that changes nothing, so the guesses differ in all they can.
        let apart = (0..self.arity).map(|index| Type::new(DType::F64, [2 * index + 6; 4])).collect();
        let alike = vec![Type::new(DType::F16, [6; 2]); self.arity];
        let mut sketches: Vec<Diagram> = Vec::new();
        let mut flaw = None;
        for types in self.examples()?.into_iter().chain([apart, alike]) {
            match self.sketch(types) {
                Ok(new) if sketches.iter().any(|old| have_same_structure(old.graph(), new.graph())) => {}
                Ok(new) => sketches.push(new),
                Err(cause) => flaw = flaw.or(Some(cause)),
            }
        }
        if let Some(flaw) = flaw.filter(|_| sketches.is_empty()) {
            return Err(flaw);
        }
        self.check_free_ops(&sketches)?;
        Ok(sketches)
    }

    fn check_free_ops(&self, sketches: &[Diagram]) -> Result<()> {
        let name = &self.name;
        for op in &self.free_ops {
            ensure!(
                self.sees_match,
                Rule,
                "the rule `{name}` is for any `{op}`, but its right side cannot see the attributes; use `with_match`"
            );
            let is_there = sketches.iter().flat_map(Diagram::boxes).any(|each| each.name() == op);
            ensure!(is_there, Rule, "the rule `{name}` is for any `{op}`, but its left side has no such op");
        }
        Ok(())
    }

    fn sketch(&self, types: Vec<Type>) -> Result<Diagram> {
        let (g, name) = (Builder::sketching(), &self.name);
        let operands: Vec<Wire> = types.into_iter().map(|ty| g.port(ty)).collect();
        let sketch = g.finish_unnamed(&[(self.left)(&operands)]).map_err(|cause| self.blame(cause))?;
        let (graph, most) = (sketch.graph(), limits::RULE_BOXES);
        ensure!(graph.boxes().len() > 0, Rule, "the left side of the rule `{name}` has no op");
        ensure!(graph.boxes().len() <= most, Limit, "the left side of the rule `{name}` has more than {most} boxes");
        let live = graph.live_wires();
        for (index, operand) in graph.sources().iter().enumerate() {
            ensure!(live[operand.0], Rule, "the left side of the rule `{name}` does not use operand {}", index + 1);
        }
        Ok(sketch)
    }
}

fn have_same_structure(a: &Graph, b: &Graph) -> bool {
    let has_same_names = a.operations().map(|each| each.name()).eq(b.operations().map(|each| each.name()));
    has_same_names && a.boxes().map(|(_, edge)| edge).eq(b.boxes().map(|(_, edge)| edge))
}

impl fmt::Debug for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rewrite").field(&self.name).finish()
    }
}
