//! Tensors over Python's buffers, and weights as lists of them.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::calls::{held, released};
use crate::tensor::Storage;
use crate::{DType, Result, Weights};

#[pyclass(frozen, module = "marline._native")]
pub struct Tensor(pub crate::Tensor);

/// Named tensors on their way in, and out.
pub type Given = Vec<(String, Py<Tensor>)>;
pub type Named = Vec<(String, Tensor)>;

/// A contiguous buffer.
struct Lent(PyBuffer<u8>);

impl Storage for Lent {
    #[allow(unsafe_code)]
    fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and its owner neither moves nor frees it until it is released. As with
            // NumPy's own functions, the caller must not write to an array while a call reads it.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

#[pymethods]
impl Tensor {
    /// Shares the bytes if it may and they suit the dtype, and else copies them.
    #[new]
    fn new(py: Python<'_>, dtype: &str, shape: Vec<usize>, data: PyBuffer<u8>, may_share: bool) -> PyResult<Tensor> {
        if !data.is_c_contiguous() {
            return Err(PyBufferError::new_err("a tensor's bytes must be contiguous"));
        }
        let lent = Lent(data);
        held(py, || {
            let dtype: DType = dtype.parse()?;
            let bytes = lent.bytes();
            let is_aligned = !bytes.is_empty() && bytes.as_ptr().addr().is_multiple_of(dtype.size());
            let tensor = if may_share && is_aligned && (dtype != DType::Bool || bytes.iter().all(|&byte| byte <= 1)) {
                crate::Tensor::from_storage(dtype, shape, Arc::new(lent))
            } else {
                crate::Tensor::from_bytes(dtype, shape, bytes)
            };
            tensor.map(Tensor)
        })
    }

    /// The dtype, the shape and a copy of the bytes, which may be a program's constants and so cannot be lent.
    fn parts<'py>(&self, py: Python<'py>) -> (&'static str, Vec<usize>, Bound<'py, PyByteArray>) {
        (self.0.dtype().name(), self.0.shape().to_vec(), PyByteArray::new(py, self.0.as_bytes()))
    }

    #[pyo3(name = "type")]
    fn ty(&self) -> (&'static str, Vec<usize>) {
        (self.0.dtype().name(), self.0.shape().to_vec())
    }

    fn equals(&self, other: &Tensor) -> bool {
        self.0 == other.0
    }
}

pub fn weights_of(tensors: &Given) -> Weights {
    tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.get().0.clone())).collect()
}

/// Reads the tensors now: forked workers would share one position in a file that was left open.
pub fn read<'a>(weights: &Weights, names: impl Iterator<Item = &'a str>) -> Result<Named> {
    let present = names.filter(|name| weights.contains(name));
    present.map(|name| Ok((name.to_owned(), Tensor(weights.get(name)?)))).collect()
}

#[pyfunction]
pub fn load_tensors(py: Python<'_>, path: PathBuf) -> PyResult<Named> {
    released(py, || {
        let weights = Weights::open(path)?;
        read(&weights, weights.names())
    })
}

#[pyfunction]
pub fn save_tensors(py: Python<'_>, path: PathBuf, tensors: Given) -> PyResult<()> {
    released(py, || weights_of(&tensors).save(path))
}
