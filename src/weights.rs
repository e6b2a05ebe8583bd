//! The values of a diagram's params, by name.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::blocks::{Format, Reader};
use crate::error::{Error, Result, ensure, error, suggest};
use crate::tensor::Tensor;
use crate::types::{DType, Type};

/// Named tensors: the values of params, or a set of data. Cloning shares them.
///
/// Those in a `.safetensors`, `.gguf` or `.npz` file stay there until asked for, so opening a checkpoint costs no memory.
///
/// ```
/// use marline::{Tensor, Weights};
/// let mut weights = Weights::new();
/// weights.insert("head.bias", Tensor::vector(vec![0.5f32, -0.5]));
/// assert_eq!(weights.get("head.bias")?.shape(), [2]);
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Weights {
    tensors: Arc<Tensors>,
    /// Other names and forms of those, such as a GGUF file's blocks. They are found, but not listed or saved.
    unlisted: Arc<Tensors>,
}

impl Weights {
    /// No tensors.
    pub fn new() -> Weights {
        Weights::default()
    }

    pub(crate) fn from_stored(tensors: Tensors) -> Weights {
        Weights { tensors: Arc::new(tensors), unlisted: Arc::default() }
    }

    pub(crate) fn with_unlisted(self, unlisted: Tensors) -> Weights {
        Weights { unlisted: Arc::new(unlisted), ..self }
    }

    pub(crate) fn stored(&self) -> &Tensors {
        &self.tensors
    }

    /// Adds a tensor, or replaces the one of that name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        Arc::make_mut(&mut self.tensors).insert(name.into(), Stored::Ready(tensor));
    }

    /// Adds a tensor that `load` makes each time it is asked for.
    pub(crate) fn insert_lazy(&mut self, name: impl Into<String>, ty: Type, load: Loader) {
        self.insert_stored(name.into(), Stored::Lazy(ty, load));
    }

    pub(crate) fn insert_stored(&mut self, name: String, stored: Stored) {
        Arc::make_mut(&mut self.tensors).insert(name, stored);
    }

    /// Adds the numbers that some blocks hold, and the blocks themselves as another form of those.
    #[cfg(feature = "pretrained")]
    pub(crate) fn insert_blocks(&mut self, name: &str, format: &'static Format, blocks: Stored) -> Result<()> {
        Arc::make_mut(&mut self.unlisted).insert(name.to_owned() + &format.suffix(false), blocks.clone());
        self.insert_stored(name.to_owned(), blocks.unpacked(format)?);
        Ok(())
    }

    #[cfg(feature = "pretrained")]
    pub(crate) fn remove_stored(&mut self, name: &str) -> Option<Stored> {
        Arc::make_mut(&mut self.tensors).shift_remove(name)
    }

    /// Leaves only the other forms.
    #[cfg(feature = "pretrained")]
    pub(crate) fn take_stored(&mut self) -> Tensors {
        std::mem::take(Arc::make_mut(&mut self.tensors))
    }

    /// The names, in the order of the file or of insertion.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.tensors.keys().map(String::as_str)
    }

    /// Whether a tensor has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name) || self.unlisted.contains_key(name)
    }

    /// A tensor's type, without reading it. It is an error if the tensor is absent, or has a dtype that marline lacks.
    pub fn type_of(&self, name: &str) -> Result<Type> {
        self.find(name)?.ty()
    }

    /// A tensor. One that is still in its file is read at each call, and not kept.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.find(name)?.get()
    }

    fn find(&self, name: &str) -> Result<&Stored> {
        let absent = || error!(Weights, "the weights have no tensor `{name}`{}", suggest(name, self.names()));
        self.tensors.get(name).or_else(|| self.unlisted.get(name)).ok_or_else(absent)
    }
}

impl<N: Into<String>> FromIterator<(N, Tensor)> for Weights {
    fn from_iter<I: IntoIterator<Item = (N, Tensor)>>(tensors: I) -> Weights {
        let stored = tensors.into_iter().map(|(name, tensor)| (name.into(), Stored::Ready(tensor)));
        Weights::from_stored(stored.collect())
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.names().map(|name| (name, self.type_of(name).ok()))).finish()
    }
}

/// Makes a tensor anew at each call.
pub(crate) type Loader = Arc<dyn Fn() -> Result<Tensor> + Send + Sync>;

/// Named tensors, in their file's order.
pub(crate) type Tensors = IndexMap<String, Stored>;

/// A tensor that may still be in its file.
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

    /// The numbers that the bytes along its last axis hold.
    pub(crate) fn unpacked(self, format: &'static Format) -> Result<Stored> {
        let mut shape = self.ty()?.sizes().unwrap_or_default();
        shape.last_mut().into_iter().for_each(|width| *width = *width / format.bytes * format.weights);
        let ty = Type::new(DType::F32, &shape[..]);
        let load = move || {
            Tensor::filled_by(DType::F32, shape.clone(), |bytes| {
                if !bytes.is_empty() {
                    Reader::new(format).unpack(self.get()?.as_bytes(), bytemuck::cast_slice_mut(bytes));
                }
                Ok(())
            })
        };
        Ok(Stored::Lazy(ty, Arc::new(load)))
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
