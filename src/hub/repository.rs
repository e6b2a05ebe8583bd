//! One revision of a model on the Hub: each file from the cache if it is there, and else from the network.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::cache::Cache;
use super::choice::choose;
use super::download::Download;
use super::environment;
use super::remote::{Answer, Entry, Remote};
use crate::error::{Error, Result, ensure, error};
use crate::formats::{Gguf, stays_inside};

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

pub(super) type Listener = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

pub(crate) struct Repository {
    id: String,
    revision: String,
    cache: Cache,
    remote: Remote,
    on_progress: Listener,
    /// Why the Hub is not asked, once there is a reason.
    offline: OnceLock<Offline>,
    /// Settings files that were taken as absent because the Hub could not be asked.
    unknown: Mutex<BTreeSet<String>>,
}

/// Where a file is.
enum Place {
    Cache(PathBuf),
    Hub(Entry),
    Nowhere,
    /// It is not in the cache, and the Hub cannot be asked.
    Unknown,
}

enum Offline {
    /// By the variable of this name.
    Forbidden(&'static str),
    Unreachable(Error),
}

impl Repository {
    pub(super) fn new(id: &str, revision: &str, cache: Cache, on_progress: Listener) -> Repository {
        Repository {
            id: id.into(),
            revision: revision.into(),
            cache,
            remote: Remote::new(id),
            on_progress,
            offline: environment::offline_switch().map(Offline::Forbidden).map_or_else(OnceLock::new, OnceLock::from),
            unknown: Mutex::default(),
        }
    }

    pub(super) fn commit(&self) -> Option<String> {
        self.cache.commit_of(&self.revision)
    }

    #[cfg(feature = "pretrained")]
    pub(super) fn warnings(&self) -> Vec<String> {
        let unknown = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        let reason = match self.offline.get().filter(|_| !unknown.is_empty()) {
            Some(Offline::Forbidden(variable)) => format!("{variable} is set"),
            Some(Offline::Unreachable(_)) => "the Hub cannot be reached".into(),
            None => return Vec::new(),
        };
        let names = crate::error::listed(unknown.iter());
        vec![format!("{reason}, and the cache cannot tell whether {self} has {names}; if it does, results may differ")]
    }

    /// The error for a file that is needed, and was not found.
    pub(super) fn lacks(&self, name: &str) -> Error {
        let commit = self.commit();
        let is_absent = commit.is_some_and(|commit| self.cache.is_absent(&commit, name));
        match self.offline.get().filter(|_| !is_absent) {
            Some(Offline::Forbidden(variable)) => {
                error!(Network, "the cache has no {name} for {self}, and {variable} forbids downloading it")
            }
            Some(Offline::Unreachable(cause)) => error!(Network, "the cache has no {name} for {self}: {cause}"),
            None if self.id.to_lowercase().ends_with("gguf") && name == "config.json" => {
                error!(Model, "{self} has no {name}; for a GGUF file name its type, as in {}:Q4_K_M", self.id)
            }
            None => error!(Model, "{self} has no {name}"),
        }
    }

    /// The file's path in the cache, or `None` if the model has no such file.
    pub(super) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.locate(name)? {
            Place::Cache(path) => Ok(Some(path)),
            Place::Hub(entry) => self.fetch(&entry).map(Some),
            Place::Nowhere => Ok(None),
            Place::Unknown => {
                self.note_unknown(name);
                Ok(None)
            }
        }
    }

    /// Whether the file could be had. It is not downloaded.
    #[cfg(feature = "pretrained")]
    pub(super) fn has(&self, name: &str) -> Result<bool> {
        Ok(matches!(self.locate(name)?, Place::Cache(_) | Place::Hub(_)))
    }

