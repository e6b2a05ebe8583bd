//! The GRAPH argument, and the weights that go with it.

use std::path::{Path, PathBuf};

use marline::{Diagram, ErrorKind, Weights, onnx};

use super::failure::{Failure, Outcome};
use super::parse::{READ_TENSORS, has_extension, trimmed};
use super::{overwrite, progress};

#[derive(clap::Args)]
pub struct GraphArgs {
    /// A graph file or an .onnx file
    #[arg(value_name = "GRAPH")]
    pub path: PathBuf,
    #[command(flatten)]
    pub wires: WireArgs,
}

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct WireArgs {
    /// Make these inner wires further outputs; `marline show --wires` lists them
    #[arg(long, help_heading = "Wires", value_name = "NAME,...", value_delimiter = ',')]
    expose: Vec<String>,
    /// Make these inner wires inputs, and drop what is then not needed
    #[arg(long, help_heading = "Wires", value_name = "NAME,...", value_delimiter = ',')]
    pub cut: Vec<String>,
    /// Keep only these outputs, and what they need; it applies after --expose and --cut
    #[arg(long, help_heading = "Wires", value_name = "NAME,...", value_delimiter = ',')]
    pub select: Vec<String>,
}

#[derive(clap::Args)]
pub struct WeightsArgs {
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

impl GraphArgs {
    pub fn load(&self) -> Outcome<Graph> {
        match self.onnx()? {
            Some(model) => self.imported(model.import()?),
            None => self.opened(&Diagram::load(&self.path)?, None),
        }
    }

    /// `None` for a graph file.
    pub fn onnx(&self) -> Outcome<Option<onnx::Model>> {
        Ok(has_extension(&self.path, &["onnx"]).then(|| onnx::Model::open(&self.path)).transpose()?)
    }

    pub fn imported(&self, (diagram, weights): (Diagram, Weights)) -> Outcome<Graph> {
        self.opened(&diagram, Some(weights))
    }

    fn opened(&self, diagram: &Diagram, embedded: Option<Weights>) -> Outcome<Graph> {
        let WireArgs { expose, cut, select } = &self.wires;
        let mut diagram = diagram.expose(&trimmed(expose))?.cut(&trimmed(cut))?;
        if !select.is_empty() {
            diagram = diagram.select_outputs(&trimmed(select))?;
        }
        Ok(Graph { diagram, path: self.path.clone(), embedded })
    }
}

impl Graph {
    /// The file or folder that the graph names as its weights, unless they are on the Hub.
    pub fn weights_path(&self) -> Option<PathBuf> {
        let location = self.diagram.weights_location().filter(|location| !location.starts_with("hf:"))?;
        Some(self.path.with_file_name(location))
    }

    /// Refuses an output that would replace the graph's file or its own weights.
    pub fn spare_from(&self, output: &Path) -> Outcome {
        overwrite::spare_file(output, &self.path, "the graph file")?;
        self.weights_path().map_or(Ok(()), |weights| overwrite::spare_weights(output, &weights))
    }
}

impl WeightsArgs {
    /// Refuses an output that would replace the weights that are given.
    pub fn spare_from(&self, output: &Path) -> Outcome {
        self.weights.as_ref().map_or(Ok(()), |weights| overwrite::spare_weights(output, weights))
    }

    pub fn open(&self, graph: &Graph) -> Outcome<Weights> {
        if let Some(given) = &self.weights {
            return Ok(open_given(given)?);
        }
        if let Some(embedded) = &graph.embedded {
            return Ok(embedded.clone());
        }
        let params = graph.diagram.params();
        let Some(first) = params.first() else { return Ok(Weights::new()) };
        match (graph.weights_path(), graph.diagram.weights_location()) {
            (Some(path), _) => Ok(Weights::open(path)?),
            (None, Some(id)) => Ok(progress::source(id).weights()?),
            (None, None) => {
                let more = if params.len() > 1 { format!(" and {} more", params.len() - 1) } else { String::new() };
                let needs = format!("the graph needs the param `{}`{more}, but names no weights", first.name());
                Err(Failure::fault(ErrorKind::Weights, format!("{needs}; give --weights")))
            }
        }
    }
}

/// A mistyped file name is not taken for a model's id.
fn open_given(given: &Path) -> marline::Result<Weights> {
    let is_id = given.to_string_lossy().contains(':');
    let is_path = given.exists() || given.is_absolute() || has_extension(given, &READ_TENSORS) && !is_id;
    if is_path { Weights::open(given) } else { progress::source(given).weights() }
}
