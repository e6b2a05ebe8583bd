//! A model's files, wherever they are.

use std::fmt;
use std::path::{Path, PathBuf};

use super::repository::Repository;
use crate::Weights;
use crate::error::{Error, Result, ensure, error};
use crate::formats::{Gguf, open_checkpoint, parse_json, read_text, stays_inside};

pub(crate) enum Files {
    Folder(PathBuf),
    Hub(Box<Repository>),
    /// One file that stands for them all, and what messages call it.
    Gguf(Box<Gguf>, String),
}

impl Files {
    /// The file's path, or `None` if the model has no such file.
    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        ensure!(stays_inside(name), Model, "{self} names the file `{name}`, which lies outside it");
        match self {
            Files::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            Files::Hub(repository) => repository.find(name),
            Files::Gguf(..) => Ok(None),
        }
    }

    #[cfg(feature = "pretrained")]
    pub(crate) fn gguf(&self) -> Option<&Gguf> {
        if let Files::Gguf(gguf, _) = self { Some(gguf) } else { None }
    }

    pub(crate) fn require(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    /// What the user should know of the files asked for so far, so call it once the model has loaded.
    #[cfg_attr(not(feature = "pretrained"), allow(dead_code))]
    pub(crate) fn warnings(&self) -> Vec<String> {
        match self {
            Files::Folder(_) | Files::Gguf(..) => Vec::new(),
            Files::Hub(repository) => repository.warnings(),
        }
    }

    fn lacks(&self, what: &str) -> Error {
        match self {
            Files::Folder(_) | Files::Gguf(..) => error!(Model, "{self} has no {what}"),
            Files::Hub(repository) => repository.lacks(what),
        }
    }

    pub(crate) fn weights(&self) -> Result<Weights> {
        match self {
            Files::Folder(folder) => Weights::open(folder),
            Files::Gguf(gguf, _) => gguf.weights(),
            Files::Hub(repository) => open_checkpoint(&|name| repository.find(name), &|name| repository.lacks(name)),
        }
    }
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(&read_text(path)?).map_err(|error| error.in_file(path))
}

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Files::Folder(folder) => folder.display().fmt(f),
            Files::Hub(repository) => repository.fmt(f),
            Files::Gguf(_, name) => name.fmt(f),
        }
    }
}
