//! Weights in one tensor file, or in a folder of shards.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::gguf::Gguf;
use super::tensor_file::{self, Format};
use super::text::read_json;
use crate::error::{Error, Result, bail, ensure, error};
use crate::weights::{Tensors, Weights};

/// What a checkpoint's weights may be called, in order of preference.
pub(crate) const FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
/// What follows such a name, for the list of its shards.
pub(crate) const SHARD_INDEX: &str = ".index.json";

impl Weights {
    /// Opens a `.safetensors`, `.gguf`, `.npz`, `.npy` or `.json` file, PyTorch's `.bin`, `.pt` or `.pth`, or a
    /// checkpoint: a folder with `model.safetensors` or `pytorch_model.bin`, whole or in shards. Nothing in a file is
    /// ever executed.
    pub fn open(path: impl AsRef<Path>) -> Result<Weights> {
        let path = path.as_ref();
        let is_folder = path.metadata().map_err(|cause| Error::io("read", path, cause))?.is_dir();
        if !is_folder && Format::of(path).is_ok_and(|format| format == Format::Gguf) {
            return Gguf::open(path)?.weights();
        }
        let is_index = FILES.iter().any(|file| path.ends_with(format!("{file}{SHARD_INDEX}")));
        if !is_folder && !is_index {
            return open_file(path).map(Weights::from_stored);
        }
        let folder = if is_folder { path.to_owned() } else { path.with_file_name(".") };
        let find = |name: &str| Ok(Some(folder.join(name)).filter(|path| path.exists()));
        let lacks = |name: &str| error!(Model, "the folder {} has no {name}", folder.display());
        if is_folder { open_checkpoint(&find, &lacks) } else { open_shards(path, &find, &lacks) }
    }

    /// Writes a `.safetensors`, `.npz` or `.json` file, or a `.npy` file if there is one tensor. The path may be the
    /// one that these weights were opened from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        tensor_file::save(path.as_ref(), self.stored())
    }
}

fn open_file(path: &Path) -> Result<Tensors> {
    tensor_file::open(path, &|_, _| None)
}

/// Whether joining this name to a folder gives a path within it.
pub(crate) fn stays_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

/// The path of a checkpoint's file, if it has one of that name.
type Find<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>>;
/// The error for a file that a checkpoint needs and does not have.
type Lacks<'a> = &'a dyn Fn(&str) -> Error;

/// A checkpoint's weights, whole or in shards, wherever its files are.
pub(crate) fn open_checkpoint(find: Find, lacks: Lacks) -> Result<Weights> {
    for file in FILES {
        if let Some(single) = find(file)? {
            return open_file(&single).map(Weights::from_stored);
        }
        if let Some(index) = find(&format!("{file}{SHARD_INDEX}"))? {
            return open_shards(&index, find, lacks);
        }
    }
    let [usual, older] = FILES;
    let shards = format!("the shards that {usual}{SHARD_INDEX} or {older}{SHARD_INDEX} names");
    Err(lacks(usual).note(format!("weights are read from that file, from {older}, or from {shards}")))
}

fn open_shards(index: &Path, find: Find, lacks: Lacks) -> Result<Weights> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let Index { weight_map } = read_json(index)?;
    let mut shards = BTreeMap::new();
    let mut tensors = Tensors::new();
    for (name, shard) in &weight_map {
        if !shards.contains_key(shard) {
            let index = index.display();
            ensure!(stays_inside(shard), Model, "{index} names the shard `{shard}`, which is outside its folder");
            shards.insert(shard, open_file(&find(shard)?.ok_or_else(|| lacks(shard))?)?);
        }
        let Some(stored) = shards[shard].get(name) else {
            bail!(Model, "{} puts `{name}` in {shard}, which lacks it", index.display())
        };
        tensors.insert(name.clone(), stored.clone());
    }
    Ok(Weights::from_stored(tensors))
}
