//! NumPy's `.npy` files, in either order of axes and of bytes.

use std::io::{Read, Seek};
use std::path::Path;

use super::source::Source;
use super::text::excerpt;
use super::{AtomicFile, memory};
use crate::error::{Result, bail, ensure, error, listed};
use crate::limits;
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::Tensors;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's code for a dtype, less the byte order.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        _ => &dtype.name()[..1],
    };
    Some(format!("{kind}{}", dtype.size()))
}

pub(super) fn writable_code(dtype: DType) -> Result<String> {
    code(dtype).ok_or_else(|| error!(DType, "NumPy's files cannot hold {dtype}; use .safetensors or .json"))
}

fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= limits::RANK, Limit, "the array has {rank} axes; the limit is {}", limits::RANK);
    Ok(())
}

struct Header {
    dtype: DType,
    shape: Vec<usize>,
    is_big_endian: bool,
    is_column_major: bool,
}

impl Header {
    /// Reads the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    fn parse(text: &str) -> Result<Header> {
        let malformed = |key: &str| error!(Format, "cannot read `{key}` in the .npy header `{}`", excerpt(text));
        let after = |key: &str| {
            let value = text.split_once(&format!("'{key}'")).and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
            value.map(str::trim_start).ok_or_else(|| malformed(key))
        };
        let between = |key: &str, open: char, close: char| {
            let inside = after(key)?.strip_prefix(open).and_then(|rest| rest.split_once(close));
            inside.map(|(inside, _)| inside).ok_or_else(|| malformed(key))
        };
        ensure!(!after("descr")?.starts_with('['), Unsupported, "the array holds records, not numbers");
        let descr = between("descr", '\'', '\'')?;
        let bare = descr.trim_start_matches(['<', '>', '|', '=']);
        let Some(&dtype) = DType::ALL.iter().find(|&&dtype| code(dtype).is_some_and(|code| code == bare)) else {
            bail!(Unsupported, "the array has NumPy's dtype `{}`, which marline lacks", excerpt(descr))
        };
        let sizes = between("shape", '(', ')')?.split(',').map(str::trim).filter(|size| !size.is_empty());
        check_rank(sizes.clone().count())?;
        let shape: Vec<usize> = sizes.map(str::parse).collect::<Result<_, _>>().map_err(|_| malformed("shape"))?;
        let is_column_major = after("fortran_order")?.starts_with("True");
        if !is_column_major && !after("fortran_order")?.starts_with("False") {
            return Err(malformed("fortran_order"));
        }
        Ok(Header { dtype, shape, is_big_endian: descr.starts_with('>'), is_column_major })
    }
}

pub(super) fn open(path: &Path) -> Result<Tensor> {
    let source = Source::open(path)?;
    read(&mut *source.lock(), source.length)
}

/// The type of an array that takes up exactly `length` bytes, from its header alone.
pub(super) fn read_type(reader: &mut dyn Read, length: u64) -> Result<Type> {
    let header = read_header(reader, length)?;
    Ok(Type::new(header.dtype, &header.shape[..]))
}

