//! Tensor files as a program's inputs, whose types say how to read text.

use std::collections::HashMap;
use std::path::Path;

use super::csv::Table;
use super::tensor_file::{Format, open};
use super::text::excerpt;
use crate::diagram::Port;
use crate::error::{Result, error, listed, suggest};
use crate::tensor::Tensor;
use crate::types::Type;
use crate::weights::Weights;

/// The tensor called `name` in a `.safetensors`, `.npz` or `.json` file, or the only tensor of any file, `.npy` and
/// `.csv` included.
///
/// Plain lists and CSV take the dtype of `wanted`, and a number that it cannot hold is an error. A tensor whose file
/// states its type comes as it is.
pub fn read_input(path: impl AsRef<Path>, name: &str, wanted: &Type) -> Result<Tensor> {
    let path = path.as_ref();
    if Format::of(path)? == Format::Csv {
        return Table::open(path)?.read_all(name, wanted);
    }
    let tensors = open(path, &|key, is_alone| (is_alone || key == name).then(|| wanted.clone()))?;
    let names = || tensors.keys().map(String::as_str);
    let absent = || {
        let hint = suggest(name, names());
        error!(Input, "the file has no tensor `{name}`, only [{}]{hint}", excerpt(&listed(names()))).in_file(path)
    };
    let stored = if tensors.len() == 1 { &tensors[0] } else { tensors.get(name).ok_or_else(absent)? };
    stored.get()
}

/// The tensors of a file by name, each read as by [`read_input`] for the input of that name. The file may hold others,
/// and may lack some of the inputs.
///
/// A `.npy` file goes to the only input. The columns of a CSV file go to the inputs that its header names, and the rest
/// to the one input left; with no header, the inputs take them in order.
pub fn read_inputs(path: impl AsRef<Path>, inputs: &[Port]) -> Result<Weights> {
    let path = path.as_ref();
    match (Format::of(path)?, inputs) {
        (Format::Csv, _) => Table::open(path)?.bind(inputs),
        (Format::Npy, [only]) => Ok(Weights::from_iter([(only.name(), read_input(path, only.name(), only.ty())?)])),
        _ => {
            let types: HashMap<&str, &Type> = inputs.iter().map(|port| (port.name(), port.ty())).collect();
            open(path, &|name, _| types.get(name).copied().cloned()).map(Weights::from_stored)
        }
    }
}
