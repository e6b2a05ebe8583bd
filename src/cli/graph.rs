//! The GRAPH argument, and the weights that go with it.

use std::path::{Path, PathBuf};

use marline::{Diagram, ErrorKind, Port, Weights, onnx};

use super::inputs::{Bound, InputArgs};
use super::{Failure, Outcome, progress};

#[derive(clap::Args)]
pub struct GraphArg {
    /// A graph file or an .onnx file
    #[arg(value_name = "GRAPH")]
    pub path: PathBuf,
}

#[derive(clap::Args)]
pub struct WeightsArg {
    /// A tensor file, a checkpoint's folder or a Hugging Face id [default: the graph's own `weights`]
    #[arg(long, value_name = "FILE|FOLDER|MODEL")]
    pub weights: Option<PathBuf>,
}

/// A diagram that has checked.
pub struct Graph {
    pub diagram: Diagram,
    pub path: PathBuf,
    /// The weights that came inside the file, as an ONNX model's do.
    pub embedded: Option<Weights>,
}

impl GraphArg {
    pub fn load(&self) -> Outcome<Graph> {
        match self.onnx()? {
            Some(model) => Ok(self.imported(model.import()?)),
            None => Ok(Graph { diagram: Diagram::load(&self.path)?, path: self.path.clone(), embedded: None }),
        }
    }

    /// The graph with its inputs. An ONNX model is imported for them, since it may take a shape from their values.
    fn load_for(&self, given: &InputArgs) -> Outcome<(Graph, Bound)> {
        let Some(model) = self.onnx()? else {
            let graph = self.load()?;
            return given.bind(&graph.diagram.inputs()).map(|inputs| (graph, inputs));
        };
        let ports = model.inputs()?;
        let mut inputs: Vec<_> = ports.iter().map(Port::name).zip(given.bind(&ports)?.tensors).collect();
        let graph = self.imported(model.import_for(&inputs)?);
        let kept = graph.diagram.inputs();
        inputs.retain(|(name, _)| kept.iter().any(|port| port.name() == *name));
        Ok((graph, Bound::from_iter(inputs.into_iter().map(|(_, tensor)| tensor))))
    }

    fn onnx(&self) -> Outcome<Option<onnx::Model>> {
        let is_onnx = self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        Ok(is_onnx.then(|| onnx::Model::open(&self.path)).transpose()?)
    }

    fn imported(&self, (diagram, weights): (Diagram, Weights)) -> Graph {
        Graph { diagram, path: self.path.clone(), embedded: Some(weights) }
    }
}

impl WeightsArg {
    pub fn open(&self, graph: &Graph) -> Outcome<Weights> {
        if let Some(given) = &self.weights {
            return open_given(given);
        }
        if let Some(embedded) = &graph.embedded {
            return Ok(embedded.clone());
        }
        let params = graph.diagram.params();
        let Some(first) = params.first() else { return Ok(Weights::new()) };
        match graph.diagram.weights_location() {
            Some(id) if id.starts_with("hf:") => Ok(progress::source(id).weights()?),
            Some(relative) => Ok(Weights::open(graph.path.with_file_name(relative))?),
            None => {
                let more = if params.len() > 1 { format!(" and {} more", params.len() - 1) } else { String::new() };
                let needs = format!("the graph needs the param `{}`{more}, but names no weights", first.name());
                Err(Failure::fault(ErrorKind::Weights, format!("{needs}; give --weights")))
            }
        }
    }
}

/// A mistyped file name is not taken for a model's id.
fn open_given(given: &Path) -> Outcome<Weights> {
    let is_path = given.exists() || given.is_absolute() || is_tensor_file(given);
    Ok(if is_path { Weights::open(given) } else { progress::source(given).weights() }?)
}

/// Whether the extension is one that tensors can be saved under.
pub fn is_tensor_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["safetensors", "npz", "npy", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// All that one run of a graph takes.
#[derive(clap::Args)]
pub struct JobArgs {
    #[command(flatten)]
    pub graph: GraphArg,
    #[command(flatten)]
    weights: WeightsArg,
    #[command(flatten)]
    inputs: InputArgs,
}

pub struct Job {
    pub diagram: Diagram,
    pub weights: Weights,
    pub inputs: Bound,
}

impl JobArgs {
    pub fn load(&self) -> Outcome<Job> {
        let (graph, inputs) = self.graph.load_for(&self.inputs)?;
        Ok(Job { weights: self.weights.open(&graph)?, diagram: graph.diagram, inputs })
    }
}
