//! Importing ONNX models as diagrams, and [exporting](export()) diagrams as ONNX models.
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
mod computed;
#[cfg(feature = "python")]
mod declared;
mod export;
mod facts;
mod fit;
mod functions;
mod learned;
mod node;
mod ops;
mod params;
mod ports;
mod proto;
mod ratio;
mod sequence;
mod sheet;
mod tensors;
mod walk;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use crate::diagram::{Diagram, Port};
use crate::error::{Error, Result, bail, ensure, error, listed, suggest};
use crate::limits;
use crate::tensor::Tensor;
use crate::types::{Allowance, Dim, Scalar, Type};
use crate::weights::Weights;
pub use export::export;
use walk::Import;

/// An ONNX file, read but not yet checked.
pub struct Model {
    path: PathBuf,
    file: proto::Model,
    graph: proto::Graph,
    /// The symbols that have been given a size.
    sizes: HashMap<String, Dim>,
    /// The inputs that have been given a value.
    values: HashMap<String, Tensor>,
    seed: u64,
}

impl Model {
    /// Reads a `.onnx` file. External data stays where it is, which must be within the file's folder or its cache.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        let malformed = |why: &dyn fmt::Display| error!(Format, "{} is not an ONNX model: {why}", path.display());
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(malformed(&"it is a Git LFS pointer; fetch the model with `git lfs pull`"));
        }
        let mut file = proto::Model::decode(Bytes::from(bytes)).map_err(|cause| malformed(&cause))?;
        let graph = file.graph.take().ok_or_else(|| malformed(&"it holds no graph"))?;
        Ok(Model { path: path.to_owned(), file, graph, sizes: HashMap::new(), values: HashMap::new(), seed: 0 })
    }

    /// The model with another seed than 0 for its random ops. The seed becomes the `u64[]` param `random_seed`.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Model {
        Model { seed, ..self }
    }

    /// The model with numbers for some of its inputs' symbols, which lets a model that branches on a size through.
    ///
    /// An input that is one integer, such as a sample rate, may be named too. It is then no longer a port.
    pub fn with_sizes(mut self, sizes: &[(&str, usize)]) -> Result<Model> {
        let ports = self.ports(&|_| None).into_iter().filter_map(|(name, ty)| Some((name.to_owned(), ty.ok()?)));
        let ports: HashMap<String, Type> = ports.collect();
        let symbols: BTreeSet<&str> = ports.values().flat_map(Type::shape).filter_map(|dim| dim.as_symbol()).collect();
        for &(name, size) in sizes {
            if symbols.contains(name) {
                self.sizes.insert(name.to_owned(), size.into());
                continue;
            }
            let Some(ty) = ports.get(name).filter(|ty| ports::is_one_integer(ty)) else {
                let hint = suggest(name, symbols.iter().copied());
                bail!(Input, "the model has no symbol `{name}`, only [{}]{hint}", listed(&symbols))
            };
            let value = Tensor::from_scalars(ty.dtype(), vec![1; ty.rank()], &[Scalar::Int(size as i128)]);
            self.values
                .insert(name.to_owned(), value.map_err(|_| error!(Input, "`{name}` is {ty}, too small for {size}"))?);
        }
        Ok(self)
    }

    /// The inputs, with the types that the file declares. If one has a type that marline lacks, this fails as
    /// [`import`](Self::import) does.
    pub fn inputs(&self) -> Result<Vec<Port>> {
        self.typed_inputs(&|_| None)
    }

    /// As [`inputs`](Self::inputs), but one whose number of axes the file does not state has `rank` of them.
    /// [`import_for`](Self::import_for) takes a tensor of any rank for it.
    pub fn inputs_with_default_rank(&self, rank: usize) -> Result<Vec<Port>> {
        ensure!(rank <= limits::RANK, Limit, "a tensor cannot have {rank} axes; the limit is {}", limits::RANK);
        self.typed_inputs(&|_| Some(rank))
    }

    fn typed_inputs(&self, ranks: ports::Ranks) -> Result<Vec<Port>> {
        let ports = self.ports(ranks).into_iter().map(|(name, ty)| Ok(Port::new(name, &ty?)));
        ports.collect::<Result<_>>().map_err(|cause| self.import().err().unwrap_or(cause))
    }

    fn ports(&self, ranks: ports::Ranks) -> Vec<(&str, Result<Type>)> {
        let sized = |ty: Type| ty.substitute(&|symbol| self.sizes.get(symbol).copied());
        let open = ports::inputs(&self.graph, ranks).into_iter().filter(|(name, _)| !self.values.contains_key(*name));
        open.map(|(name, ty)| (name, ty.map(sized))).collect()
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
        // Sizes that are divided too often to be dims are left to the run. A condition is better than that.
        let computed = |outcome: &Result<(Diagram, Weights)>| {
            outcome.as_ref().map_or(usize::MAX, |(diagram, _)| diagram.graph().computed().len())
        };
        let (exact, has_doubts) = self.attempt(inputs, false);
        if !has_doubts || computed(&exact) == 0 {
            return exact;
        }
        let (trusting, _) = self.attempt(inputs, true);
        if exact.is_err() || computed(&trusting) < computed(&exact) { trusting } else { exact }
    }

    /// Also gives whether it would have made a difference to trust that no dividend is negative.
    fn attempt(&self, inputs: &[(&str, Tensor)], trusts_dividends: bool) -> (Result<(Diagram, Weights)>, bool) {
        // Each pass that fails names the inputs whose values it wanted, and the next has those built in.
        let mut fixed = HashSet::new();
        loop {
            let import = match Import::new(self, inputs, trusts_dividends) {
                Ok(import) => import,
                Err(cause) => return (Err(cause), false),
            };
            let outcome = Allowance::default().pay_for(|| import.main(&fixed));
            let wanted = import.wanted.take();
            let before = fixed.len();
            fixed.extend(inputs.iter().map(|(name, _)| *name).filter(|name| wanted.contains(*name)));
            if outcome.is_ok() || fixed.len() == before {
                return (outcome, import.doubted_dividend.get());
            }
        }
    }

    fn check_given(&self, given: &[(&str, Tensor)]) -> Result<()> {
        let ports =
            self.ports(&|name| given.iter().find(|(own, _)| *own == name).map(|(_, given)| given.shape().len()));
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

/// The names of the ONNX ops that can be imported, in alphabetical order. Those of other domains than
/// the standard one have it before their names: `ai.onnx.ml.Scaler`.
pub fn supported_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = ops::all().map(|(name, _)| *name).collect();
    names.sort_unstable();
    names
}
