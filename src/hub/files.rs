//! A model's files, wherever they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Component, Path, PathBuf};

use super::repository::Repository;
use crate::Weights;
use crate::error::{Error, Result, ensure, error};
use crate::formats::{parse_json, read_text};

pub(crate) enum Files {
    Folder(PathBuf),
    Hub(Box<Repository>),
}

impl Files {
    /// The file's path, or `None` if the model has no such file.
    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        ensure!(stays_inside(name), Model, "{self} names the file `{name}`, which lies outside it");
        match self {
            Files::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            Files::Hub(repository) => repository.find(name),
        }
    }

    pub(crate) fn require(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    /// What the user should know of the files asked for so far, so call it once the model has loaded.
    pub(crate) fn warnings(&self) -> Vec<String> {
        match self {
            Files::Folder(_) => Vec::new(),
            Files::Hub(repository) => repository.warnings(),
        }
    }

    fn lacks(&self, what: &str) -> Error {
        match self {
            Files::Hub(repository) if repository.is_offline() => {
                error!(Network, "the cache has no {what} for {self}, and HF_HUB_OFFLINE forbids downloading it")
            }
            _ => error!(Model, "{self} has no {what}"),
        }
    }

    pub(crate) fn weights(&self) -> Result<Weights> {
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        if let Files::Folder(folder) = self {
            return Weights::open(folder);
        }
        if let Some(whole) = self.find("model.safetensors")? {
            return Weights::open(whole);
        }
        let Some(path) = self.find("model.safetensors.index.json")? else {
            return Err(self.lacks("model.safetensors").note("weights are read from safetensors files only"));
        };
        let index: Index = read_json(&path)?;
        for shard in index.weight_map.values().collect::<BTreeSet<_>>() {
            self.require(shard)?;
        }
        Weights::open(path)
    }
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(&read_text(path)?).map_err(|error| error.in_file(path))
}

/// Whether joining this name to a folder gives a path within it.
pub(super) fn stays_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Files::Folder(folder) => folder.display().fmt(f),
            Files::Hub(repository) => repository.fmt(f),
        }
    }
}
