//! The types of a model's inputs, whose named sizes become symbols.

use std::collections::{HashMap, HashSet};

use super::{proto, tensors};
use crate::error::{Result, bail};
use crate::types::{Dim, Type};

/// The number of axes, if it is known, of the input of this name, for which the file states none.
pub(super) type Ranks<'a> = &'a dyn Fn(&str) -> Option<usize>;

/// Each input that has no initializer, with its type.
pub(super) fn inputs<'m>(graph: &'m proto::Graph, ranks: Ranks) -> Vec<(&'m str, Result<Type>)> {
    let initialized: HashSet<&str> = graph.initializers.iter().map(|tensor| tensor.name.as_str()).collect();
    let mut symbols = Symbols::default();
    let ports = graph.inputs.iter().filter(|port| !initialized.contains(port.name.as_str()));
    ports.map(|port| (port.name.as_str(), symbols.type_of(port, ranks))).collect()
}

pub(super) fn is_one_integer(ty: &Type) -> bool {
    ty.dtype().is_integer() && ty.count() == Dim::ONE
}

#[derive(Default)]
struct Symbols<'m> {
    named: HashMap<&'m str, Dim>,
    taken: HashSet<String>,
}

impl<'m> Symbols<'m> {
    fn type_of(&mut self, port: &'m proto::Port, ranks: Ranks) -> Result<Type> {
        let Some(tensor) = port.ty.as_ref().and_then(|ty| ty.tensor.as_ref()) else {
            bail!(Unsupported, "is not a tensor; marline has no sequences, maps or optionals")
        };
        let dtype = tensors::dtype(tensor.dtype.into())?;
        let Some(shape) = &tensor.shape else {
            let Some(rank) = ranks(&port.name) else { bail!(Unsupported, "does not state its number of axes") };
            let dims = (0..rank).map(|axis| self.fresh(&format!("{}_{axis}", port.name)));
            return Ok(Type::new(dtype, dims.collect::<Vec<_>>()));
        };
        let dims = shape.dims.iter().enumerate().map(|(axis, dim)| match (dim.size, dim.name.as_str()) {
            (Some(size @ 0..), _) => size.into(),
            (_, "" | "?") => self.fresh(&format!("{}_{axis}", port.name)),
            (_, name) => {
                let symbol = self.named.get(name).copied().unwrap_or_else(|| self.fresh(name));
                *self.named.entry(name).or_insert(symbol)
            }
        });
        Ok(Type::new(dtype, dims.collect::<Vec<_>>()))
    }

    /// A symbol that no other size has, as near to `wish` as symbols' spelling allows.
    fn fresh(&mut self, wish: &str) -> Dim {
        let words: Vec<&str> = wish.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let mut name = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        if name.parse::<Dim>().ok().and_then(Dim::as_symbol).is_none() {
            name.insert(0, '_');
        }
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.taken.len());
        }
        Dim::symbol(&name)
    }
}
