//! What all the graphs of one model share: names and stored tensors.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexSet;
use prost::Message;

use crate::error::{Result, ensure};
use crate::files::AtomicFile;
use crate::onnx::proto::{self, Attribute, Kind};
use crate::onnx::tensors::code;
use crate::tensor::{Tensor, byte_count};
use crate::types::{DType, Type};
use crate::weights::{Stored, Weights};

const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;
/// No reader takes a larger protobuf message.
const LARGEST_MESSAGE: usize = i32::MAX as usize;
/// With more bytes of tensors than this, those that are not small go to a file of their own.
const MOST_EMBEDDED: usize = 3 << 29;
/// Tensors outside start at multiples of this, so that a reader can map them. Smaller ones stay inside.
const PAGE: usize = 4096;

/// The name of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(usize);

pub(super) struct File<'a> {
    weights: &'a Weights,
    names: RefCell<IndexSet<String>>,
    stored: RefCell<Vec<(Id, Stored)>>,
    literals: RefCell<HashMap<Tensor, Id>>,
    params: RefCell<HashMap<String, Id>>,
}

impl<'a> File<'a> {
    pub fn new<'n>(weights: &'a Weights, ports: impl Iterator<Item = &'n str>) -> Self {
        let names = RefCell::new(ports.chain([""]).map(str::to_owned).collect());
        File { weights, names, stored: RefCell::default(), literals: RefCell::default(), params: RefCell::default() }
    }

    /// A port, or with the empty name an input that is left out.
    pub fn known_as(&self, name: &str) -> Id {
        Id(self.names.borrow_mut().insert_full(name.to_owned()).0)
    }

    /// A name that nothing has yet: this one if it is free.
    pub fn fresh(&self, wish: &str) -> Id {
        let mut name = wish.to_owned();
        while self.names.borrow().contains(&name) {
            name = format!("{name}_{}", self.names.borrow().len());
        }
        self.known_as(&name)
    }

    pub fn name(&self, id: Id) -> String {
        self.names.borrow()[id.0].clone()
    }

    fn store(&self, wish: &str, tensor: Stored) -> Id {
        let id = self.fresh(wish);
        self.stored.borrow_mut().push((id, tensor));
        id
    }

    pub fn literal(&self, tensor: Tensor) -> Id {
        *self
            .literals
            .borrow_mut()
            .entry(tensor.clone())
            .or_insert_with(|| self.store("literal", Stored::Ready(tensor)))
    }

    pub fn integer(&self, value: i64) -> Id {
        self.literal(Tensor::scalar(value))
    }

    pub fn integers(&self, values: impl IntoIterator<Item = i64>) -> Id {
        self.literal(Tensor::vector(values.into_iter().collect()))
    }

    /// A tensor of the weights, and the dtype that it is stored in. It is read when the file is written.
    pub fn param(&self, name: &str) -> Result<(Id, DType)> {
        let ty = self.weights.type_of(name)?;
        let store = || {
            let (weights, own) = (self.weights.clone(), name.to_owned());
            self.store(name, Stored::Lazy(ty.clone(), std::sync::Arc::new(move || weights.get(&own))))
        };
        Ok((*self.params.borrow_mut().entry(name.to_owned()).or_insert_with(store), ty.dtype()))
    }

    pub fn save(&self, mut graph: proto::Graph, path: &Path) -> Result<()> {
        let read: HashSet<String> = graph.free_names().into_iter().map(str::to_owned).collect();
        let mut stored = self.stored.take();
        stored.retain(|(id, _)| read.contains(&self.name(*id)));
        let bytes =
            |tensor: &Stored| tensor.ty().and_then(|ty| byte_count(ty.dtype(), &ty.sizes().unwrap_or_default()));
        let total = stored.iter().map(|(_, tensor)| bytes(tensor)).sum::<Result<usize>>()?;
        let mut model = AtomicFile::create(path)?;
        let mut outside = (total > MOST_EMBEDDED).then(|| Outside::beside(path)).transpose()?;
        for (id, tensor) in stored {
            graph.initializers.push(initializer(self.name(id), &tensor.get()?, outside.as_mut())?);
        }
        let message = proto::Model {
            ir_version: IR_VERSION,
            producer: "marline".to_owned(),
            graph: Some(graph),
            opsets: vec![proto::Opset { domain: String::new(), version: OPSET }],
            functions: Vec::new(),
        };
        ensure!(message.encoded_len() <= LARGEST_MESSAGE, Limit, "the graph passes ONNX's limit of 2 GiB");
        model.put(&message.encode_to_vec())?;
        outside.map_or(Ok(()), |outside| outside.file.commit())?;
        model.commit()
    }
}

