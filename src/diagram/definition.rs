//! Named diagrams that `call`, `if`, `scan` and `while` run.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;

use super::check::Check;
use super::{Diagram, Graph, scoped_name};
use crate::error::{Error, Result, bail, ensure, listed};
use crate::types::{Condition, Dim, Type};

/// A diagram with a name, to be called from others. Its symbols are its own, bound anew by each call.
#[derive(Clone)]
pub struct Definition(Arc<Named>);

#[derive(Clone)]
struct Named {
    name: String,
    diagram: Diagram,
    conditions: Vec<Condition>,
    symbols: Vec<String>,
    /// The symbols that it computes from data, and those of them that its outputs' types have.
    computed: HashSet<&'static str>,
    revealed: Vec<&'static str>,
    is_custom_op: bool,
    derivative: Option<Definition>,
}

impl Diagram {
    /// Names this diagram, so that others can call it.
    pub fn define(self, name: &str) -> Definition {
        let graph = self.graph();
        let computed: HashSet<&str> = graph.computed().into_keys().collect();
        let of_outputs: IndexSet<&str> = graph.targets().iter().flat_map(|&wire| graph.ty(wire).symbols()).collect();
        // A caller can test only those that are about its own sizes.
        let mut conditions = self.conditions();
        conditions.retain(|condition| !condition.symbols().iter().any(|symbol| computed.contains(symbol)));
        Definition(Arc::new(Named {
            name: name.to_owned(),
            conditions,
            revealed: of_outputs.into_iter().filter(|symbol| computed.contains(symbol)).collect(),
            computed,
            symbols: self.symbols(),
            diagram: self,
            is_custom_op: false,
            derivative: None,
        }))
    }

    /// Makes this diagram the body of an op of your own. It is called like any definition, but a call stays one box
    /// under inlining, rewriting and differentiation, so that it can have a [derivative](Definition::with_derivative)
    /// and a [kernel](crate::WithKernels). Its weights come in as operands: a body that reads a param is an error.
    pub fn custom_op(self, name: &str) -> Result<Definition> {
        if let Some(param) = self.graph().params().keys().next() {
            bail!(Graph, "the custom op `{name}` reads the param `{param}`; pass that in as an operand");
        }
        let plain = Arc::unwrap_or_clone(self.define(name).0);
        if let Some(size) = plain.revealed.first() {
            bail!(Shape, "the custom op `{name}` gives the size `{size}`, which a kernel could not be told beforehand");
        }
        Ok(Definition(Arc::new(Named { is_custom_op: true, ..plain })))
    }
}

impl Definition {
    /// The name in graph files and drawings.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What a call runs.
    pub fn diagram(&self) -> &Diagram {
        &self.0.diagram
    }

    /// Whether it was made by [`Diagram::custom_op`].
    pub fn is_custom_op(&self) -> bool {
        self.0.is_custom_op
    }

    /// This custom op with a derivative of its own, which gradients then use instead of the body's.
    ///
    /// It has the ports of the body's [reverse derivative](Diagram::reverse_derivative): it takes the operands and
    /// then a gradient for each float result, and gives a gradient for each float operand.
    pub fn with_derivative(self, derivative: Diagram) -> Result<Definition> {
        let name = format!("{}.derivative", self.name());
        self.with_named_derivative(derivative.define(&name))
    }

    pub(crate) fn with_named_derivative(self, derivative: Definition) -> Result<Definition> {
        let (name, body) = (self.name(), self.graph());
        ensure!(self.is_custom_op(), Graph, "`{name}` is no custom op, so it cannot have a derivative");
        if let Some(param) = derivative.graph().params().keys().next() {
            bail!(Graph, "the derivative of `{name}` reads the param `{param}`");
        }
        let floats = |wires| body.types(wires).into_iter().filter(|ty| ty.dtype().is_float()).collect::<Vec<_>>();
        let takes = [body.types(body.sources()), floats(body.targets())].concat();
        let needs = floats(body.sources());
        let gives = derivative.enter(&mut Check::new("call", false), &takes, &[], "", false);
        let signature = format!("the derivative of `{name}` must map ({}) to ({})", listed(&takes), listed(&needs));
        let gives =
            gives.map_err(|cause| Error::new(cause.kind(), format!("{signature}: that {}", cause.headline())))?;
        ensure!(gives == needs, Shape, "{signature}, but gives ({})", listed(&gives));
        Ok(Definition(Arc::new(Named { derivative: Some(derivative), ..Arc::unwrap_or_clone(self.0) })))
    }

