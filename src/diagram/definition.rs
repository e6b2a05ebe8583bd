//! Named diagrams that `call`, `if` and `scan` run.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::check::Check;
use super::{Diagram, Graph, scoped_name};
use crate::error::{Result, bail, ensure};
use crate::types::{Condition, Dim, Type};

/// A diagram with a name, to be called from others. Its symbols are its own, bound anew by each call.
#[derive(Clone)]
pub struct Definition(Arc<Named>);

struct Named {
    name: String,
    diagram: Diagram,
    conditions: Vec<Condition>,
    symbols: Vec<String>,
}

impl Diagram {
    /// Names this diagram, so that others can call it.
    pub fn define(self, name: &str) -> Definition {
        Definition(Arc::new(Named {
            name: name.to_owned(),
            conditions: self.conditions(),
            symbols: self.symbols(),
            diagram: self,
        }))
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

    pub(crate) fn graph(&self) -> &Graph {
        self.0.diagram.graph()
    }

    pub(crate) fn result_count(&self) -> usize {
        self.graph().outputs.len()
    }

    /// The same for clones of one definition and different for any two others that are alive.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// What each symbol stands for in a call on these operands.
    pub(crate) fn bind(&self, operands: &[Type]) -> HashMap<&'static str, Dim> {
        let (graph, mut sizes) = (self.graph(), HashMap::new());
        for (&input, operand) in graph.open.sources.iter().zip(operands) {
            for (dim, &size) in graph.ty(input).shape().iter().zip(operand.shape()) {
                if let Some(symbol) = dim.as_symbol() {
                    sizes.entry(symbol).or_insert(size);
                }
            }
        }
        sizes
    }

    /// Checks a call, notes its params and, if it `always_runs`, its conditions; gives its results' types.
    pub(crate) fn enter(
        &self,
        check: &mut Check,
        operands: &[Type],
        scope: &str,
        always_runs: bool,
    ) -> Result<Vec<Type>> {
        let (name, graph, sizes) = (self.name(), self.graph(), self.bind(operands));
        let (takes, given) = (graph.inputs.len(), operands.len());
        ensure!(takes == given, Arity, "gives {given} operands to `{name}`, which takes {takes}");
        let by = |symbol: &str| sizes.get(symbol).copied();
        for ((port, &input), operand) in graph.inputs.iter().zip(&graph.open.sources).zip(operands) {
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
        check.params.extend(graph.params.iter().map(|(param, ty)| (scoped_name(scope, param), ty.substitute(&by))));
        Ok(graph.open.targets.iter().map(|&output| graph.ty(output).substitute(&by)).collect())
    }
}

/// Definitions are equal when their diagrams are [equivalent](Diagram::equivalent), whatever their names.
impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity() || self.diagram().equivalent(other.diagram())
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let graph = self.graph();
        (graph.types(&graph.open.sources), graph.types(&graph.open.targets)).hash(state);
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Definition").field(&self.name()).finish()
    }
}