/// A file of external data.
struct Outside {
    file: AtomicFile,
    name: String,
    length: usize,
}

impl Outside {
    fn beside(model: &Path) -> Result<Outside> {
        let path = model.with_added_extension("data");
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Outside { file: AtomicFile::create(&path)?, name, length: 0 })
    }

    /// Gives the entries that say where the bytes are.
    fn add(&mut self, bytes: &[u8]) -> Result<Vec<proto::Entry>> {
        let offset = self.length.next_multiple_of(PAGE);
        self.file.put(&[0; PAGE][..offset - self.length])?;
        self.file.put(bytes)?;
        self.length = offset + bytes.len();
        let entries =
            [("location", self.name.clone()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        Ok(entries.map(|(key, value)| proto::Entry { key: key.to_owned(), value }).into())
    }
}

fn initializer(name: String, tensor: &Tensor, outside: Option<&mut Outside>) -> Result<proto::Tensor> {
    let dims = tensor.shape().iter().map(|&size| size as i64).collect();
    let header = proto::Tensor { name, dims, dtype: code(tensor.dtype()) as i32, ..Default::default() };
    Ok(match outside.filter(|_| tensor.as_bytes().len() >= PAGE) {
        Some(outside) => proto::Tensor { is_external: true, external: outside.add(tensor.as_bytes())?, ..header },
        None => proto::Tensor { raw: tensor.as_bytes().to_vec().into(), ..header },
    })
}

fn port(name: &str, dtype: DType, dims: Vec<proto::Dim>) -> proto::Port {
    let tensor = proto::TensorType { dtype: code(dtype) as i32, shape: Some(proto::Shape { dims }) };
    proto::Port { name: name.to_owned(), ty: Some(proto::Type { tensor: Some(tensor) }) }
}

/// A port of the model. Its sizes are numbers, or are named by their expressions.
pub(super) fn shaped_port(name: &str, ty: &Type) -> proto::Port {
    let dim = |dim: &crate::Dim| match dim.constant() {
        Some(size) => proto::Dim { size: Some(size), name: String::new() },
        None => proto::Dim { size: None, name: dim.to_string() },
    };
    port(name, ty.dtype(), ty.shape().iter().map(dim).collect())
}

/// A port of a branch or a body. Its symbols are its own, so it names none.
pub(super) fn inner_port(name: &str, ty: &Type) -> proto::Port {
    port(
        name,
        ty.dtype(),
        ty.shape().iter().map(|dim| proto::Dim { size: dim.constant(), name: String::new() }).collect(),
    )
}

fn attribute(name: &str, kind: Kind) -> Attribute {
    Attribute { name: name.to_owned(), kind: kind as i32, ..Default::default() }
}

pub(super) fn int(name: &str, int: i64) -> Attribute {
    Attribute { int, ..attribute(name, Kind::Int) }
}

pub(super) fn ints(name: &str, values: impl IntoIterator<Item = usize>) -> Attribute {
    Attribute { ints: values.into_iter().map(|value| value as i64).collect(), ..attribute(name, Kind::Ints) }
}

pub(super) fn float(name: &str, value: f64) -> Attribute {
    Attribute { float: value as f32, ..attribute(name, Kind::Float) }
}

pub(super) fn text(name: &str, value: &str) -> Attribute {
    Attribute { text: value.into(), ..attribute(name, Kind::String) }
}

pub(super) fn subgraph(name: &str, graph: proto::Graph) -> Attribute {
    Attribute { graph: Some(Box::new(graph)), ..attribute(name, Kind::Graph) }
}
