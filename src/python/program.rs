//! Running diagrams, and reading those of ONNX files.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::calls::released;
use super::diagram::{Diagram, loaded};
use super::given;
use super::tensor::{Given, Named, Tensor, weights_of};
use crate::Native;

/// A pool of threads.
#[pyclass(frozen, module = "marline._native")]
pub struct Backend(pub Native);

#[pymethods]
impl Backend {
    #[new]
    fn new(threads: Option<usize>) -> Backend {
        Backend(threads.map_or_else(Native::new, Native::with_threads))
    }
}

#[pyclass(frozen, module = "marline._native")]
pub struct Program(crate::Program<Native>);

fn borrowed(sizes: &[(String, usize)]) -> Vec<(&str, usize)> {
    sizes.iter().map(|(symbol, size)| (symbol.as_str(), *size)).collect()
}

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python<'_>, diagram: &Diagram, weights: Given, backend: &Backend, turns: Option<u64>) -> PyResult<Self> {
        released(py, || {
            let program = diagram.0.prepare(backend.0.clone(), &weights_of(&weights))?;
            Ok(Program(given(program, turns, crate::Program::with_turn_limit)))
        })
    }

    /// `inputs` outlives the run, so no buffer is released without the interpreter's lock.
    fn run(&self, py: Python<'_>, inputs: Vec<Py<Tensor>>, sizes: Vec<(String, usize)>) -> PyResult<Vec<Tensor>> {
        released(py, || {
            let inputs = Vec::from_iter(inputs.iter().map(|input| input.get().0.clone()));
            Ok(self.0.run_with(&inputs, &borrowed(&sizes))?.into_iter().map(Tensor).collect())
        })
    }

    fn listing(&self, py: Python<'_>) -> PyResult<String> {
        released(py, || Ok(self.0.to_string()))
    }
}

#[pyclass(frozen, module = "marline._native")]
pub struct Onnx(crate::onnx::Model);

#[pymethods]
impl Onnx {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, sizes: Vec<(String, usize)>) -> PyResult<Onnx> {
        released(py, || crate::onnx::Model::open(path)?.with_sizes(&borrowed(&sizes)).map(Onnx))
    }

    fn declared(&self, py: Python<'_>) -> PyResult<String> {
        released(py, || Ok(self.0.declared_ports().to_string()))
    }

    fn knows_every_op(&self) -> bool {
        self.0.knows_every_op()
    }

    /// For these inputs or, with none, for any.
    fn diagram(&self, py: Python<'_>, inputs: Given) -> PyResult<(Diagram, Named)> {
        released(py, || {
            let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.get().0.clone())));
            loaded(self.0.import_for(&inputs)?)
        })
    }
}
