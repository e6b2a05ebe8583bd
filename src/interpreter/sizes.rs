//! Binding symbols to the sizes of a run's inputs, and testing what has to hold of them.

use std::collections::{BTreeMap, HashMap};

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
    /// Those that the run has computed so far.
    pub computed: HashMap<&'static str, i64>,
}

/// A size, and the port that gave it unless the caller did.
type Binding<'a> = (i64, Option<&'a Port>);

impl<'a> Sizes<'a> {
    fn given(symbols: &'a [String], given: &[(&str, usize)]) -> Result<Self> {
        let mut sizes = Sizes { symbols, bound: smallvec![None; symbols.len()], computed: HashMap::new() };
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
        match self.place(symbol) {
            Some(place) => self.bound[place].map(|(size, _)| size),
            None => self.computed.get(symbol).copied(),
        }
    }

    pub fn test(&self, conditions: &[(Condition, Origin)]) -> Result<()> {
        let is_broken = |(condition, _): &&(Condition, Origin)| !condition.holds(&|symbol| self.get(symbol));
        let Some((broken, origin)) = conditions.iter().find(is_broken) else { return Ok(()) };
        let why = self.explain(&broken.symbols());
        Err(origin.blame(error!(Condition, "needs {}, but {broken} is false{why}", broken.need).in_op(broken.op)))
    }

    /// `, where n = 3 and m = 4`, for the symbols among `symbols`.
    fn explain(&self, symbols: &[&str]) -> String {
        let source = |port: Option<&Port>| port.map_or("as given".to_owned(), |port| format!("from `{}`", port.name()));
        let used = self.symbols.iter().zip(&self.bound).filter(|(symbol, _)| symbols.contains(&symbol.as_str()));
        let used = used
            .filter_map(|(symbol, bound)| bound.map(|(size, port)| format!("{symbol} = {size} ({})", source(port))));
        let computed: BTreeMap<_, _> = self.computed.iter().filter(|(symbol, _)| symbols.contains(symbol)).collect();
        let used =
            listed(used.chain(computed.into_iter().map(|(symbol, size)| format!("{symbol} = {size} (computed)"))));
        if used.is_empty() { used } else { format!(", where {used}") }
    }
}

/// What a diagram asks of its inputs.
pub(super) struct Contract {
    pub inputs: Vec<Port>,
    /// Params with symbols in their types, and their stored shapes.
    pub params: Vec<(Port, Vec<usize>)>,
    symbols: Vec<String>,
}

impl Contract {
    pub fn of(diagram: &Diagram) -> Contract {
        Contract { inputs: diagram.inputs(), params: Vec::new(), symbols: diagram.symbols() }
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
        Ok(sizes)
    }
}
