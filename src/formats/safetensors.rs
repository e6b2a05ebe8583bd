//! Safetensors files, read a tensor at a time.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::source::Source;
use super::text::{Object, parse_json};
use super::{AtomicFile, memory};
use crate::error::{Result, ensure, error, listed};
use crate::limits;
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::{Stored, Tensors};

pub(super) const METADATA: &str = "__metadata__";

#[derive(Deserialize, Serialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Source {
    fn header(&self) -> Result<String> {
        let mut prefix = [0; 8];
        ensure!(self.length >= 8, Format, "not a safetensors file: it has only {} bytes", self.length);
        self.read_at(0, &mut prefix)?;
        ensure!(&prefix != b"version ", Format, "this is a Git LFS pointer, not the tensors; run `git lfs pull`");
        let promised = u64::from_le_bytes(prefix);
        let left = self.length - 8;
        ensure!(promised <= left, Format, "the safetensors header promises {promised} bytes, but {left} follow");
        let most = limits::HEADER_BYTES;
        ensure!(promised <= most, Limit, "the header has {promised} bytes; the limit is {most}");
        let mut header = memory::collect(std::iter::repeat_n(0, promised as usize))?;
        self.read_at(8, &mut header)?;
        String::from_utf8(header).map_err(|_| error!(Format, "not a safetensors file: its header is not text"))
    }
}

pub(super) fn open(path: &Path) -> Result<Tensors> {
    let source = Arc::new(Source::open(path)?);
    let header = source.header()?;
    let data_start = 8 + header.len() as u64;
    let Object::<&RawValue>(entries) = parse_json(&header)?;
    let mut tensors = Tensors::new();
    let mut ranges = Vec::new();
    for (name, entry) in entries.into_iter().filter(|(name, _)| name != METADATA) {
        let entry: Entry = serde_json::from_str(entry.get())
            .map_err(|cause| error!(Format, "cannot read the header of the tensor `{name}`: {cause}"))?;
        ranges.push((entry.data_offsets, tensors.len()));
        let stored = locate(&source, data_start, &name, entry)?;
        tensors.insert(name, stored);
    }
    ranges.retain(|([start, end], _)| start < end);
    ranges.sort_unstable();
    for (&([_, end], first), &([start, _], second)) in ranges.iter().zip(ranges.iter().skip(1)) {
        ensure!(
            end <= start,
            Format,
            "the tensors `{}` and `{}` overlap",
            tensors.keys()[first],
            tensors.keys()[second]
        );
    }
    Ok(tensors)
}

fn locate(source: &Arc<Source>, data_start: u64, name: &str, entry: Entry) -> Result<Stored> {
    let Entry { dtype, shape, data_offsets: [start, end] } = entry;
    let available = source.length - data_start;
    ensure!(
        start <= end && end <= available,
        Format,
        "the header promises `{name}` at bytes {start} to {end}, but the data has {available}; is the file cut short?"
    );
    ensure!(shape.len() <= limits::RANK, Limit, "`{name}` has {} axes; the limit is {}", shape.len(), limits::RANK);
    let Ok(dtype) = dtype.to_lowercase().parse::<DType>() else {
        let lacking = error!(Unsupported, "the tensor `{name}` has the dtype {dtype}, which marline lacks");
        return Ok(Stored::Unreadable(lacking.in_file(&source.path)));
    };
    ensure!(
        byte_count(dtype, &shape).is_ok_and(|bytes| bytes as u64 == end - start),
        Format,
        "the header promises `{name}` as {dtype}[{}], but gives it {} bytes",
        listed(&shape),
        end - start
    );
    let ty = Type::new(dtype, &shape[..]);
    let source = source.clone();
    let load = move || Tensor::filled_by(dtype, shape.clone(), |bytes| source.read_at(data_start + start, bytes));
    Ok(Stored::Lazy(ty, Arc::new(load)))
}

pub(super) fn write(file: &mut AtomicFile, tensors: &Tensors) -> Result<()> {
    let types = tensors.values().map(Stored::ty).collect::<Result<Vec<_>>>()?;
    // Widest first, so that every tensor is aligned for readers that map the file.
    let mut order: Vec<usize> = (0..tensors.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(types[index].dtype().size()));
    let mut entries = vec![String::new(); tensors.len()];
    let mut end = 0;
    for &index in &order {
        let name = &tensors.keys()[index];
        let ty = &types[index];
        let shape = ty.sizes().ok_or_else(|| error!(Weights, "cannot save `{name}`: {ty} has symbols"))?;
        let start = end;
        end += byte_count(ty.dtype(), &shape)? as u64;
        let entry = Entry { dtype: ty.dtype().name().to_uppercase(), shape, data_offsets: [start, end] };
        entries[index] = format!("{}:{}", serde_json::json!(name), serde_json::json!(entry));
    }
    let mut header = format!("{{{}}}", entries.join(",")).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    file.put(&(header.len() as u64).to_le_bytes())?;
    file.put(&header)?;
    order.into_iter().try_for_each(|index| file.put(tensors[index].get()?.as_bytes()))
}