    fn locate(&self, name: &str) -> Result<Place> {
        // Once a revision is known, later files come from the same commit, even if the branch has moved on.
        let known = self.commit();
        if let Some(commit) = &known {
            let path = self.cache.snapshot(commit, name);
            if path.is_file() {
                return Ok(Place::Cache(path));
            }
            if self.cache.is_absent(commit, name) {
                return Ok(Place::Nowhere);
            }
        }
        if self.offline.get().is_some() {
            return Ok(Place::Unknown);
        }
        let has_snapshot = known.as_ref().is_some_and(|commit| self.cache.snapshot(commit, "").is_dir());
        match self.remote.look_up(known.as_deref().unwrap_or(&self.revision), name) {
            Ok(Answer::Found(entry)) => return Ok(Place::Hub(entry)),
            Ok(Answer::Absent { commit }) => self.cache.mark_absent(&commit, name),
            Ok(Answer::NotFound) if has_snapshot => {}
            Ok(Answer::NotFound) => self.check_model_exists(name)?,
            // A cached model still runs with no network.
            Err(cause) if has_snapshot && !self.remote.has_answered() => {
                self.offline.get_or_init(|| Offline::Unreachable(cause));
                return Ok(Place::Unknown);
            }
            Err(cause) => return Err(cause),
        }
        Ok(Place::Nowhere)
    }

    /// The GGUF file of this type or name. No other is downloaded.
    pub(super) fn gguf(&self, kind: &str) -> Result<Gguf> {
        let noted = self.commit().and_then(|commit| self.cache.choice(&commit, kind));
        let name = noted.map_or_else(|| self.choose_gguf(kind), Ok)?;
        ensure!(stays_inside(&name), Model, "{self} names the file `{name}`, which lies outside it");
        Gguf::find(&name, |part| {
            let path = self.find(part)?.ok_or_else(|| self.lacks(part))?;
            // What is chosen among the cached files alone may not be what the Hub's list would give.
            if let (Some(commit), None) = (self.commit(), self.offline.get()) {
                self.cache.note_choice(&commit, kind, &name);
            }
            Ok(path)
        })
    }

    fn choose_gguf(&self, kind: &str) -> Result<String> {
        let known = self.commit();
        let model = self.to_string();
        if self.offline.get().is_none() {
            match self.remote.list(known.as_deref().unwrap_or(&self.revision)) {
                Ok(files) => return choose(&files, kind, &model).map(String::from),
                Err(cause) if self.remote.has_answered() => return Err(cause),
                Err(cause) => drop(self.offline.set(Offline::Unreachable(cause))),
            }
        }
        let cached = known.map(|commit| self.cache.files(&commit, "")).unwrap_or_default();
        choose(&cached, kind, &model).map(String::from).map_err(|_| self.lacks(&format!("{kind} file")))
    }

    fn note_unknown(&self, name: &str) {
        // Weights are found in one form or another, or their absence is an error.
        if !name.contains(".safetensors") && !name.starts_with("pytorch_model") {
            self.unknown.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
        }
    }

    /// After a bare 404 with nothing cached, it may be the model that is absent rather than the file.
    fn check_model_exists(&self, name: &str) -> Result<()> {
        let has = |file| self.remote.look_up(&self.revision, file).map(|answer| !matches!(answer, Answer::NotFound));
        ensure!(
            has("config.json")? || has(crate::lora::CONFIG_FILE)?,
            Model,
            "cannot find {name} of {} at the revision `{}`: check the model's id, or the folder's path",
            self.id,
            self.revision
        );
        Ok(())
    }

    fn fetch(&self, entry: &Entry) -> Result<PathBuf> {
        let is_cached = || self.cache.has_blob(&entry.etag, entry.size);
        let report = |done| (self.on_progress)(Progress { file: &entry.name, done, total: entry.size });
        if !is_cached() {
            report(0);
            let _lock = self.cache.lock(&entry.etag);
            if is_cached() {
                // Another process fetched it while we waited.
                entry.size.into_iter().for_each(report);
            } else {
                self.cache.store(&entry.etag, |file| Download::new(&self.remote, entry, file).run(&report))?;
            }
        }
        self.cache.link(&self.revision, &entry.commit, &entry.name, &entry.etag)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.revision == "main" { self.id.fmt(f) } else { write!(f, "{}@{}", self.id, self.revision) }
    }
}
