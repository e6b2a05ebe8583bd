//! The tensors of a model, in its file or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::proto;
use crate::error::{Error, Result, bail, ensure, error};
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::Stored;

/// The dtype that ONNX gives this number.
pub(super) fn dtype(code: i64) -> Result<DType> {
    use DType::*;
    let lacking = match code {
        1..=7 => return Ok([F32, U8, I8, U16, I16, I32, I64][code as usize - 1]),
        9..=14 => return Ok([Bool, F16, F64, U32, U64, C64][code as usize - 9]),
        16 => return Ok(BF16),
        8 => "strings",
        15 => "128-bit complex numbers",
        17..=20 | 23 | 24 | 27 | 28 => "floats of 8 bits or fewer",
        21 | 22 | 25 | 26 => "integers of 4 bits or fewer",
        _ => bail!(Format, "has the unknown element type {code}"),
    };
    bail!(Unsupported, "marline has no dtype for {lacking}")
}

/// The inverse of [`dtype`].
pub(super) fn code(wanted: DType) -> i64 {
    (1..=16).find(|&code| dtype(code).is_ok_and(|own| own == wanted)).unwrap_or(0)
}

/// Checks that the data is all there. Raw and external data are copied only when they are asked for.
pub(super) fn open(tensor: &proto::Tensor, model: &Path) -> Result<Stored> {
    let dtype = dtype(tensor.dtype.into())?;
    let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&size| usize::try_from(size)).collect();
    let shape = shape.map_err(|_| error!(Format, "has a negative size"))?;
    let (ty, length) = (Type::new(dtype, &shape[..]), byte_count(dtype, &shape)?);
    if tensor.is_external {
        let (path, offset) = locate(tensor, model, length as u64)?;
        let load = move || Tensor::filled_by(dtype, shape.clone(), |bytes| read_at(&path, offset, bytes));
        return Ok(Stored::Lazy(ty, Arc::new(load)));
    }
    let bytes = if tensor.raw.is_empty() { listed_bytes(tensor, dtype).into() } else { tensor.raw.clone() };
    ensure!(bytes.len() == length, Format, "holds {} bytes, but {ty} takes {length}", bytes.len());
    Ok(Stored::Lazy(ty, Arc::new(move || Tensor::from_bytes(dtype, shape.clone(), &bytes))))
}

/// The bytes of a tensor that lists its elements.
fn listed_bytes(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let (words, width): (&[u8], usize) = match dtype {
        DType::F32 | DType::C64 => (bytemuck::cast_slice(&tensor.floats), 4),
        DType::F64 => (bytemuck::cast_slice(&tensor.doubles), 8),
        DType::I64 => (bytemuck::cast_slice(&tensor.int64s), 8),
        DType::U32 | DType::U64 => (bytemuck::cast_slice(&tensor.uint64s), 8),
        _ => (bytemuck::cast_slice(&tensor.int32s), 4),
    };
    words.chunks(width).flat_map(|word| &word[..width.min(dtype.size())]).copied().collect()
}

/// The file and offset of external data.
fn locate(tensor: &proto::Tensor, model: &Path, length: u64) -> Result<(PathBuf, u64)> {
    let entry = |key: &str| tensor.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let number = |key: &str, default: u64| {
        let parsed = entry(key).map_or(Ok(default), str::parse);
        parsed.map_err(|_| error!(Format, "has external data whose `{key}` is not a count of bytes"))
    };
    let Some(location) = entry("location") else { bail!(Format, "has external data with no `location`") };
    let outside = || error!(Format, "has its data in `{location}`, which is outside the model's folder");
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|cause| Error::io("read", path, cause));
    let path = resolve(&model.with_file_name(location))?;
    // In a download cache the model and its data are both links, to files that share another folder.
    let beside_model = resolve(model)?.parent() == path.parent();
    let folder = resolve(&model.with_file_name("."))?;
    if !beside_model && !path.starts_with(&folder) && !is_blob_of_cache(&path, &folder) {
        return Err(outside());
    }
    let (offset, stated) = (number("offset", 0)?, number("length", length)?);
    ensure!(stated == length, Format, "has {stated} bytes of external data, but its shape takes {length}");
    let file = path.metadata().map_err(|cause| Error::io("read", &path, cause))?;
    let fits = file.is_file() && offset.checked_add(length).is_some_and(|end| end <= file.len());
    ensure!(fits, Format, "has data past the end of `{location}`");
    Ok((path, offset))
}

/// Whether `folder` is within `CACHE/REPOSITORY/snapshots`, and `data` among the repository's blobs or the cache's.
fn is_blob_of_cache(data: &Path, folder: &Path) -> bool {
    let snapshots = folder.ancestors().filter(|ancestor| ancestor.ends_with("snapshots"));
    snapshots
        .flat_map(|snapshots| snapshots.ancestors().skip(1).take(2))
        .any(|owner| data.starts_with(owner.join("blobs")))
}

fn read_at(path: &Path, offset: u64, bytes: &mut [u8]) -> Result<()> {
    let read = File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).and(file.read_exact(bytes)));
    read.map_err(|cause| Error::io("read", path, cause))
}
