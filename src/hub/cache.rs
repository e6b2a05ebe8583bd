//! One model's folder in the Hub's standard cache: `blobs/ETAG`, `snapshots/COMMIT/FILE` linked to a blob,
//! `refs/REVISION` holding a commit, and `.no_exist/COMMIT/FILE` for files known to be absent. marline adds
//! `.choices/COMMIT/TYPE`, which holds the name of the GGUF file of that type.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use super::environment;
use crate::error::{Error, Result, error};
use crate::formats::AtomicFile;

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Cache {
    pub(super) fn new(root: Option<PathBuf>, id: &str) -> Result<Cache> {
        let root = root.map(|root| environment::expanded(&root)).or_else(environment::cache_root);
        let root = root.ok_or_else(|| error!(Io, "cannot find a home folder for downloads: set HF_HOME"))?;
        let name = format!("models--{}", id.replace('/', "--"));
        Ok(Cache { folder: root.join(&name), locks: root.join(".locks").join(name) })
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

    /// The names of the files that are cached in a folder of a snapshot, at any depth. A folder's name ends in `/`.
    pub(super) fn files(&self, commit: &str, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.snapshot(commit, folder)).into_iter().flatten().flatten();
        let within = |entry: fs::DirEntry| {
            let name = format!("{folder}{}", entry.file_name().to_string_lossy());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.files(commit, &(name + "/"))
            } else {
                vec![name]
            }
        };
        entries.flat_map(within).collect()
    }

    fn choice_path(&self, commit: &str, kind: &str) -> PathBuf {
        self.folder.join(".choices").join(commit).join(kind)
    }

    pub(super) fn choice(&self, commit: &str, kind: &str) -> Option<String> {
        fs::read_to_string(self.choice_path(commit, kind)).ok()
    }

    pub(super) fn note_choice(&self, commit: &str, kind: &str, name: &str) {
        if self.choice(commit, kind).is_none() {
            let _ = place(&self.choice_path(commit, kind), name.as_bytes());
        }
    }

    fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    pub(super) fn has_blob(&self, etag: &str, size: Option<u64>) -> bool {
        fs::metadata(self.blob(etag)).is_ok_and(|blob| blob.is_file() && size.is_none_or(|size| size == blob.len()))
    }

    /// Waits for whoever else is fetching this blob, and holds others off until the result is dropped. The Hub's own
    /// client takes the same lock. It only saves work, so a file system that has no locks is no error.
    pub(super) fn lock(&self, etag: &str) -> Option<File> {
        let path = self.locks.join(format!("{etag}.lock"));
        fs::create_dir_all(&self.locks).ok()?;
        // Another user's lock file may be open to us for reading only.
        let file = File::options().append(true).create(true).open(&path).or_else(|_| File::open(&path)).ok()?;
        file.lock().ok()?;
        Some(file)
    }

    /// `download` fills a file that has no name, so even a killed process leaves no part of a download behind.
    pub(super) fn store(&self, etag: &str, download: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let blob = self.blob(etag);
        let blobs = blob.with_file_name("");
        let failed = |cause| Error::io("write", &blob, cause);
        let mut file = fs::create_dir_all(&blobs).and_then(|()| tempfile::tempfile_in(&blobs)).map_err(failed)?;
        download(&mut file)?;
        file.rewind().map_err(failed)?;
        place(&blob, file)
    }

    /// Gives a blob its name in a snapshot, and notes the revision's commit.
    pub(super) fn link(&self, revision: &str, commit: &str, name: &str, etag: &str) -> Result<PathBuf> {
        let path = self.snapshot(commit, name);
        let blob = format!("{}blobs/{etag}", "../".repeat(Path::new(name).components().count() + 1));
        let linked = fs::create_dir_all(path.with_file_name("")).and_then(|()| symlink(&blob, &path));
        // Another process may have made the link, and some file systems have none.
        if linked.is_err() && !path.is_file() {
            let blob = self.blob(etag);
            place(&path, File::open(&blob).map_err(|cause| Error::io("read", &blob, cause))?)?;
        }
        if self.commit_of(revision).is_none() {
            place(&self.folder.join("refs").join(revision), commit.as_bytes())?;
        }
        Ok(path)
    }
}

/// Writes a whole file or none.
fn place(path: &Path, mut contents: impl io::Read) -> Result<()> {
    let failed = |cause| Error::io("write", path, cause);
    fs::create_dir_all(path.with_file_name("")).map_err(failed)?;
    let mut file = AtomicFile::create(path)?;
    io::copy(&mut contents, &mut file).map_err(failed)?;
    file.commit()
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
