//! The one way that marline writes a file: beside its target, then renamed into place.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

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
    rename: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// Starts a file that will take the place of `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<AtomicFile> {
        let path = path.as_ref();
        Self::beside(path).map_err(|cause| Error::io("write", path, cause))
    }

    fn beside(path: &Path) -> io::Result<AtomicFile> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(AtomicFile { path: path.into(), file: BufWriter::new(File::create(path)?), rename: None });
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        let target = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        let folder = target.parent().unwrap_or(&target);
        // Opened by us, since tempfile's own files are private to their owner whatever the umask.
        let temporary = tempfile::Builder::new().prefix(".marline-").make_in(folder, |path| File::create_new(path))?;
        let (file, temporary) = temporary.into_parts();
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
            Ok(temporary.persist(target)?)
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

/// Writes a whole file as an [`AtomicFile`].
pub(crate) fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.put(contents.as_ref())?;
    file.commit()
}
