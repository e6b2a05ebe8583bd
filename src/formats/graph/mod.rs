//! Graph files: a diagram as JSON that a person can read, type and diff.

mod load;
mod order;
mod restate;
mod save;
mod syntax;

use std::path::Path;
use std::sync::Arc;

use open_hypergraphs::lax::NodeId;
use serde_json::Value;

use super::read_text;
use crate::diagram::Diagram;
use crate::error::{Error, Result};

const FORMAT: &str = "marline";
const VERSION: u64 = 1;
/// What errors call the diagram that is not a definition.
const MAIN: &str = "main";

/// A load that failed, with what a drawing of the failure needs.
pub(crate) struct FailedLoad {
    pub error: Error,
    /// `None` if the file was refused before any diagram was begun.
    pub partial: Option<Partial>,
}

/// The diagram in which a load stopped.
pub(crate) struct Partial {
    /// `main`, or the definition's name.
    pub name: String,
    /// The ports and boxes that had checked.
    pub checked: Diagram,
    /// `None` if a port is at fault.
    pub faulty: Option<FaultyBox>,
}

/// The op that did not check, as the file has it.
pub(crate) struct FaultyBox {
    pub op: String,
    /// Each operand's name, and its wire in the part that checked, if it is there.
    pub operands: Vec<(String, Option<NodeId>)>,
    pub results: Vec<String>,
}

#[doc(hidden)]
impl From<Error> for Box<FailedLoad> {
    fn from(error: Error) -> Self {
        Box::new(FailedLoad { error, partial: None })
    }
}

impl Diagram {
    /// Reads and checks a graph file. Its weights are not touched.
    pub fn load(path: impl AsRef<Path>) -> Result<Diagram> {
        Diagram::load_or_part(path.as_ref()).map_err(|failed| failed.error)
    }

    /// As [`load`](Self::load), but a failure keeps the part that checked.
    pub(crate) fn load_or_part(path: &Path) -> Result<Diagram, Box<FailedLoad>> {
        load::load(&read_text(path)?, path)
    }

    /// Reads and checks the text of a graph file.
    pub fn from_json(text: &str) -> Result<Diagram> {
        load::load(text, Path::new("<json>")).map_err(|failed| failed.error)
    }

    /// Writes a graph file, replacing any old one only once the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        super::write(path, self.to_json()?)
    }

    /// The text of this diagram's graph file: one op to a line, and the same every time. Wires and ports that have no
    /// name, or share one, get new names. An input with a param's name is an error.
    pub fn to_json(&self) -> Result<String> {
        save::file(self)
    }

    /// The graph file's `weights`: a file or folder relative to the graph file, or `hf:OWNER/NAME`.
    pub fn weights_location(&self) -> Option<&str> {
        self.graph().file.weights.as_deref()
    }

    /// This diagram with another [`weights_location`](Self::weights_location).
    #[must_use]
    pub fn with_weights_location(mut self, location: impl Into<String>) -> Diagram {
        self.graph_mut().file.weights = Some(location.into());
        self
    }

    /// The graph file's free-form `meta`.
    pub fn meta(&self) -> Option<&Value> {
        self.graph().file.meta.as_deref()
    }

    /// This diagram with another [`meta`](Self::meta).
    #[must_use]
    pub fn with_meta(mut self, meta: Value) -> Diagram {
        self.graph_mut().file.meta = Some(Arc::new(meta));
        self
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::ops::Op;

    #[test]
    fn the_pinned_files_use_every_op_and_attribute() {
        let mut used = Vec::new();
        let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version1")).unwrap();
        for path in folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("json".as_ref())) {
            let file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            used.extend(file["main"]["ops"].as_array().unwrap().clone());
        }
        for (names, keys) in Op::TABLE {
            for name in *names {
                let uses: Vec<&Value> = used.iter().filter(|op| op["op"] == *name).collect();
                assert!(!uses.is_empty(), "add `{name}` to a file in tests/version1");
                for key in *keys {
                    assert!(uses.iter().any(|op| op.get(key).is_some()), "add `{name}` with `{key}` to tests/version1");
                }
            }
        }
    }

    #[test]
    fn a_failed_load_keeps_what_checked_and_the_box_at_fault() {
        let text = r#"{"format": "marline", "version": 1,
            "main": {"inputs": [], "ops": [{"op": "call", "definition": "f", "out": []}], "outputs": []},
            "definitions": {"f": {"inputs": [{"name": "x", "type": "f32[2, 3]"}], "outputs": [], "ops": [
                {"op": "matmul", "in": ["h", "x"], "out": ["y"]},
                {"op": "relu", "in": ["x"], "out": ["h"]}]}}}"#;
        let Partial { name, checked, faulty } = load::load(text, Path::new("g")).unwrap_err().partial.unwrap();
        let FaultyBox { op, operands, results } = faulty.unwrap();
        assert_eq!((name.as_str(), op.as_str(), &results[..]), ("f", "matmul", &["y".to_owned()][..]));
        assert_eq!(checked.boxes().map(|operation| operation.name()).collect::<Vec<_>>(), ["relu"]);
        assert!(operands.iter().all(|(name, wire)| checked.graph().name(wire.unwrap()) == *name));
    }
}
