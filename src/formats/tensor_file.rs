//! Reading and writing tensors in the format that a file's extension names.

use std::path::Path;

use indexmap::IndexMap;

use super::gguf::Gguf;
use super::json::Wanted;
use super::text::{excerpt, in_tensor};
use super::{AtomicFile, json, npy, npz, pytorch, read_text, safetensors};
use crate::diagram::Port;
use crate::error::{Result, bail, error, listed};
use crate::tensor::Tensor;
use crate::types::DType;
use crate::weights::{Stored, Tensors, Weights};

/// A kind of tensor file, as its extension names it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Safetensors,
    Gguf,
    PyTorch,
    Npy,
    Npz,
    Json,
    Csv,
}

impl Format {
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "safetensors" => Format::Safetensors,
            "gguf" => Format::Gguf,
            "bin" | "pt" | "pth" => Format::PyTorch,
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "json" => Format::Json,
            "csv" | "tsv" => Format::Csv,
            _ => bail!(
                Format,
                "cannot tell the format of {}: tensor files end in .safetensors, .gguf, .bin, .pt, .npy, .npz, .json \
                 or .csv",
                path.display()
            ),
        })
    }
}

/// The tensors of a file. One that has no name in the file takes the file's stem.
pub(super) fn open(path: &Path, wanted: Wanted) -> Result<Tensors> {
    let tensors = match Format::of(path)? {
        Format::Safetensors => safetensors::open(path),
        Format::Gguf => return Ok(Gguf::open(path)?.weights()?.stored().clone()),
        Format::PyTorch => pytorch::open(path),
        Format::Npz => npz::open(path),
        Format::Npy => npy::open(path).map(|tensor| [(stem(path), Stored::Ready(tensor))].into()),
        Format::Json => json::named(&read_text(path)?, &stem(path), wanted),
        Format::Csv => Err(error!(Format, "a CSV file states no dtype, so it can hold inputs but not weights")),
    };
    tensors.map_err(|error| error.in_file(path))
}

/// Writes the tensors, holding one in memory at a time.
pub(super) fn save(path: &Path, tensors: &Tensors) -> Result<()> {
    let write = writer(path, &dtypes(tensors, &[])?)?;
    let mut file = AtomicFile::create(path)?;
    write(&mut file, tensors)?;
    file.commit()
}

/// Finds out, before they are computed, whether tensors of these names and dtypes could be
/// [saved](Weights::save) at `path`. Nothing is written.
pub fn check_save(path: impl AsRef<Path>, ports: &[Port]) -> Result<()> {
    check_save_over(path.as_ref(), &Weights::new(), ports)
}

/// As [`check_save`], for `weights` with the tensors of `ports` added or replaced.
pub(crate) fn check_save_over(path: &Path, weights: &Weights, ports: &[Port]) -> Result<()> {
    writer(path, &dtypes(weights.stored(), ports)?)?;
    AtomicFile::check(path)
}

type DTypes<'a> = IndexMap<&'a str, DType>;

fn dtypes<'a>(tensors: &'a Tensors, added: &'a [Port]) -> Result<DTypes<'a>> {
    let mut dtypes = DTypes::new();
    for (name, stored) in tensors {
        let ty = stored.ty().map_err(|cause| cause.note("a tensor that cannot be read cannot be saved either"))?;
        dtypes.insert(name, ty.dtype());
    }
    dtypes.extend(added.iter().map(|port| (port.name(), port.ty().dtype())));
    Ok(dtypes)
}

/// The writer of the path's format, if that can hold these tensors.
fn writer(path: &Path, dtypes: &DTypes) -> Result<fn(&mut AtomicFile, &Tensors) -> Result<()>> {
    let format = Format::of(path)?;
    if matches!(format, Format::Npy | Format::Npz) {
        for (name, &dtype) in dtypes {
            npy::writable_code(dtype).map_err(|cause| in_tensor(name, &cause).in_file(path))?;
        }
    }
    match format {
        Format::Safetensors if dtypes.contains_key(safetensors::METADATA) => {
            bail!(Format, "safetensors keeps the name `{}` for itself", safetensors::METADATA)
        }
        Format::Npy if dtypes.len() != 1 => {
            let names = excerpt(&listed(dtypes.keys()));
            bail!(Format, "a .npy file holds one tensor, not {} ({names}); use .npz or .safetensors", dtypes.len())
        }
        Format::Csv | Format::Gguf | Format::PyTorch => {
            bail!(Format, "cannot write {}: use .safetensors, .npy, .npz or .json", path.display())
        }
        Format::Safetensors => Ok(safetensors::write),
        Format::Npy => Ok(npy::write_only),
        Format::Npz => Ok(npz::write),
        Format::Json => Ok(json::write),
    }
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
