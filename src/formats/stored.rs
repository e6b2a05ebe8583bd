//! A tensor that may still be in its file.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::{Error, Result, ensure};
use crate::tensor::Tensor;
use crate::types::Type;

/// Makes a tensor anew at each call.
pub(crate) type Loader = Arc<dyn Fn() -> Result<Tensor> + Send + Sync>;

/// Named tensors, in their file's order.
pub(crate) type Tensors = IndexMap<String, Stored>;

#[derive(Clone)]
pub(crate) enum Stored {
    Ready(Tensor),
    Lazy(Type, Loader),
    /// Of a dtype that marline lacks: an error only for whoever asks for it.
    Unreadable(Error),
}

impl Stored {
    pub(crate) fn ty(&self) -> Result<Type> {
        match self {
            Stored::Ready(tensor) => Ok(tensor.ty()),
            Stored::Lazy(ty, _) => Ok(ty.clone()),
            Stored::Unreadable(error) => Err(error.clone()),
        }
    }

    pub(crate) fn get(&self) -> Result<Tensor> {
        match self {
            Stored::Ready(tensor) => Ok(tensor.clone()),
            Stored::Lazy(ty, load) => {
                let tensor = load()?;
                ensure!(tensor.ty() == *ty, Weights, "a tensor announced as {ty} turned out as {}", tensor.ty());
                Ok(tensor)
            }
            Stored::Unreadable(error) => Err(error.clone()),
        }
    }
}
