//! Weights in one tensor file, or in a folder of shards.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;

use super::{parse_json, read_text, tensor_file};
use crate::error::{Error, Result, bail, ensure};
use crate::weights::{Tensors, Weights};

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

impl Weights {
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
        Ok(Weights::from_stored(tensors))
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
    let Index { weight_map } = parse_json(&read_text(index)?).map_err(|error| error.in_file(index))?;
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
