//! The last resort: a `scan` that runs one box for each example in turn.

use indexmap::IndexSet;

use super::batch::{Mapped, Value};
use crate::diagram::{Builder, Wire};
use crate::error::Result;
use crate::types::{DType, Dim, Type};

impl<'g> Mapped<'_, 'g> {
    /// The shared operands are carries that never change, and the mapped ones are the sequences.
    pub fn one_by_one(self) -> Result<Vec<Value<'g>>> {
        let outer = self.batch.g;
        let (rows, shared): (Vec<usize>, Vec<usize>) =
            (0..self.operands.len()).partition(|&position| self.operands[position].is_mapped);
        let witnesses = self.witnesses();

        let g = Builder::new();
        g.set_origin(outer.origin());
        let mut carried = Vec::from_iter(witnesses.iter().map(|ty| g.port(ty.clone())));
        let mut operands = vec![None; self.operands.len()];
        for &position in shared.iter().chain(&rows) {
            operands[position] = Some(g.port(self.takes[position].clone()));
        }
        carried.extend(shared.iter().filter_map(|&position| operands[position]));
        let results = g.push_all(self.op.clone(), &Vec::from_iter(operands.into_iter().flatten()));
        let body = g.finish_unnamed(&[carried, results].concat())?.define(&format!("{}.each", self.op.name()));

        let wire = |&position: &usize| self.operands[position].wire;
        let empties = witnesses.iter().map(|ty| outer.full(ty.dtype(), ty.shape(), 0));
        let carries: Vec<Wire> = empties.chain(shared.iter().map(wire)).collect();
        let results = outer.root().scan(&body, &carries, &Vec::from_iter(rows.iter().map(wire)));
        Ok(results.into_iter().skip(carries.len()).map(Value::mapped).collect())
    }

    /// A definition learns a symbol from an axis of that very size. These empty types bring those that no operand does.
    fn witnesses(self) -> Vec<Type> {
        let is_brought =
            |symbol: &str| self.takes.iter().flat_map(Type::shape).any(|size| size.as_symbol() == Some(symbol));
        let symbols: IndexSet<&str> = self.takes.iter().flat_map(Type::symbols).chain(self.op.symbols()).collect();
        let missing = symbols.into_iter().filter(|symbol| !is_brought(symbol));
        missing.map(|symbol| Type::new(DType::U8, (Dim::symbol(symbol), 0))).collect()
    }
}
