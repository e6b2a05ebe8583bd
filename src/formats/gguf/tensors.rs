//! A GGUF file's tensors: where each lies, and reading it as it is stored or as plain numbers.

use std::sync::Arc;

use super::header::Entry;
use crate::blocks::{Format, formats};
use crate::error::{Error, Result, bail, ensure, error, listed};
use crate::formats::source::Source;
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::Stored;

#[rustfmt::skip]
const PLAIN: &[(u32, DType)] = &[
    (0, DType::F32), (1, DType::F16), (24, DType::I8), (25, DType::I16), (26, DType::I32), (27, DType::I64),
    (28, DType::F64), (30, DType::BF16),
];

#[rustfmt::skip]
const UNSUPPORTED: &[(u32, &str)] = &[
    (9, "Q8_1"), (10, "Q2_K"), (11, "Q3_K"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"), (18, "IQ3_XXS"),
    (19, "IQ1_S"), (21, "IQ3_S"), (22, "IQ2_S"), (29, "IQ1_M"), (34, "TQ1_0"), (35, "TQ2_0"), (40, "NVFP4"),
    (41, "Q1_0"), (42, "Q2_0"), (43, "F8_E4M3"),
];

/// A tensor that lies within its file.
#[derive(Clone)]
pub(super) struct Located {
    source: Arc<Source>,
    pub start: u64,
    pub bytes: usize,
    /// Of its numbers.
    pub shape: Vec<usize>,
    /// `U8` for blocks.
    dtype: DType,
    pub format: Option<&'static Format>,
    /// The rows in a head, if the two halves of each head are interleaved.
    pub interleaved: Option<usize>,
    /// If it is only some rows of each matrix in the file.
    pub among: Option<Among>,
}

/// Where a tensor's rows lie among those of each stored matrix.
#[derive(Clone, Copy)]
pub(super) struct Among {
    pub first: usize,
    /// The rows of a stored matrix.
    pub all: usize,
}

fn unsupported(Entry { name, kind, .. }: &Entry) -> Error {
    let known = UNSUPPORTED.iter().find(|(number, _)| number == kind);
    let kind = known.map_or_else(|| format!("numbered {kind}"), |(_, name)| name.to_string());
    let supported = listed(formats::ALL.iter().map(|format| format.name.to_uppercase()));
    error!(Unsupported, "the tensor `{name}` has the type {kind}, which is not supported")
        .note(format!("supported: F32, F16, BF16, {supported}"))
}

impl Located {
    pub fn new(source: &Arc<Source>, data_start: u64, entry: &Entry) -> Result<Located> {
        let Entry { name, shape, kind, offset } = entry;
        let format = formats::ALL.iter().copied().find(|format| format.gguf_type == *kind);
        let plain = PLAIN.iter().find(|(number, _)| number == kind).map(|&(_, dtype)| dtype);
        let dtype = format.map(|_| DType::U8).or(plain).ok_or_else(|| unsupported(entry))?;
        let width = shape.last().copied().unwrap_or(1);
        if let Some(Format { name: format, weights, .. }) =
            format.filter(|format| !width.is_multiple_of(format.weights))
        {
            bail!(Format, "the tensor `{name}` has rows of {width}, which are not whole {format} blocks of {weights}");
        }
        // As f64 they would take the most.
        let count = byte_count(DType::F64, shape).map(|bytes| bytes / 8);
        let count =
            count.map_err(|_| error!(Format, "the tensor `{name}` has the impossible shape [{}]", listed(shape)))?;
        let bytes = format.map_or(count * dtype.size(), |format| count / format.weights * format.bytes);
        let start = data_start.saturating_add(*offset);
        let length = source.length;
        let end = start.saturating_add(bytes as u64);
        ensure!(
            end <= length,
            Format,
            "the header promises `{name}` at bytes {start} to {end}, but the file has {length}; is it cut short?"
        );
        Ok(Located {
            source: source.clone(),
            start,
            bytes,
            shape: shape.clone(),
            dtype,
            format,
            interleaved: None,
            among: None,
        })
    }

    fn stored_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        if let (Some(format), Some(width)) = (self.format, shape.last_mut()) {
            *width = *width / format.weights * format.bytes;
        }
        shape
    }

    fn read(&self) -> Result<Tensor> {
        Tensor::filled_by(self.dtype, self.stored_shape(), |bytes| {
            if let Some(Among { first, all }) = self.among.filter(|_| !bytes.is_empty()) {
                let lead = &self.shape[..self.shape.len() - 2];
                let rows = self.shape[self.shape.len() - 2];
                let row = bytes.len() / lead.iter().product::<usize>() / rows;
                let mut matrices = bytes.chunks_exact_mut(rows * row).enumerate();
                return matrices.try_for_each(|(index, own)| {
                    self.source.read_at(self.start + ((index * all + first) * row) as u64, own)
                });
            }
            self.source.read_at(self.start, bytes)?;
            if let Some(rows) = self.interleaved.filter(|_| !bytes.is_empty()) {
                let row = bytes.len() / self.shape[0];
                bytes.chunks_exact_mut(rows * row).for_each(|head| separate(head, row));
            }
            Ok(())
        })
    }

    /// As it is stored, which for blocks is as bytes.
    pub fn stored(&self) -> Stored {
        let own = self.clone();
        Stored::Lazy(Type::new(self.dtype, &self.stored_shape()[..]), Arc::new(move || own.read()))
    }

    /// Its numbers, which for blocks are `f32`.
    pub fn numbers(&self) -> Stored {
        let unpacked = self.format.map(|format| self.stored().unpacked(format).unwrap_or_else(Stored::Unreadable));
        unpacked.unwrap_or_else(|| self.stored())
    }

    /// A function of each of its numbers.
    pub fn mapped(&self, function: fn(f64) -> f64) -> Stored {
        let numbers = self.numbers();
        let load = move || {
            let numbers = numbers.get()?;
            Tensor::new(numbers.shape(), numbers.scalars().map(|each| function(each.to_f64()) as f32).collect())
        };
        Stored::Lazy(Type::new(DType::F32, &self.shape[..]), Arc::new(load))
    }

    /// The numbers of its transpose. It has to be a matrix.
    pub fn transposed(&self) -> Stored {
        let numbers = self.numbers();
        let rows = self.shape[0];
        let columns = self.shape[1];
        let dtype = if self.format.is_some() { DType::F32 } else { self.dtype };
        let load = move || Tensor::from_strided(dtype, &[columns, rows], &[1, columns], numbers.get()?.as_bytes());
        Stored::Lazy(Type::new(dtype, [columns, rows]), Arc::new(load))
    }
}

/// Puts the even rows before the odd ones.
fn separate(head: &mut [u8], row: usize) {
    let mixed = head.to_vec();
    let rows = mixed.chunks_exact(row);
    let separated = rows.clone().step_by(2).chain(rows.skip(1).step_by(2));
    head.chunks_exact_mut(row).zip(separated).for_each(|(target, row)| target.copy_from_slice(row));
}
