//! Binding symbols to the sizes of a run's inputs, and testing what has to hold of them.

use smallvec::SmallVec;

use crate::backend::Call;
use crate::diagram::{Diagram, Origin, Port};
use crate::error::{Result, bail, ensure, error, listed};
use crate::types::Condition;

/// The sizes bound so far, each with the port that gave it. Diagrams have few symbols, so a list is quickest.
#[derive(Default)]
pub(super) struct Sizes<'a>(SmallVec<[(&'a str, i64, &'a str); 8]>);

impl<'a> Sizes<'a> {
    pub fn given(sizes: &[(&'a str, usize)]) -> Self {
        Sizes(sizes.iter().map(|&(symbol, size)| (symbol, i64::try_from(size).unwrap_or(i64::MAX), "")).collect())
    }

    pub fn get(&self, symbol: &str) -> Option<i64> {
        self.0.iter().find(|(own, ..)| *own == symbol).map(|&(_, size, _)| size)
    }

    /// `, where n = 3 and m = 4`, for the symbols among `symbols`.
    fn explain(&self, symbols: &[&str]) -> String {
        let source = |port: &str| if port.is_empty() { "as given".to_owned() } else { format!("from `{port}`") };
        let used = self.0.iter().filter(|(symbol, ..)| symbols.contains(symbol));
        let used = listed(used.map(|(symbol, size, port)| format!("{symbol} = {size} ({})", source(port))));
        if used.is_empty() { used } else { format!(", where {used}") }
    }
}

/// What a diagram asks of its inputs.
pub(super) struct Contract {
    pub inputs: Vec<Port>,
    /// Params with symbols in their types, and their stored shapes.
    pub params: Vec<(Port, Vec<usize>)>,
    pub symbols: Vec<String>,
    conditions: Vec<(Condition, Origin)>,
}

impl Contract {
    pub fn of(diagram: &Diagram) -> Contract {
        let mut conditions = indexmap::IndexMap::new();
        for (label, _) in diagram.graph().boxes() {
            for condition in &label.conditions {
                conditions.entry(condition.clone()).or_insert_with(|| label.origin.clone());
            }
        }
        Contract {
            inputs: diagram.inputs(),
            params: Vec::new(),
            symbols: diagram.symbols(),
            conditions: conditions.into_iter().collect(),
        }
    }

    pub fn bind<'a>(&'a self, inputs: &[Call], mut sizes: Sizes<'a>) -> Result<Sizes<'a>> {
        let (takes, given) = (self.inputs.len(), inputs.len());
        ensure!(takes == given, Input, "the program takes {takes} inputs ({}), not {given}", listed(&self.inputs));
        let params = self.params.iter().map(|(port, shape)| (port, Call { dtype: port.ty().dtype(), shape }));
        let ports = self.inputs.iter().zip(inputs.iter().copied()).chain(params);
        let misfit = |port: &Port, value: Call, why: String| {
            error!(
                Input,
                "`{}` must be {}{why}, but is {}[{}]",
                port.name(),
                port.ty(),
                value.dtype,
                listed(value.shape)
            )
        };
        for (port, value) in ports.clone() {
            if value.dtype != port.ty().dtype() || value.shape.len() != port.ty().rank() {
                return Err(misfit(port, value, String::new()));
            }
            for (dim, &size) in port.ty().shape().iter().zip(value.shape) {
                if let Some(symbol) = dim.as_symbol().filter(|symbol| sizes.get(symbol).is_none()) {
                    sizes.0.push((symbol, size as i64, port.name()));
                }
            }
        }
        if let Some(free) = self.symbols.iter().find(|symbol| sizes.get(symbol).is_none()) {
            bail!(Input, "the symbol `{free}` stands alone on no input's axis, so its size has to be given");
        }
        let size_of = |symbol: &str| sizes.get(symbol);
        for (port, value) in ports {
            let mut axes = port.ty().shape().iter().zip(value.shape);
            if let Some((dim, _)) = axes.find(|(dim, size)| dim.evaluate(&size_of) != Some(**size as i64)) {
                return Err(misfit(port, value, sizes.explain(&dim.symbols())));
            }
        }
        if let Some((broken, origin)) = self.conditions.iter().find(|(condition, _)| !condition.holds(&size_of)) {
            let why = sizes.explain(&[broken.left.symbols(), broken.right.symbols()].concat());
            return Err(
                origin.blame(error!(Condition, "needs {}, but {broken} is false{why}", broken.need).in_op(broken.op))
            );
        }
        Ok(sizes)
    }
}
