//! Importing ONNX models as diagrams.
//!
//! Named sizes become symbols and large tensors become params, so one import serves every batch and length.
//!
//! ```no_run
//! let (diagram, weights) = marline::onnx::Model::open("model.onnx")?.import()?;
//! let program = diagram.prepare(marline::Ndarray::new(), &weights)?;
//! # Ok::<(), marline::Error>(())
//! ```

mod blockers;
mod bodies;
mod facts;
mod fit;
mod functions;
mod fuse;
mod node;
mod ops;
mod params;
mod ports;
mod proto;
mod ratio;
mod sheet;
mod tensors;
mod walk;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use crate::diagram::{Diagram, Port};
use crate::error::{Error, Result, bail, ensure, error, suggest};
use crate::tensor::Tensor;
use crate::weights::Weights;
use walk::Import;

/// An ONNX file, read but not yet checked.
pub struct Model {
    path: PathBuf,
    file: proto::Model,
    graph: proto::Graph,
}

impl Model {
    /// Reads a `.onnx` file. External data stays where it is, which must be within the file's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        let malformed = |why: &dyn fmt::Display| error!(Format, "{} is not an ONNX model: {why}", path.display());
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(malformed(&"it is a Git LFS pointer; fetch the model with `git lfs pull`"));
        }
        let mut file = proto::Model::decode(Bytes::from(bytes)).map_err(|cause| malformed(&cause))?;
        let graph = file.graph.take().ok_or_else(|| malformed(&"it holds no graph"))?;
        Ok(Model { path: path.to_owned(), file, graph })
    }

    /// The inputs, with the types that the file declares. If one has a type that marline lacks, this fails as
    /// [`import`](Self::import) does.
    pub fn inputs(&self) -> Result<Vec<Port>> {
        let ports = ports::inputs(&self.graph).into_iter().map(|(name, ty)| Ok(Port::new(name, &ty?)));
        ports.collect::<Result<_>>().map_err(|cause| self.import().err().unwrap_or(cause))
    }

    /// The model as a diagram that serves every size of its inputs, and the weights of that diagram's params.
    ///
    /// If it cannot be imported, the error lists everything that stands in the way.
    pub fn import(&self) -> Result<(Diagram, Weights)> {
        self.import_for(&[])
    }

    /// As [`import`](Self::import), but for these inputs' shapes alone, which lets more models through.
    ///
    /// Where the model takes a shape or an axis from the *value* of one of them, that value is built into the diagram,
    /// and the input is no longer among its ports.
    pub fn import_for(&self, inputs: &[(&str, Tensor)]) -> Result<(Diagram, Weights)> {
        self.check_given(inputs)?;
        // Each attempt that fails names the inputs whose values it wanted, and the next has those built in.
        let mut fixed = HashSet::new();
        loop {
            let import = Import::new(self)?;
            let outcome = import.main(inputs, &fixed);
            let wanted = import.wanted.take();
            let before = fixed.len();
            fixed.extend(inputs.iter().map(|(name, _)| *name).filter(|name| wanted.contains(*name)));
            if outcome.is_ok() || fixed.len() == before {
                return outcome;
            }
        }
    }

    fn check_given(&self, given: &[(&str, Tensor)]) -> Result<()> {
        let ports = ports::inputs(&self.graph);
        for (name, tensor) in given {
            let Some((_, declared)) = ports.iter().find(|(own, _)| own == name) else {
                bail!(Input, "the model has no input `{name}`{}", suggest(name, ports.iter().map(|(own, _)| *own)))
            };
            let (Ok(declared), ty) = (declared, tensor.ty()) else { continue };
            let mut axes = declared.shape().iter().zip(ty.shape());
            let fits = (declared.dtype(), declared.rank()) == (ty.dtype(), ty.rank())
                && axes.all(|(declared, given)| declared == given || declared.constant().is_none());
            ensure!(fits, Input, "`{name}` must be {declared}, but is {ty}");
        }
        Ok(())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.path).finish()
    }
}

/// The names of the ONNX ops that can be imported, in alphabetical order.
pub fn supported_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = ops::all().map(|(name, _)| *name).collect();
    names.sort_unstable();
    names
}
