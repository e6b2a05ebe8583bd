//! The tensors that a pickle describes. Each is a strided view of a storage, whose bytes lie elsewhere in the file.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::pickle::{Id, Object, Pickle};
use crate::error::{Result, bail, ensure, error};
use crate::formats::source::Source;
use crate::limits;
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::Stored;

/// Each dtype's class of storage, if it has one, and its own name in `torch`.
const DTYPES: [(&str, &str, DType); 14] = [
    ("BoolStorage", "bool", DType::Bool),
    ("ByteStorage", "uint8", DType::U8),
    ("", "uint16", DType::U16),
    ("", "uint32", DType::U32),
    ("", "uint64", DType::U64),
    ("CharStorage", "int8", DType::I8),
    ("ShortStorage", "int16", DType::I16),
    ("IntStorage", "int32", DType::I32),
    ("LongStorage", "int64", DType::I64),
    ("HalfStorage", "float16", DType::F16),
    ("BFloat16Storage", "bfloat16", DType::BF16),
    ("FloatStorage", "float32", DType::F32),
    ("DoubleStorage", "float64", DType::F64),
    ("ComplexFloatStorage", "complex64", DType::C64),
];

const TENSOR: &str = "torch._utils._rebuild_tensor_v2";
/// Its storage is plain bytes, and its last argument the dtype.
const TENSOR_WITH_DTYPE: &str = "torch._utils._rebuild_tensor_v3";
/// Its first argument is a tensor.
const PARAMETER: &str = "torch._utils._rebuild_parameter";
const BYTES: &str = "torch.storage.UntypedStorage";
const KNOWN: [&str; 6] = [TENSOR, TENSOR_WITH_DTYPE, PARAMETER, BYTES, "collections.OrderedDict", "torch.Size"];

pub(super) struct View {
    pub name: String,
    /// The storage's name in the file.
    pub storage: String,
    pub dtype: DType,
    /// In elements, as the strides are.
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

fn dtype_of(global: &str) -> Option<DType> {
    let name = global.strip_prefix("torch.").filter(|name| !name.is_empty())?;
    DTYPES.iter().find(|(storage, own, _)| name == *storage || name == *own).map(|row| row.2)
}

/// The tensors of a dict. Those of a dict within it are named `outer.inner`, and other values are passed over.
pub(super) fn read(pickle: &Pickle) -> Result<Vec<View>> {
    if let Some(other) = pickle.globals().find(|name| !KNOWN.contains(name) && dtype_of(name).is_none()) {
        let refusal = error!(Unsupported, "its pickle asks for `{}`, and marline runs no code", other.escape_debug());
        return Err(
            refusal.note("only a dict of plain tensors is read, as `torch.save(model.state_dict(), ..)` writes")
        );
    }
    ensure!(matches!(pickle.get(pickle.root), Object::Dict(_)), Format, "it holds no dict of tensors");
    let mut views = Vec::new();
    let mut visited = HashSet::new();
    let mut name_bytes = 0;
    let mut dicts = VecDeque::from([(String::new(), pickle.root)]);
    while let Some((prefix, dict)) = dicts.pop_front() {
        let Object::Dict(items) = pickle.get(dict) else { continue };
        // A dict may hold itself.
        if !visited.insert(dict) {
            continue;
        }
        for &[key, value] in items.as_chunks().0 {
            let name = match pickle.get(key) {
                Object::Text(key) => format!("{prefix}{key}"),
                Object::Int(key) => format!("{prefix}{key}"),
                _ => continue,
            };
            name_bytes += name.len() as u64;
            let most = limits::HEADER_BYTES;
            ensure!(name_bytes <= most, Limit, "its tensors' names have more bytes than the limit of {most}");
            match pickle.call(value) {
                Some((TENSOR | TENSOR_WITH_DTYPE | PARAMETER, _)) => {
                    let wrong = || error!(Format, "the tensor `{}` is described wrongly", name.escape_debug());
                    views.push(View::read(pickle, value, &name).ok_or_else(wrong)?);
                }
                _ => dicts.push_back((name + ".", value)),
            }
        }
    }
    Ok(views)
}

impl View {
    fn read(pickle: &Pickle, tensor: Id, name: &str) -> Option<View> {
        let (function, arguments) = match pickle.call(tensor)? {
            (PARAMETER, arguments) => pickle.call(*arguments.first()?)?,
            call => call,
        };
        let &[storage, offset, shape, strides, ..] = arguments else { return None };
        let Object::Persistent(storage) = *pickle.get(storage) else { return None };
        let &[_, class, key, ..] = pickle.sequence(storage)? else { return None };
        let dtype = if function == TENSOR_WITH_DTYPE { *arguments.get(6)? } else { class };
        let counts = |id| -> Option<Vec<usize>> {
            let items = pickle.sequence(id).filter(|items| items.len() <= limits::RANK)?;
            items.iter().map(|&item| pickle.count(item)).collect()
        };
        let view = View {
            name: name.into(),
            storage: pickle.text(key).filter(|key| key.len() <= 256)?.into(),
            dtype: dtype_of(pickle.global(dtype)?)?,
            offset: pickle.count(offset)?,
            shape: counts(shape)?,
            strides: counts(strides)?,
        };
        (view.shape.len() == view.strides.len()).then_some(view)
    }

    /// The bytes of its storage from its first element to the end of its last.
    fn span(&self) -> Option<Range<usize>> {
        if self.shape.contains(&0) {
            return Some(0..0);
        }
        let mut axes = self.shape.iter().zip(&self.strides);
        let last = axes.try_fold(self.offset, |at, (size, &stride)| at.checked_add((size - 1).checked_mul(stride)?))?;
        let end = last.checked_add(1)?.checked_mul(self.dtype.size())?;
        Some(self.offset * self.dtype.size()..end)
    }

    fn is_dense(&self) -> bool {
        let fits = |axis: usize| self.strides[axis] == self.shape[axis + 1..].iter().product::<usize>();
        self.shape.contains(&0) || (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || fits(axis))
    }

    /// The tensor, given where in the file its storage is.
    pub fn locate(self, source: &Arc<Source>, storage: Range<u64>) -> Result<Stored> {
        let name = self.name.escape_debug();
        let available = storage.end - storage.start;
        let Some(span) = self.span().filter(|span| span.end as u64 <= available) else {
            bail!(Format, "the tensor `{name}` reaches beyond the {available} bytes of its storage")
        };
        // Strides of zero let a few bytes stand for any number.
        let bytes = byte_count(self.dtype, &self.shape)?;
        if bytes as u64 > source.length {
            let refusal =
                error!(Limit, "the tensor `{name}` repeats its data to {bytes} bytes, more than its file has");
            return Ok(Stored::Unreadable(refusal.in_file(&source.path)));
        }
        let ty = Type::new(self.dtype, &self.shape[..]);
        let source = source.clone();
        let load = move || {
            let read = |bytes: &mut [u8]| source.read_at(storage.start + span.start as u64, bytes);
            if self.is_dense() {
                return Tensor::filled_by(self.dtype, self.shape.clone(), read);
            }
            let spanned = Tensor::filled_by(DType::U8, vec![span.len()], read)?;
            Tensor::from_strided(self.dtype, &self.shape, &self.strides, spanned.as_bytes())
        };
        Ok(Stored::Lazy(ty, Arc::new(load)))
    }
}
