//! Shares a table's columns among a program's inputs.

use super::Table;
use crate::diagram::Port;
use crate::error::{Result, ensure, error, listed};
use crate::formats::memory;
use crate::formats::text::excerpt;
use crate::tensor::Tensor;
use crate::types::Type;
use crate::weights::Weights;

impl Table {
    /// Every column, for the one input of this name.
    pub(in crate::formats) fn read_all(&self, name: &str, wanted: &Type) -> Result<Tensor> {
        let mut columns = memory::collect(0..self.width()).map_err(|error| self.locate(error))?;
        let input = [Port::new(name, wanted)];
        if !self.header().is_empty() && self.header().iter().all(|title| owner(title, &input).is_some()) {
            self.sort_by_numbers(&mut columns, name);
        }
        self.read(&columns, wanted)
    }

    /// Columns go to the input that the header names, in the order of their numbers. The rest go to the one input left
    /// or, with no header, to all the inputs in order. No column is left over.
    pub(in crate::formats) fn bind(&self, inputs: &[Port]) -> Result<Weights> {
        let mut shares = vec![Vec::new(); inputs.len()];
        let mut unnamed = Vec::new();
        for column in 0..self.width() {
            match self.header().get(column).and_then(|title| owner(title, inputs)) {
                Some(input) => memory::extend(&mut shares[input], &[column])?,
                None => memory::extend(&mut unnamed, &[column])?,
            }
        }
        for (share, port) in shares.iter_mut().zip(inputs) {
            self.sort_by_numbers(share, port.name());
        }
        if !unnamed.is_empty() {
            self.share_out(&unnamed, inputs, &mut shares).map_err(|error| self.locate(error))?;
        }
        let given = inputs.iter().zip(shares).filter(|(_, columns)| !columns.is_empty());
        given.map(|(port, columns)| Ok((port.name(), self.read(&columns, port.ty())?))).collect()
    }

    /// Exports that sort names as text put `x10` before `x2`.
    fn sort_by_numbers(&self, columns: &mut [usize], name: &str) {
        columns.sort_by_cached_key(|&column| indices(&self.header()[column], name));
    }

    fn share_out(&self, mut columns: &[usize], inputs: &[Port], shares: &mut [Vec<usize>]) -> Result<()> {
        let waiting: Vec<usize> = (0..inputs.len()).filter(|&input| shares[input].is_empty()).collect();
        if let [only] = waiting[..] {
            return memory::extend(&mut shares[only], columns);
        }
        let names = listed(inputs.iter().map(Port::name));
        ensure!(
            self.header().is_empty(),
            Input,
            "cannot tell which input takes the column `{}`; name columns after the inputs ({names})",
            excerpt(&self.header()[columns[0]])
        );
        let misfit = || error!(Input, "cannot share {} columns among the inputs ({names}); add a header", self.width());
        for (share, ty) in shares.iter_mut().zip(inputs.iter().map(Port::ty)) {
            let row = ty.with_shape(ty.shape().get(1..).unwrap_or_default());
            let width = row.count().constant().and_then(|width| usize::try_from(width).ok());
            let (taken, rest) = width.and_then(|width| columns.split_at_checked(width)).ok_or_else(misfit)?;
            memory::extend(share, taken)?;
            columns = rest;
        }
        if columns.is_empty() { Ok(()) } else { Err(misfit()) }
    }
}

/// The numbers that follow an input's name in a column's title: `[2, 10]` for `x[2][10]`.
fn indices(title: &str, name: &str) -> Vec<u64> {
    let suffix = title.get(name.len()..).unwrap_or_default();
    suffix.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

/// The input that a column is named after: `x`, or one of `x0`, `x_0`, `x.0` and `x[0]`, in any case.
fn owner(title: &str, inputs: &[Port]) -> Option<usize> {
    let stem = title.trim_end_matches(|c: char| c.is_ascii_digit() || "[]_. ".contains(c));
    let find = |matches: &dyn Fn(&str) -> bool| inputs.iter().position(|port| matches(port.name()));
    find(&|name| name == title)
        .or_else(|| find(&|name| name.eq_ignore_ascii_case(title)))
        .or_else(|| find(&|name| name.eq_ignore_ascii_case(stem)))
}
