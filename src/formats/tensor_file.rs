//! Reading and writing tensors in the format that a file's extension names.

use std::path::Path;

use super::json::Wanted;
use super::{AtomicFile, json, npy, npz, read_text, safetensors};
use crate::error::{Result, bail, error};
use crate::tensor::Tensor;
use crate::weights::{Stored, Tensors};

/// A kind of tensor file, as its extension names it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Safetensors,
    Npy,
    Npz,
    Json,
    Csv,
}

impl Format {
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "safetensors" => Format::Safetensors,
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "json" => Format::Json,
            "csv" | "tsv" => Format::Csv,
            _ => bail!(
                Format,
                "cannot tell the format of {}: tensor files end in .safetensors, .npy, .npz, .json or .csv",
                path.display()
            ),
        })
    }
}

/// The tensors of a file. One that has no name in the file takes the file's stem.
pub(super) fn open(path: &Path, wanted: Wanted) -> Result<Tensors> {
    let tensors = match Format::of(path)? {
        Format::Safetensors => safetensors::open(path),
        Format::Npz => npz::open(path),
        Format::Npy => npy::open(path).map(|tensor| [(stem(path), Stored::Ready(tensor))].into()),
        Format::Json => json::named(&read_text(path)?, &stem(path), wanted),
        Format::Csv => Err(error!(Format, "a CSV file states no dtype, so it can hold inputs but not weights")),
    };
    tensors.map_err(|error| error.in_file(path))
}

/// Writes the tensors, holding one in memory at a time.
pub(super) fn save(path: &Path, tensors: &Tensors) -> Result<()> {
    let write = match Format::of(path)? {
        Format::Safetensors => safetensors::write,
        Format::Npy => npy::write_only,
        Format::Npz => npz::write,
        Format::Json => json::write,
        Format::Csv => bail!(Format, "cannot write {}: use .safetensors, .npy, .npz or .json", path.display()),
    };
    let mut file = AtomicFile::create(path)?;
    write(&mut file, tensors)?;
    file.commit()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

impl Tensor {
    /// Writes a `.npy`, `.npz`, `.safetensors` or `.json` file. Where the format names tensors, this one takes the
    /// file's stem.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        save(path, &[(stem(path), Stored::Ready(self.clone()))].into())
    }
}
