//! One revision of a model on the Hub: each file from the cache if it is there, and else from the network.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::cache::Cache;
use super::remote::Remote;
use crate::error::{Result, bail};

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
}

impl Repository {
    pub(super) fn new(id: &str, revision: &str, cache: Cache, on_progress: Listener) -> Repository {
        Repository { id: id.into(), revision: revision.into(), cache, remote: Remote::new(id), on_progress }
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

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.revision == "main" { self.id.fmt(f) } else { write!(f, "{}@{}", self.id, self.revision) }
    }
}
