//! One revision of a model on the Hub: each file from the cache if it is there, and else from the network.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::cache::Cache;
use super::remote::Remote;
use crate::error::{Result, bail, listed};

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
    /// Absent when offline.
    remote: Option<Remote>,
    on_progress: Listener,
    /// Settings files that were taken as absent because the Hub could not be asked.
    unknown: Mutex<BTreeSet<String>>,
}

impl Repository {
    pub(super) fn new(id: &str, revision: &str, cache: Cache, on_progress: Listener) -> Repository {
        let remote = Remote::new(id);
        Repository { id: id.into(), revision: revision.into(), cache, remote, on_progress, unknown: Mutex::default() }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let unknown = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        if unknown.is_empty() {
            return Vec::new();
        }
        let names = listed(unknown.iter());
        vec![format!("offline, the cache cannot tell whether {self} has {names}; if it does, results may differ")]
    }

    pub(super) fn is_offline(&self) -> bool {
        self.remote.is_none()
    }

    /// The file's path in the cache, or `None` if the model has no such file.
    pub(super) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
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
        let Some(remote) = &self.remote else {
            if !name.contains(".safetensors") {
                self.unknown.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
            }
            return Ok(None);
        };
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

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.revision == "main" { self.id.fmt(f) } else { write!(f, "{}@{}", self.id, self.revision) }
    }
}
