//! A model's files, wherever they are.

use std::fmt;
use std::path::PathBuf;

use super::repository::Repository;
use crate::Weights;
use crate::error::{Error, Result, ensure, error};
use crate::formats::{Gguf, open_checkpoint, stays_inside};
use crate::lora::Adapter;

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

    /// Whether the model has the file, which is not downloaded.
    #[cfg(feature = "pretrained")]
    fn has(&self, name: &str) -> Result<bool> {
        match self {
            Files::Hub(repository) => repository.has(name),
            Files::Folder(_) | Files::Gguf(..) => Ok(self.find(name)?.is_some()),
        }
    }

    #[cfg(feature = "pretrained")]
    fn has_weights(&self) -> Result<bool> {
        use crate::formats::checkpoint;

        for name in checkpoint::FILES {
            if self.has(name)? || self.has(&format!("{name}{}", checkpoint::SHARD_INDEX))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The path of the model's ONNX graph, if it has its weights in no other form. Its external data comes with it.
    #[cfg(feature = "pretrained")]
    pub(crate) fn lone_onnx_graph(&self) -> Result<Option<PathBuf>> {
        if self.has_weights()? {
            return Ok(None);
        }
        for name in ["onnx/model.onnx", "model.onnx"] {
            if self.has(name)? {
                self.fetch_external_data(name)?;
                return self.find(name);
            }
        }
        Ok(None)
    }

    /// Under the names that exporters give it: `NAME.data`, or `NAME_data` and then `NAME_data_1` and so on.
    #[cfg(feature = "pretrained")]
    fn fetch_external_data(&self, graph: &str) -> Result<()> {
        let fetch = |name: String| -> Result<bool> { Ok(self.has(&name)? && self.find(&name)?.is_some()) };
        if !fetch(format!("{graph}.data"))? && fetch(format!("{graph}_data"))? {
            let mut part = 1;
            while fetch(format!("{graph}_data_{part}"))? {
                part += 1;
            }
        }
        Ok(())
    }

    pub(crate) fn require(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    /// What the user should know of the files asked for so far, so call it once the model has loaded.
    #[cfg(feature = "pretrained")]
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

    pub(crate) fn adapter(&self) -> Result<Adapter> {
        Adapter::read(&|name| self.find(name), &|name| self.lacks(name))
    }

    /// Whether they are an adapter alone, whose settings name the model that it is for.
    #[cfg(feature = "pretrained")]
    pub(crate) fn are_an_adapter(&self) -> Result<bool> {
        let has_config = self.find("config.json")?.is_some();
        Ok(self.has(crate::lora::CONFIG_FILE)? && !(has_config && self.has_weights()?))
    }

    pub(crate) fn weights(&self) -> Result<Weights> {
        match self {
            Files::Folder(folder) => Weights::open(folder),
            Files::Gguf(gguf, _) => gguf.weights(),
            Files::Hub(repository) => open_checkpoint(&|name| repository.find(name), &|name| repository.lacks(name)),
        }
    }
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
