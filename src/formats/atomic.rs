//! The one way that marline writes a file: beside its target, then renamed into place.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};

/// A file that replaces its target only when [committed](AtomicFile::commit). Until then, and if it is dropped or the
/// process dies, the old file stays whole.
///
/// A target that exists keeps its permissions, and a symbolic link keeps pointing at it. A device or a pipe is
/// written directly. Writes are buffered.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: BufWriter<File>,
    /// The file being written, and the real path that it will take.
    rename: Option<(Temporary, PathBuf)>,
}

impl AtomicFile {
    /// Starts a file that will take the place of `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<AtomicFile> {
        let path = path.as_ref();
        Self::beside(path).map_err(|cause| Error::io("write", path, cause))
    }

    /// Finds out whether `path` could be written, before the work that would fill it.
    pub fn check(path: impl AsRef<Path>) -> Result<()> {
        // To open and close a pipe would end its reader's input.
        let is_stream = fs::metadata(&path).is_ok_and(|old| !old.is_file() && !old.is_dir());
        if is_stream { Ok(()) } else { AtomicFile::create(path).map(drop) }
    }

    /// Removes what every unfinished `AtomicFile` of the process has written, and calls `exit`, for a process that is
    /// interrupted and will run no destructors. Until `exit` returns, no such file is started or put in place.
    pub fn abandon_all(exit: impl FnOnce()) {
        let unfinished = unfinished();
        for path in unfinished.iter() {
            let _ = fs::remove_file(path);
        }
        exit();
    }

    fn beside(path: &Path) -> io::Result<AtomicFile> {
        let old = match fs::metadata(path) {
            Ok(old) => Some(old),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(AtomicFile { path: path.into(), file: BufWriter::new(File::create(path)?), rename: None });
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        let target = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        if target.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let (file, temporary) = Temporary::create_in(target.parent().unwrap_or(&target))?;
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        Ok(AtomicFile { path: path.into(), file: BufWriter::new(file), rename: Some((temporary, target)) })
    }

    /// Waits for the data to reach the disk, then puts the file in place.
    pub fn commit(self) -> Result<()> {
        let AtomicFile { path, file, rename } = self;
        let finish = || -> io::Result<()> {
            let file = file.into_inner()?;
            let Some((temporary, target)) = rename else { return Ok(()) };
            file.sync_all()?;
            drop(file);
            temporary.rename(&target)
        };
        finish().map_err(|cause| Error::io("write", &path, cause))
    }

    /// `write_all`, with an error that names the file.
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| self.failure(cause))
    }

    pub(crate) fn failure(&self, cause: impl Display) -> Error {
        Error::io("write", &self.path, cause)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// The paths of the temporary files that exist.
fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file that is listed as [`unfinished`] until it is renamed, or dropped and so removed.
#[derive(Debug)]
struct Temporary(PathBuf);

impl Temporary {
    fn create_in(folder: &Path) -> io::Result<(File, Temporary)> {
        let mut unfinished = unfinished();
        // Opened by us, since tempfile's own files are private to their owner whatever the umask.
        let named = tempfile::Builder::new().prefix(".marline-").make_in(folder, |path| File::create_new(path))?;
        let (file, path) = named.keep()?;
        unfinished.insert(path.clone());
        Ok((file, Temporary(path)))
    }

    fn rename(&self, target: &Path) -> io::Result<()> {
        let mut unfinished = unfinished();
        fs::rename(&self.0, target)?;
        unfinished.remove(&self.0);
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut unfinished = unfinished();
        if unfinished.remove(&self.0) {
            let _ = fs::remove_file(&self.0);
        }
    }
}

/// Writes a whole file as an [`AtomicFile`].
pub(crate) fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.put(contents.as_ref())?;
    file.commit()
}
