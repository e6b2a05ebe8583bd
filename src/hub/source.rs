//! Naming a model: a folder, a GGUF file, or an id and a revision.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cache::Cache;
use super::files::Files;
use super::repository::{Listener, Progress, Repository};
use crate::Weights;
use crate::error::{Result, ensure};
use crate::formats::{Gguf, stays_inside};
use crate::lora::Adapter;

/// Where a model's files come from: a folder, a `.gguf` file, or an id on the Hub such as `openai-community/gpt2`.
///
/// A string or a path converts to one.
#[derive(Clone)]
#[must_use]
pub struct Source {
    name: PathBuf,
    revision: Option<String>,
    cache_dir: Option<PathBuf>,
    on_progress: Listener,
}

impl Source {
    /// The folder or GGUF file of this name if there is one, else the model with this id. `hf:OWNER/NAME` is always an
    /// id, `OWNER/NAME:Q4_K_M` means its GGUF file of that type, and `@REVISION` adds a [revision](Source::revision).
    pub fn new(id_or_folder: impl AsRef<Path>) -> Source {
        Source { name: id_or_folder.as_ref().into(), revision: None, cache_dir: None, on_progress: Arc::new(|_| ()) }
    }

    /// A branch, tag or commit instead of `main`.
    pub fn revision(self, revision: impl Into<String>) -> Source {
        Source { revision: Some(revision.into()), ..self }
    }

    /// Keeps downloads in this folder instead of the Hub's standard cache.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Source {
        Source { cache_dir: Some(folder.into()), ..self }
    }

    /// Calls `report` as each download starts and as it proceeds.
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Source {
        Source { on_progress: Arc::new(report), ..self }
    }

    /// The path of one of the model's files, such as `onnx/model.onnx`, downloaded if need be.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.open()?.require(name)
    }

    /// The model's weights, sharded or not, downloaded if need be.
    pub fn weights(&self) -> Result<Weights> {
        self.open()?.weights()
    }

    /// The LoRA adapter that PEFT has saved here, downloaded if need be.
    pub fn adapter(&self) -> Result<Adapter> {
        self.open()?.adapter()
    }

    /// Another model, with the same cache and the same reports.
    #[cfg(feature = "pretrained")]
    pub(crate) fn other(&self, name: &str, revision: Option<&str>) -> Source {
        Source { name: name.into(), revision: revision.map(String::from), ..self.clone() }
    }

    /// Its id or absolute path, and its revision, as an adapter records those of its model.
    #[cfg(feature = "pretrained")]
    pub(crate) fn recorded(&self) -> (String, Option<String>) {
        if let Ok(path) = self.name.canonicalize() {
            return (path.display().to_string(), None);
        }
        let name = self.name.to_string_lossy();
        let id = name.strip_prefix("hf:").unwrap_or(&name);
        let (id, named_revision) = id.split_once('@').map_or((id, None), |(id, revision)| (id, Some(revision.into())));
        (id.into(), self.revision.clone().or(named_revision))
    }

    pub(crate) fn open(&self) -> Result<Files> {
        let name = self.name.to_string_lossy();
        if self.name.is_dir() {
            ensure!(self.revision.is_none(), Model, "{name} is a folder, which has no revisions");
            return Ok(Files::Folder(self.name.clone()));
        }
        let is_gguf = self.name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"));
        if is_gguf && (self.name.is_file() || !name.contains(':')) {
            ensure!(self.revision.is_none(), Model, "{name} is a file, which has no revisions");
            return Ok(Files::Gguf(Box::new(Gguf::open(&self.name)?), name.into()));
        }
        ensure!(
            !self.name.is_file(),
            Model,
            "{name} is a file; a model is a folder, a .gguf file or a Hugging Face id"
        );
        let (repository, id, kind) = self.on_hub(&name)?;
        Ok(match kind {
            Some(kind) => Files::Gguf(Box::new(repository.gguf(kind)?), format!("{id}:{kind}")),
            None => Files::Hub(Box::new(repository)),
        })
    }

    /// The commit that the cache has for the revision, as it does once the model has loaded. A folder or file has none.
    pub fn commit(&self) -> Option<String> {
        if self.name.exists() { None } else { self.on_hub(&self.name.to_string_lossy()).ok()?.0.commit() }
    }

    /// The repository that a name means, its id, and the type of GGUF file if it names one.
    fn on_hub<'a>(&self, name: &'a str) -> Result<(Repository, &'a str, Option<&'a str>)> {
        let id = name.strip_prefix("hf:").unwrap_or(name);
        let (id, named_revision) = id.split_once('@').unwrap_or((id, "main"));
        let (id, kind) = id.split_once(':').map_or((id, None), |(id, kind)| (id, Some(kind)));
        ensure!(
            is_id(id) && kind.is_none_or(stays_inside),
            Model,
            "`{name}` is neither a folder nor a Hugging Face id such as `OWNER/NAME`"
        );
        let revision = self.revision.as_deref().unwrap_or(named_revision);
        ensure!(stays_inside(revision), Model, "`{revision}` is not the name of a branch, tag or commit");
        let cache = Cache::new(self.cache_dir.clone(), id)?;
        Ok((Repository::new(id, revision, cache, self.on_progress.clone()), id, kind))
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(id_or_folder: P) -> Source {
        Source::new(id_or_folder)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).field("revision", &self.revision).finish_non_exhaustive()
    }
}

fn is_id(id: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    id.split('/').count() <= 2 && id.split('/').all(is_name)
}
