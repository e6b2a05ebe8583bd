//! An open file of tensors. Holding it keeps them readable after the path is replaced.
//!
//! Nothing is mapped: published files are often misaligned, and a mapped file that changes would fault.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};

pub(super) struct Source {
    pub path: PathBuf,
    pub length: u64,
    file: Mutex<File>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (length, file) = opened.map_err(|cause| Error::io("read", path, cause))?;
        Ok(Source { path: path.into(), length, file: Mutex::new(file) })
    }

    pub fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.lock();
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes));
        read.map_err(|cause| Error::io("read", &self.path, cause))
    }
}