/// Reads an array that takes up exactly `length` bytes.
pub(super) fn read(reader: &mut dyn Read, length: u64) -> Result<Tensor> {
    let Header { dtype, shape, is_big_endian, is_column_major } = read_header(reader, length)?;
    let tensor = Tensor::filled_by(dtype, shape, |bytes| {
        reader.read_exact(bytes).map_err(|cause| error!(Format, "cannot read the array's data: {cause}"))?;
        if is_big_endian {
            let word = if dtype == DType::C64 { 4 } else { dtype.size() };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(())
    })?;
    if is_column_major { to_row_major(&tensor) } else { Ok(tensor) }
}

/// Reads as far as the data, and checks that the rest of `length` is what the header promises.
fn read_header(reader: &mut dyn Read, length: u64) -> Result<Header> {
    let mut reader = reader.take(length);
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        memory::reserve(&mut bytes, count.min(reader.limit()) as usize)?;
        let read = reader.by_ref().take(count).read_to_end(&mut bytes);
        read.map_err(|cause| error!(Io, "cannot read the array: {cause}"))?;
        ensure!(bytes.len() as u64 == count, Format, "the .npy file ends inside its header");
        Ok(bytes)
    };
    let start = take(8)?;
    ensure!(start.starts_with(MAGIC), Format, "not a .npy file: it does not start with NumPy's mark");
    let width = match start[6] {
        1 => 2,
        2 | 3 => 4,
        version => bail!(Unsupported, "the .npy file has version {version}; marline reads 1 to 3"),
    };
    let promised = take(width)?.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let most = limits::HEADER_BYTES;
    ensure!(promised <= most, Limit, "the header promises {promised} bytes; the limit is {most}");
    let mut text = take(promised)?;
    // One kind of quote. Only the names of a record's fields may be other than ASCII, and records are refused.
    for byte in &mut text {
        match *byte {
            b'"' => *byte = b'\'',
            0x80.. => *byte = b'?',
            _ => {}
        }
    }
    let header = Header::parse(&String::from_utf8_lossy(&text))?;
    let dtype = header.dtype;
    let left = reader.limit();
    ensure!(
        byte_count(dtype, &header.shape).is_ok_and(|bytes| bytes as u64 == left),
        Format,
        "the .npy header promises {dtype}[{}], but {left} bytes follow it",
        listed(&header.shape)
    );
    Ok(header)
}

/// Reorders elements that were stored with the first axis moving fastest.
fn to_row_major(stored: &Tensor) -> Result<Tensor> {
    let shape = stored.shape();
    let strides = Vec::from_iter((0..shape.len()).map(|axis| shape[..axis].iter().product::<usize>()));
    Tensor::from_strided(stored.dtype(), shape, &strides, stored.as_bytes())
}

/// What precedes the data. Its length does not depend on the first axis, so that it can be written again in place.
pub(super) fn header(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    const ALIGNMENT: usize = 64;
    const LONGEST_SIZE: usize = 20;
    let code = writable_code(dtype)?;
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({}{comma}), }}", listed(shape));
    let room = LONGEST_SIZE - shape.first().map_or(0, |rows| rows.to_string().len());
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + room + 1).next_multiple_of(ALIGNMENT) - prefix;
    let padded = format!("{text:width$}\n", width = length - 1);
    Ok([MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat())
}

pub(super) fn write_only(file: &mut AtomicFile, tensors: &Tensors) -> Result<()> {
    let tensor = tensors[0].get()?;
    file.put(&header(tensor.dtype(), tensor.shape())?)?;
    file.put(tensor.as_bytes())
}

/// Writes a `.npy` file some rows at a time, so that the whole array is never in memory. The file appears when
/// [`finish`](NpyWriter::finish) is called; a writer that is dropped before then leaves nothing.
#[derive(Debug)]
pub struct NpyWriter {
    file: AtomicFile,
    dtype: DType,
    shape: Vec<usize>,
}

impl NpyWriter {
    /// Starts an array with no rows, each of which will have the shape `row`. NumPy has no `bf16`, so that is an error.
    pub fn create(path: impl AsRef<Path>, dtype: DType, row: &[usize]) -> Result<NpyWriter> {
        check_rank(row.len() + 1)?;
        let shape = [&[0], row].concat();
        let mut file = AtomicFile::create(path)?;
        file.put(&header(dtype, &shape)?)?;
        Ok(NpyWriter { file, dtype, shape })
    }

    /// Adds the rows along the first axis of `rows`.
    pub fn append(&mut self, rows: &Tensor) -> Result<()> {
        let dtype = self.dtype;
        let row = &self.shape[1..];
        let fits = rows.dtype() == dtype && rows.shape().get(1..) == Some(row);
        ensure!(fits, Shape, "cannot append {} to an array whose rows are {dtype}[{}]", rows.ty(), listed(row));
        let Some(count) = self.shape[0].checked_add(rows.shape()[0]) else {
            bail!(Limit, "the array has too many rows")
        };
        self.shape[0] = count;
        self.file.put(rows.as_bytes())
    }

    /// Records the number of rows, and puts the file in place.
    pub fn finish(mut self) -> Result<()> {
        self.file.rewind().map_err(|cause| self.file.failure(cause))?;
        self.file.put(&header(self.dtype, &self.shape)?)?;
        self.file.commit()
    }
}
