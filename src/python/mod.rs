//! `marline._native`: the thin half of the Python package. The half that users see is in `marline/`, beside this file.
//!
//! Types, dims, attributes and options cross as the text that graph files use, so neither half lists them again.

#![allow(missing_debug_implementations, reason = "only Python sees these classes")]

mod builder;
mod calls;
mod diagram;
mod generation;
mod models;
mod program;
mod speech;
mod tensor;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Result};

/// Runs the `marline` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| crate::cli::run(arguments));
    // Python's exit knows nothing of Rust's buffer.
    let _ = std::io::stdout().flush();
    status
}

/// Options, from an object in which each is optional.
fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let refusal = |message: String| Error::new(ErrorKind::Attribute, message);
    let options: Value = serde_json::from_str(text).map_err(|cause| refusal(cause.to_string()))?;
    T::deserialize(&options).map_err(|cause| {
        // Serde does not say whose value is wrong, so each option is tried alone.
        let mut entries = options.as_object().into_iter().flatten();
        let named = entries.find_map(|(key, value)| {
            let cause = T::deserialize(json!({key: value})).err()?;
            Some(format!("cannot use `{key}`: {cause}"))
        });
        refusal(named.unwrap_or_else(|| cause.to_string()))
    })
}

/// Applies one of a builder's methods if its option was given.
fn given<B, T>(builder: B, option: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match option {
        Some(value) => set(builder, value),
        None => builder,
    }
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(builder::ops, module)?)?;
    module.add_function(wrap_pyfunction!(builder::normal_dim, module)?)?;
    module.add_function(wrap_pyfunction!(builder::dtype_beside, module)?)?;
    module.add_function(wrap_pyfunction!(calls::before_fork, module)?)?;
    module.add_function(wrap_pyfunction!(calls::after_fork_in_parent, module)?)?;
    module.add_function(wrap_pyfunction!(calls::after_fork_in_child, module)?)?;
    module.add_function(wrap_pyfunction!(calls::panic, module)?)?;
    module.add_function(wrap_pyfunction!(tensor::load_tensors, module)?)?;
    module.add_function(wrap_pyfunction!(tensor::save_tensors, module)?)?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<diagram::Definition>()?;
    module.add_class::<diagram::Diagram>()?;
    module.add_class::<generation::Generation>()?;
    module.add_class::<generation::Generator>()?;
    module.add_class::<models::Embedder>()?;
    module.add_class::<models::ImageClassifier>()?;
    module.add_class::<models::ImageEmbedder>()?;
    module.add_class::<models::Image>()?;
    module.add_class::<models::Model>()?;
    module.add_class::<models::Reranker>()?;
    module.add_class::<models::Tagger>()?;
    module.add_class::<models::TextClassifier>()?;
    module.add_class::<program::Backend>()?;
    module.add_class::<program::Onnx>()?;
    module.add_class::<program::Program>()?;
    module.add_class::<speech::Transcriber>()?;
    module.add_class::<tensor::Tensor>()
}
