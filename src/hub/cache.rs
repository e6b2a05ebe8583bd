//! One model's folder in the Hub's standard cache: `blobs/ETAG`, `snapshots/COMMIT/FILE` linked to a blob,
//! `refs/REVISION` holding a commit, and `.no_exist/COMMIT/FILE` for files known to be absent.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use super::variable;
use crate::error::{Error, Result, error};

pub(super) struct Cache {
    folder: PathBuf,
}

/// The folder that holds the token and, by default, the cache.
pub(super) fn home() -> Option<PathBuf> {
    let caches =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")))
}

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Cache {
    pub(super) fn new(root: Option<PathBuf>, id: &str) -> Result<Cache> {
        let root = root.or_else(|| variable("HF_HUB_CACHE").map(PathBuf::from)).or_else(|| Some(home()?.join("hub")));
        let root = root.ok_or_else(|| error!(Io, "cannot find a home folder for downloads: set HF_HOME"))?;
        Ok(Cache { folder: root.join(format!("models--{}", id.replace('/', "--"))) })
    }

    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        let noted = fs::read_to_string(self.folder.join("refs").join(revision));
        Some(noted.as_deref().unwrap_or(revision).trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub(super) fn snapshot(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(name)
    }

    fn absence(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(name)
    }

    pub(super) fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.absence(commit, name).is_file()
    }

    pub(super) fn mark_absent(&self, commit: &str, name: &str) {
        // A read-only cache still works; it only asks again next time.
        let _ = place(&self.absence(commit, name), io::empty());
    }

    /// Makes sure that the blob exists. `download` fills a file that has no name, so even a killed process leaves
    /// no part of a download behind.
    pub(super) fn store(&self, etag: &str, download: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let blobs = self.folder.join("blobs");
        let blob = blobs.join(etag);
        if blob.is_file() {
            return Ok(());
        }
        let failed = |cause| Error::io("write", &blob, cause);
        let mut file = fs::create_dir_all(&blobs).and_then(|()| tempfile::tempfile_in(&blobs)).map_err(failed)?;
        download(&mut file)?;
        file.rewind().and_then(|()| place(&blob, file)).map_err(failed)
    }

    /// Gives a blob its name in a snapshot, and notes the revision's commit.
    pub(super) fn link(&self, revision: &str, commit: &str, name: &str, etag: &str) -> Result<PathBuf> {
        let path = self.snapshot(commit, name);
        let blob = format!("{}blobs/{etag}", "../".repeat(Path::new(name).components().count() + 1));
        let linked = fs::create_dir_all(path.with_file_name("")).and_then(|()| symlink(&blob, &path));
        // Another process may have made the link, and some file systems have none.
        if linked.is_err() && !path.is_file() {
            let copied = File::open(self.folder.join("blobs").join(etag)).and_then(|blob| place(&path, blob));
            copied.map_err(|cause| Error::io("write", &path, cause))?;
        }
        if self.commit_of(revision).is_none() {
            let reference = self.folder.join("refs").join(revision);
            place(&reference, commit.as_bytes()).map_err(|cause| Error::io("write", &reference, cause))?;
        }
        Ok(path)
    }
}

/// Writes a whole file or none.
fn place(path: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    // `File::create_new` follows the umask, so a shared cache stays readable.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    io::copy(&mut contents, file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
