//! The start of a GGUF file: its metadata, and a list of its tensors. Nothing that it promises is taken on trust.

use std::io::Read;

use serde_json::{Map, Value};

use crate::error::{Result, bail, ensure, error};
use crate::limits;

pub(super) struct Header {
    pub metadata: Map<String, Value>,
    pub entries: Vec<Entry>,
    /// Where the tensors' offsets count from.
    pub data_start: u64,
}

pub(super) struct Entry {
    pub name: String,
    /// Outermost first, which is the reverse of the file's order.
    pub shape: Vec<usize>,
    pub kind: u32,
    pub offset: u64,
}

const STRING: u32 = 8;
const ARRAY: u32 = 9;
const MOST_AXES: u32 = 4;

struct Cursor<R> {
    source: R,
    position: u64,
    length: u64,
    /// How many more values may be read.
    allowance: u64,
}

impl<R: Read> Cursor<R> {
    /// Makes sure that the file has so many more bytes, before any memory is taken for them.
    fn expect(&self, bytes: u64, what: &str) -> Result<()> {
        let left = self.length - self.position;
        let most = limits::HEADER_BYTES;
        ensure!(
            bytes <= left,
            Format,
            "the GGUF header promises {what} of {bytes} bytes, but {left} follow; is the file cut short?"
        );
        ensure!(self.position + bytes <= most, Limit, "the GGUF header has more than the limit of {most} bytes");
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        self.source.read_exact(bytes).map_err(|cause| error!(Io, "cannot read the GGUF header: {cause}"))
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.expect(N as u64, "a number")?;
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// The length of a list whose items take so many bytes or more.
    fn count(&mut self, least_bytes: u64, what: &str) -> Result<u64> {
        let count = self.u64()?;
        self.expect(count.saturating_mul(least_bytes), what)?;
        ensure!(
            count <= self.allowance,
            Limit,
            "the GGUF header has more than the limit of {} values",
            limits::GGUF_VALUES
        );
        self.allowance -= count;
        Ok(count)
    }

    fn string(&mut self) -> Result<String> {
        let length = self.u64()?;
        self.expect(length, "a string")?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn value(&mut self, kind: u32) -> Result<Value> {
        Ok(match kind {
            0 => self.bytes().map(u8::from_le_bytes)?.into(),
            1 => self.bytes().map(i8::from_le_bytes)?.into(),
            2 => self.bytes().map(u16::from_le_bytes)?.into(),
            3 => self.bytes().map(i16::from_le_bytes)?.into(),
            4 => self.u32()?.into(),
            5 => self.bytes().map(i32::from_le_bytes)?.into(),
            6 => self.bytes().map(f32::from_le_bytes)?.into(),
            7 => (self.bytes()? != [0]).into(),
            STRING => self.string()?.into(),
            ARRAY => {
                let kind = self.u32()?;
                ensure!(kind != ARRAY, Unsupported, "lists of lists are not supported in GGUF metadata");
                let count = self.count(if kind == STRING { 8 } else { 1 }, "a list")?;
                Value::Array((0..count).map(|_| self.value(kind)).collect::<Result<_>>()?)
            }
            10 => self.u64()?.into(),
            11 => self.bytes().map(i64::from_le_bytes)?.into(),
            12 => self.bytes().map(f64::from_le_bytes)?.into(),
            _ => bail!(Format, "GGUF has no type of value numbered {kind}"),
        })
    }

    fn entry(&mut self) -> Result<Entry> {
        let name = self.string()?;
        let rank = self.u32()?;
        ensure!(rank <= MOST_AXES, Format, "the tensor `{name}` has {rank} axes, and GGUF allows {MOST_AXES}");
        let sizes: Vec<u64> = (0..rank).map(|_| self.u64()).collect::<Result<_>>()?;
        let shape = sizes.into_iter().rev().map(|size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
        Ok(Entry { name, shape, kind: self.u32()?, offset: self.u64()? })
    }
}

/// Reads from the start of a file of this length.
pub(super) fn read(source: impl Read, length: u64) -> Result<Header> {
    let mut cursor = Cursor { source, position: 0, length, allowance: limits::GGUF_VALUES };
    ensure!(length >= 4, Format, "not a GGUF file: it has only {length} bytes");
    match &cursor.bytes()? {
        b"GGUF" => {}
        b"vers" => bail!(Format, "this is a Git LFS pointer, not the model; run `git lfs pull`"),
        _ => bail!(Format, "not a GGUF file: it does not start with `GGUF`"),
    }
    match cursor.u32()? {
        2 | 3 => {}
        0x0200_0000 | 0x0300_0000 => bail!(Unsupported, "the GGUF file is big-endian, which is not supported"),
        version => bail!(Unsupported, "the GGUF file has version {version}; versions 2 and 3 are supported"),
    }
    let tensors = cursor.count(24, "a list of tensors")?;
    let keys = cursor.count(13, "metadata")?;
    let mut metadata = Map::new();
    for _ in 0..keys {
        let key = cursor.string()?;
        let kind = cursor.u32()?;
        let value = cursor.value(kind).map_err(|error| error.note(format!("at the key `{key}`")))?;
        ensure!(!metadata.contains_key(&key), Format, "the GGUF metadata has the key `{key}` twice");
        metadata.insert(key, value);
    }
    ensure!(tensors <= limits::PARAMS as u64, Limit, "the file has {tensors} tensors; the limit is {}", limits::PARAMS);
    let entries = (0..tensors).map(|_| cursor.entry()).collect::<Result<_>>()?;
    let alignment = metadata.get("general.alignment").map_or(Some(32), Value::as_u64);
    let Some(alignment) = alignment.filter(|alignment| alignment.is_power_of_two()) else {
        bail!(Format, "`general.alignment` is not a power of two")
    };
    Ok(Header { metadata, entries, data_start: cursor.position.next_multiple_of(alignment) })
}
