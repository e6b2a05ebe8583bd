//! The files that marline reads and writes.

mod atomic;
mod csv;
mod graph;
mod inputs;
mod json;
mod literal;
mod npy;
mod npz;
#[cfg(feature = "onnx")]
pub mod onnx;
mod safetensors;
mod stored;
mod text;

use std::path::Path;

pub use atomic::{AtomicFile, write};
pub use csv::Table;
pub(crate) use graph::{FailedLoad, FaultyBox};
pub use inputs::{read_input, read_inputs};
pub use npy::NpyWriter;
pub(crate) use stored::{Loader, Stored, Tensors};
pub(crate) use text::{parse_json, read_text};

use crate::error::{Result, bail, error};
use crate::tensor::Tensor;
use crate::types::Type;

/// A kind of tensor file, as its extension names it.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Npy,
    Npz,
    Json,
    Csv,
}

impl Format {
    fn of(path: &Path) -> Result<Format> {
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

/// The type for a plain JSON list, given its name and whether it is alone in its file.
type Wanted<'a> = &'a dyn Fn(&str, bool) -> Option<Type>;

/// The tensors of a file. One that has no name in the file takes the file's stem.
pub(crate) fn open(path: &Path, wanted: Wanted) -> Result<Tensors> {
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let tensors = match Format::of(path)? {
        Format::Safetensors => safetensors::open(path),
        Format::Npz => npz::open(path),
        Format::Npy => npy::open(path).map(|tensor| [(stem(), Stored::Ready(tensor))].into()),
        Format::Json => json::named(&read_text(path)?, &stem(), wanted),
        Format::Csv => Err(error!(Format, "a CSV file states no dtype, so it can hold inputs but not weights")),
    };
    tensors.map_err(|error| error.in_file(path))
}

/// Writes the tensors, holding one in memory at a time.
pub(crate) fn save(path: &Path, tensors: &Tensors) -> Result<()> {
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

impl Tensor {
    /// Writes a `.npy`, `.npz`, `.safetensors` or `.json` file. Where the format names tensors, this one takes the
    /// file's stem.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let name = path.as_ref().file_stem().unwrap_or_default().to_string_lossy().into_owned();
        save(path.as_ref(), &[(name, Stored::Ready(self.clone()))].into())
    }
}
