//! Tensor files as a program's inputs, whose types say how to read text.

use std::collections::HashMap;
use std::path::Path;

use super::Table;
use super::tensor_file::{Format, open};
use super::text::excerpt;
use crate::error::{Result, error, listed, suggest};
use crate::tensor::Tensor;
use crate::types::Type;

/// The tensor called `name` in a `.safetensors`, `.npz` or `.json` file, or the only tensor of any file, `.npy` and
/// `.csv` included.
///
/// Plain lists and CSV take the dtype of `wanted`, and a number that it cannot hold is an error. A tensor whose file
/// states its type comes as it is.
pub fn read_input(path: impl AsRef<Path>, name: &str, wanted: &Type) -> Result<Tensor> {
    let path = path.as_ref();
    if Format::of(path)? == Format::Csv {
        return Table::open(path)?.read_all(wanted);
    }
    let tensors = open(path, &|key, is_alone| (is_alone || key == name).then(|| wanted.clone()))?;
    let names = || tensors.keys().map(String::as_str);
    let absent = || {
        let hint = suggest(name, names());
        error!(Input, "the file has no tensor `{name}`, only [{}]{hint}", excerpt(&listed(names()))).in_file(path)
    };
    tensors.get(name).or(tensors.values().next().filter(|_| tensors.len() == 1)).ok_or_else(absent)?.get()
}

/// Every tensor of a file by name, read as by [`read_input`] for the input of that name.
///
/// The columns of a CSV file go to the inputs that its header names, and the rest to the one input left. With no
/// header, the inputs take them in order.
pub fn read_inputs(path: impl AsRef<Path>, inputs: &[(&str, Type)]) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    let types: HashMap<&str, Type> = inputs.iter().cloned().collect();
    let wanted = |key: &str, _| types.get(key).cloned();
    match (Format::of(path)?, inputs) {
        (Format::Csv, _) => Table::open(path)?.bind(inputs),
        (Format::Npy, [(name, ty)]) => Ok(vec![(name.to_string(), read_input(path, name, ty)?)]),
        _ => open(path, &wanted)?.into_iter().map(|(name, stored)| Ok((name, stored.get()?))).collect(),
    }
}
