//! The values of a diagram's params, by name.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path};
use std::sync::Arc;

use serde::Deserialize;

use crate::error::{Error, Result, bail, ensure, error, suggest};
use crate::formats::{self, Loader, Stored, Tensors};
use crate::tensor::Tensor;
use crate::types::Type;

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// Named tensors. Cloning shares them.
///
/// Those in a safetensors file stay there until asked for, so opening a large checkpoint costs no memory.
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
}

impl Weights {
    /// No tensors.
    pub fn new() -> Weights {
        Weights::default()
    }

    /// Opens a `.safetensors`, `.npz`, `.npy` or `.json` file, or a checkpoint: a folder with `model.safetensors`, or
    /// with the shards that `model.safetensors.index.json` names.
    pub fn open(path: impl AsRef<Path>) -> Result<Weights> {
        let path = path.as_ref();
        let is_folder = path.metadata().map_err(|cause| Error::io("read", path, cause))?.is_dir();
        let tensors = match is_folder {
            true => open_checkpoint(path)?,
            false if path.ends_with(SHARD_INDEX) => open_shards(path)?,
            false => open_file(path)?,
        };
        Ok(Weights { tensors: Arc::new(tensors) })
    }

    /// Adds a tensor, or replaces the one of that name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        Arc::make_mut(&mut self.tensors).insert(name.into(), Stored::Ready(tensor));
    }

    /// Adds a tensor that `load` makes each time it is asked for.
    pub(crate) fn insert_lazy(&mut self, name: impl Into<String>, ty: Type, load: Loader) {
        Arc::make_mut(&mut self.tensors).insert(name.into(), Stored::Lazy(ty, load));
    }

    /// The names, in the order of the file or of insertion.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.tensors.keys().map(String::as_str)
    }

    /// Whether a tensor has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// A tensor's type, without reading it. `None` if it is absent, or has a dtype that marline lacks.
    pub fn type_of(&self, name: &str) -> Option<Type> {
        self.tensors.get(name)?.ty().ok()
    }

    /// A tensor. One in a safetensors file is read at each call, and not kept.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let absent = || error!(Weights, "the weights have no tensor `{name}`{}", suggest(name, self.names()));
        self.tensors.get(name).ok_or_else(absent)?.get()
    }

    /// Writes a `.safetensors`, `.npz` or `.json` file, or a `.npy` file if there is one tensor. The path may be the
    /// one that these weights were opened from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        formats::save(path.as_ref(), &self.tensors)
    }
}

fn open_file(path: &Path) -> Result<Tensors> {
    formats::open(path, &|_, _| None)
}

fn open_checkpoint(folder: &Path) -> Result<Tensors> {
    match [SINGLE_FILE, SHARD_INDEX].map(|name| folder.join(name)) {
        [single, _] if single.exists() => open_file(&single),
        [_, index] if index.exists() => open_shards(&index),
        _ => bail!(Model, "the folder {} has neither {SINGLE_FILE} nor {SHARD_INDEX}", folder.display()),
    }
}

fn open_shards(index: &Path) -> Result<Tensors> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let Index { weight_map } =
        formats::parse_json(&formats::read_text(index)?).map_err(|error| error.in_file(index))?;
    let (mut shards, mut tensors) = (BTreeMap::new(), Tensors::new());
    for (name, shard) in &weight_map {
        if !shards.contains_key(shard) {
            let is_inside = Path::new(shard).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, Model, "{} names the shard `{shard}`, which is outside its folder", index.display());
            shards.insert(shard, open_file(&index.with_file_name(shard))?);
        }
        let Some(stored) = shards[shard].get(name) else {
            bail!(Model, "{} puts `{name}` in {shard}, which lacks it", index.display())
        };
        tensors.insert(name.clone(), stored.clone());
    }
    Ok(tensors)
}

impl<N: Into<String>> FromIterator<(N, Tensor)> for Weights {
    fn from_iter<I: IntoIterator<Item = (N, Tensor)>>(tensors: I) -> Weights {
        let stored = tensors.into_iter().map(|(name, tensor)| (name.into(), Stored::Ready(tensor)));
        Weights { tensors: Arc::new(stored.collect()) }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.names().map(|name| (name, self.type_of(name)))).finish()
    }
}
