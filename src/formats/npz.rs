//! NumPy's `.npz` files: a zip of `.npy` files, compressed or not.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{AtomicFile, npy};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::weights::{Stored, Tensors};

fn malformed(cause: impl Into<ZipError>) -> Error {
    error!(Format, "cannot read the .npz archive: {}", cause.into())
}

pub(super) fn open(path: &Path) -> Result<Tensors> {
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(malformed)?;
    ensure!(!archive.has_duplicate_names(), Format, "the .npz archive has two arrays of one name");
    let mut tensors = Tensors::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(malformed)?;
        let member = entry.name().map_err(malformed)?.into_owned();
        let name = member.strip_suffix(".npy").unwrap_or(&member);
        let in_member = |cause: Error| Error::new(cause.kind(), format!("in `{name}`, {}", cause.headline()));
        let length = entry.size();
        let stored = match npy::read(&mut entry, length).map_err(in_member) {
            Ok(tensor) => {
                // The checksum is tested on reading past the end.
                io::Read::read(&mut entry, &mut [0]).map_err(malformed)?;
                Stored::Ready(tensor)
            }
            Err(cause) if cause.kind() == ErrorKind::Unsupported => Stored::Unreadable(cause.in_file(path)),
            Err(cause) => return Err(cause),
        };
        let is_new = tensors.insert(name.to_owned(), stored).is_none();
        ensure!(is_new, Format, "the .npz archive has two arrays named `{name}`");
    }
    Ok(tensors)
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
