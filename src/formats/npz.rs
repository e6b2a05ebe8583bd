//! NumPy's `.npz` files: a zip of `.npy` files, compressed or not, read an array at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::text::in_tensor;
use super::{AtomicFile, npy};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::tensor::Tensor;
use crate::weights::{Stored, Tensors};

fn malformed(cause: impl Into<ZipError>) -> Error {
    error!(Format, "cannot read the .npz archive: {}", cause.into())
}

/// An open file. Holding it keeps the arrays readable after the path is replaced.
struct Source {
    path: PathBuf,
    archive: Mutex<ZipArchive<BufReader<File>>>,
}

impl Source {
    /// Calls `read` with the member's contents and their stated length.
    fn with_member<T>(&self, index: usize, name: &str, read: fn(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = archive.by_index(index).map_err(malformed).and_then(|mut member| {
            let length = member.size();
            read(&mut member, length)
        });
        outcome.map_err(|cause| in_tensor(name, &cause).in_file(&self.path))
    }
}

fn read_array(member: &mut dyn Read, length: u64) -> Result<Tensor> {
    let tensor = npy::read(member, length)?;
    // The checksum is tested on reading past the end.
    let surplus = member.read(&mut [0]).map_err(malformed)?;
    ensure!(surplus == 0, Format, "the data is longer than the archive states");
    Ok(tensor)
}

/// Reads only the arrays' headers: a small archive may inflate to more than memory holds.
pub(super) fn open(path: &Path) -> Result<Tensors> {
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(malformed)?;
    ensure!(!archive.has_duplicate_names(), Format, "the .npz archive has two arrays of one name");
    let mut members = Vec::new();
    for index in 0..archive.len() {
        members.push(archive.by_index_raw(index).map_err(malformed)?.name().map_err(malformed)?.into_owned());
    }
    let source = Arc::new(Source { path: path.into(), archive: Mutex::new(archive) });
    let mut tensors = Tensors::new();
    for (index, member) in members.iter().enumerate() {
        let name = member.strip_suffix(".npy").unwrap_or(member);
        let is_new = tensors.insert(name.to_owned(), locate(source.clone(), index, name.to_owned())?).is_none();
        ensure!(is_new, Format, "the .npz archive has two arrays named `{name}`");
    }
    Ok(tensors)
}

fn locate(source: Arc<Source>, index: usize, name: String) -> Result<Stored> {
    match source.with_member(index, &name, npy::read_type) {
        Ok(ty) => Ok(Stored::Lazy(ty, Arc::new(move || source.with_member(index, &name, read_array)))),
        Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(Stored::Unreadable(cause)),
        Err(cause) => Err(cause),
    }
}

pub(super) fn write(file: &mut AtomicFile, tensors: &Tensors) -> Result<()> {
    let path = file.path().to_owned();
    let failure = |cause: ZipError| Error::io("write", &path, io::Error::from(cause));
    let mut archive = ZipWriter::new(file);
    // Stored, as by `numpy.savez`, and undated, so that the same tensors give the same bytes.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, stored) in tensors {
        let tensor = stored.get()?;
        let header = npy::header(tensor.dtype(), tensor.shape())?;
        archive.start_file(format!("{name}.npy"), options.last_modified_time(DateTime::default())).map_err(failure)?;
        let written = archive.write_all(&header).and_then(|()| archive.write_all(tensor.as_bytes()));
        written.map_err(|cause| failure(cause.into()))?;
    }
    archive.finish().map(drop).map_err(failure)
}
