//! Models by name from the Hugging Face Hub, or from a folder in its layout.
//!
//! Downloads go to the cache that the Hub's own clients use, and obey `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN`,
//! `HF_ENDPOINT` and `HF_HUB_OFFLINE`. A file that is in the cache is used without a word to the network.

mod cache;
mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::Weights;
use crate::error::{Error, Result, bail, ensure, error};
use crate::formats::{parse_json, read_text};
use cache::Cache;
use remote::Remote;

/// Where a model's files come from: a folder, or an id on the Hub such as `openai-community/gpt2`.
///
/// ```no_run
/// let weights = marline::hub::Source::new("openai-community/gpt2").revision("main").weights()?;
/// # Ok::<(), marline::Error>(())
/// ```
#[derive(Clone)]
pub struct Source {
    name: PathBuf,
    revision: Option<String>,
    cache_dir: Option<PathBuf>,
    on_progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// How far the download of one file has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The file's name within the model.
    pub file: &'a str,
    /// Bytes received: zero in a file's first report.
    pub done: u64,
    /// The file's size, if the server gave it.
    pub total: Option<u64>,
}

impl Source {
    /// The folder of this name if there is one, else the model with this id. `hf:OWNER/NAME` is always an id, and
    /// `OWNER/NAME@REVISION` names a [revision](Source::revision) too.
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

    /// The model's safetensors weights, sharded or not, downloaded if need be.
    pub fn weights(&self) -> Result<Weights> {
        self.open()?.weights()
    }

    pub(crate) fn open(&self) -> Result<Files> {
        let name = self.name.to_string_lossy();
        if self.name.is_dir() {
            ensure!(self.revision.is_none(), Model, "{name} is a folder, which has no revisions");
            return Ok(Files::Folder(self.name.clone()));
        }
        ensure!(!self.name.is_file(), Model, "{name} is a file; a model is a folder or a Hugging Face id");
        let id = name.strip_prefix("hf:").unwrap_or(&name);
        let (id, named_revision) = id.split_once('@').unwrap_or((id, "main"));
        ensure!(is_id(id), Model, "`{name}` is neither a folder nor a Hugging Face id such as `OWNER/NAME`");
        let revision = self.revision.as_deref().unwrap_or(named_revision);
        ensure!(stays_inside(revision), Model, "`{revision}` is not the name of a branch, tag or commit");
        Ok(Files::Hub(Box::new(Repository {
            id: id.into(),
            revision: revision.into(),
            cache: Cache::new(self.cache_dir.clone(), id)?,
            remote: Remote::new(id),
            on_progress: self.on_progress.clone(),
        })))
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

/// Whether joining this name to a folder gives a path within it.
fn stays_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The files of one model.
pub(crate) enum Files {
    Folder(PathBuf),
    Hub(Box<Repository>),
}

pub(crate) struct Repository {
    id: String,
    revision: String,
    cache: Cache,
    /// Absent when offline.
    remote: Option<Remote>,
    on_progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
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

    fn lacks(&self, what: &str) -> Error {
        match self {
            Files::Hub(repository) if repository.remote.is_none() => {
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

impl fmt::Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Files::Folder(folder) => folder.display().fmt(f),
            Files::Hub(repository) if repository.revision == "main" => repository.id.fmt(f),
            Files::Hub(repository) => write!(f, "{}@{}", repository.id, repository.revision),
        }
    }
}

impl Repository {
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        // Once a revision is known, later files come from the same commit, even if the branch has moved on.
        let known = self.cache.commit_of(&self.revision);
        if let Some(commit) = &known {
            let path = self.cache.snapshot(commit, name);
            if path.is_file() {
                return Ok(Some(path));
            }
            if self.cache.is_absent(commit, name) {
                return Ok(None);
            }
        }
        let Some(remote) = &self.remote else { return Ok(None) };
        let Some(entry) = remote.look_up(known.as_deref().unwrap_or(&self.revision), name)? else {
            match known.filter(|commit| self.cache.snapshot(commit, "").is_dir()) {
                Some(commit) => self.cache.mark_absent(&commit, name),
                // With nothing cached, it may be the model that is absent rather than the file.
                None if remote.look_up(&self.revision, "config.json")?.is_none() => bail!(
                    Model,
                    "cannot find {name} of {} at the revision `{}`: check the model's id, or the folder's path",
                    self.id,
                    self.revision
                ),
                None => {}
            }
            return Ok(None);
        };
        let report = |done| (self.on_progress)(Progress { file: name, done, total: entry.size });
        self.cache.store(&entry.etag, |file| remote.download(&entry, name, file, &report))?;
        self.cache.link(&self.revision, &entry.commit, name, &entry.etag).map(Some)
    }
}
