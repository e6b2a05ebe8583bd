//! Binding symbols to the sizes of a run's inputs, and testing what has to hold of them.

use smallvec::{SmallVec, smallvec};

use super::backend::Call;
use crate::diagram::{Diagram, Origin, Port};
use crate::error::{Result, bail, ensure, error, listed, suggest};
use crate::types::Condition;

/// The sizes of a diagram's symbols.
pub(super) struct Sizes<'a> {
    /// In alphabetical order.
    symbols: &'a [String],
    bound: SmallVec<[Option<Binding<'a>>; 8]>,
}

/// A size, and the port that gave it unless the caller did.
type Binding<'a> = (i64, Option<&'a Port>);

impl<'a> Sizes<'a> {
    fn given(symbols: &'a [String], given: &[(&str, usize)]) -> Result<Self> {
        let mut sizes = Sizes { symbols, bound: smallvec![None; symbols.len()] };
        for &(symbol, size) in given {
            let known = symbols.iter().map(String::as_str);
            ensure!(
                sizes.place(symbol).is_some(),
                Input,
                "the program has no symbol `{symbol}`{}",
                suggest(symbol, known)
            );
            sizes.bind(symbol, size, None);
        }
        Ok(sizes)
    }

    fn place(&self, symbol: &str) -> Option<usize> {
        self.symbols.binary_search_by(|own| own.as_str().cmp(symbol)).ok()
    }

    /// The first size for a symbol stands.
    fn bind(&mut self, symbol: &str, size: usize, port: Option<&'a Port>) {
        if let Some(place) = self.place(symbol) {
            self.bound[place].get_or_insert((i64::try_from(size).unwrap_or(i64::MAX), port));
        }
    }

    pub fn get(&self, symbol: &str) -> Option<i64> {
        self.bound[self.place(symbol)?].map(|(size, _)| size)
    }

    /// `, where n = 3 and m = 4`, for the symbols among `symbols`.
    fn explain(&self, symbols: &[&str]) -> String {
        let source = |port: Option<&Port>| port.map_or("as given".to_owned(), |port| format!("from `{}`", port.name()));
        let used = self.symbols.iter().zip(&self.bound).filter(|(symbol, _)| symbols.contains(&symbol.as_str()));
        let used = used
            .filter_map(|(symbol, bound)| bound.map(|(size, port)| format!("{symbol} = {size} ({})", source(port))));
        let used = listed(used);
        if used.is_empty() { used } else { format!(", where {used}") }
    }
}

/// What a diagram asks of its inputs.
pub(super) struct Contract {
    pub inputs: Vec<Port>,
    /// Params with symbols in their types, and their stored shapes.
    pub params: Vec<(Port, Vec<usize>)>,
    symbols: Vec<String>,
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

    pub fn bind<'a>(&'a self, inputs: &[Call], given: &[(&str, usize)]) -> Result<Sizes<'a>> {
        let mut sizes = Sizes::given(&self.symbols, given)?;
        let given = inputs.len();
        ensure!(
            given == self.inputs.len(),
            Input,
            "the program takes the inputs ({}), but is given {given}",
            listed(&self.inputs)
        );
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
                if let Some(symbol) = dim.as_symbol() {
                    sizes.bind(symbol, size, Some(port));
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