    /// The derivative that a custom op was given.
    pub fn derivative(&self) -> Option<&Definition> {
        self.0.derivative.as_ref()
    }

    pub(crate) fn graph(&self) -> &Graph {
        self.0.diagram.graph()
    }

    pub(crate) fn result_count(&self) -> usize {
        self.graph().targets().len()
    }

    /// As the body of a loop with this many carries: for each, whether it does more than pass it on.
    pub(crate) fn changing_carries(&self, carries: usize) -> Vec<bool> {
        let graph = self.graph();
        graph.sources().iter().zip(graph.targets()).take(carries).map(|(taken, given)| taken != given).collect()
    }

    /// The same for clones of one definition and different for any two others that are alive.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// What each symbol stands for in a call on these operands.
    pub(crate) fn bind(&self, operands: &[Type]) -> HashMap<&'static str, Dim> {
        let (graph, mut sizes) = (self.graph(), HashMap::new());
        for (&input, operand) in graph.sources().iter().zip(operands) {
            for (dim, &size) in graph.ty(input).shape().iter().zip(operand.shape()) {
                if let Some(symbol) = dim.as_symbol() {
                    sizes.entry(symbol).or_insert(size);
                }
            }
        }
        sizes
    }

    /// As [`bind`](Self::bind), and the caller's names, `binds`, for the [revealed](Self::revealed) symbols.
    pub(crate) fn bind_all(&self, operands: &[Type], binds: &[Dim]) -> HashMap<&'static str, Dim> {
        let mut sizes = self.bind(operands);
        sizes.extend(self.revealed().iter().copied().zip(binds.iter().copied()));
        sizes
    }

    /// The symbols of its outputs that it computes from data, in order of appearance.
    pub(crate) fn revealed(&self) -> &[&'static str] {
        &self.0.revealed
    }

    /// Whether one of its own sizes depends on data.
    pub(crate) fn computes(&self, size: Dim) -> bool {
        size.symbols().iter().any(|symbol| self.0.computed.contains(symbol))
    }

    /// Checks a call, notes its params and, if it `always_runs`, its conditions; gives its results' types.
    pub(crate) fn enter(
        &self,
        check: &mut Check,
        operands: &[Type],
        binds: &[Dim],
        scope: &str,
        always_runs: bool,
    ) -> Result<Vec<Type>> {
        let (name, graph, sizes) = (self.name(), self.graph(), self.bind_all(operands, binds));
        let (takes, given) = (graph.sources().len(), operands.len());
        ensure!(takes == given, Arity, "gives {given} operands to `{name}`, which takes {takes}");
        let by = |symbol: &str| sizes.get(symbol).copied();
        for ((port, input), operand) in graph.inputs().zip(operands) {
            let (port, ty) = (&port.name, graph.ty(input));
            ensure!(ty.dtype() == operand.dtype(), DType, "gives {operand} to `{name}`, whose `{port}` is {ty}");
            let wanted = ty.substitute(&by);
            let here = if wanted == *ty { String::new() } else { format!(", here {wanted}") };
            ensure!(wanted == *operand, Shape, "gives {operand} to `{name}`, whose `{port}` is {ty}{here}");
        }
        if let Some(free) = self.0.symbols.iter().find(|symbol| by(symbol).is_none()) {
            bail!(Shape, "cannot bind the symbol `{free}` of `{name}`: it stands alone on no input's axis");
        }
        if always_runs {
            self.0.conditions.iter().try_for_each(|condition| check.record(condition.substitute(&by)))?;
        }
        check.params.extend(graph.params().iter().map(|(param, ty)| (scoped_name(scope, param), ty.substitute(&by))));
        Ok(graph.targets().iter().map(|&output| graph.ty(output).substitute(&by)).collect())
    }
}

/// Definitions are equal when their diagrams are [equivalent](Diagram::equivalent), whatever their names, and
/// both or neither are custom ops, with equal derivatives.
impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        let has_same_attachments =
            || self.is_custom_op() == other.is_custom_op() && self.derivative() == other.derivative();
        self.identity() == other.identity() || has_same_attachments() && self.diagram().equivalent(other.diagram())
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let graph = self.graph();
        graph.types(graph.sources()).hash(state);
        // The names of computed sizes make no difference.
        let sizes = graph.targets().iter().flat_map(|&wire| graph.ty(wire).shape());
        sizes.filter(|&&size| !self.computes(size)).for_each(|size| size.hash(state));
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Definition").field(&self.name()).finish()
    }
}
