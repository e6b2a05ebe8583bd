//! A text encoder that was published as an ONNX graph alone. Whatever its family, the graph is the network.

use std::path::Path;

use super::{Encoded, Head, Labeller, Text};
use crate::error::{Result, bail, ensure, error, listed};
use crate::pretrained::config::Config;
use crate::{Builder, DType, Definition, Diagram, Dim, Port, Weights, Wire};

/// What exporters call each token's last state.
const STATES: [&str; 2] = ["last_hidden_state", "token_embeddings"];
/// The output of a graph that holds a sentence model's later modules too.
const EMBEDDING: &str = "sentence_embedding";
const LOGITS: &str = "logits";

pub(crate) struct Imported {
    graph: Definition,
    pub(crate) weights: Weights,
    pub(crate) head: Head,
    max_tokens: usize,
}

#[cfg(feature = "onnx")]
fn import(path: &Path) -> Result<(Diagram, Weights)> {
    crate::onnx::Model::open(path)?.import()
}

#[cfg(not(feature = "onnx"))]
fn import(path: &Path) -> Result<(Diagram, Weights)> {
    bail!(Unsupported, "the model has only {}, which needs marline's `onnx` feature", path.display())
}

impl Imported {
    /// Whether the settings, if there are any, could be a text encoder's. Other models' graphs are not worth fetching.
    pub(crate) fn may_be_encoder(config: &Config) -> Result<bool> {
        const HEADS: [&str; 4] = ["MaskedLM", "PreTraining", "SequenceClassification", "TokenClassification"];
        let fits = |class: &String| match class.split_once("For") {
            Some((_, head)) => HEADS.contains(&head),
            None => !class.ends_with("LMHeadModel"),
        };
        Ok(config.list::<String>("architectures")?.iter().all(fits))
    }

    pub(crate) fn open(path: &Path, config: &Config) -> Result<Imported> {
        // The graph has the other settings built in.
        config.ignore(&Vec::from_iter(config.keys()));
        let (diagram, weights) = import(path)?;
        ensure!(
            diagram.inputs().iter().any(|port| port.name() == "attention_mask"),
            Unsupported,
            "{} takes no `attention_mask`, so it is no text encoder that can read a padded batch",
            path.display()
        );
        let head = head_of(&diagram.outputs(), config).map_err(|error| error.in_file(path))?;
        // RoBERTa and its kin keep their first two positions for padding, and so have two beyond a power of two.
        let max_tokens = match config.size_or("max_position_embeddings", 512)? {
            positions @ 10.. if (positions - 2).is_power_of_two() => positions - 2,
            positions => positions,
        };
        Ok(Imported { graph: diagram.define("encoder"), weights, head, max_tokens })
    }

    /// Whether the graph pools, and so needs none of a sentence model's modules after it.
    pub(crate) fn gives_embedding(&self) -> bool {
        self.graph.diagram().outputs().iter().any(|port| port.name() == EMBEDDING)
    }

    /// `f32[batch, dimensions]`
    pub(crate) fn embedding<'g>(&self, g: &'g Builder) -> Result<Wire<'g>> {
        self.output(Text::inputs(g), &[EMBEDDING])
    }

    pub(crate) fn encode<'g>(&self, g: &'g Builder) -> Result<Encoded<'g>> {
        let text = Text::inputs(g);
        let states = self.output(text, &STATES)?;
        ensure!(states.rank() == 3, Model, "the ONNX graph's states are {}, not a vector for each token", states.ty());
        Ok(Encoded { states, is_token: text.is_token })
    }

    /// Runs the graph for the first of its outputs that has one of these names.
    fn output<'g>(&self, text: Text<'g>, names: &[&str]) -> Result<Wire<'g>> {
        let g = text.ids.builder();
        let diagram = self.graph.diagram();
        let operands = diagram.inputs().iter().map(|port| operand(port, text)).collect::<Result<Vec<_>>>()?;
        let outputs = diagram.outputs();
        let place =
            outputs.iter().position(|port| names.contains(&port.name())).ok_or_else(|| lacks(&outputs, names))?;
        let wire = g.root().call(&self.graph, &operands)[place];
        g.status()?;
        // Exporters compute sizes in ways that do not always reduce to the inputs' own.
        let shape: Vec<Dim> = match wire.shape()[..] {
            [_, width] => vec![text.ids.dim(0), width],
            [_, _, width] => vec![text.ids.dim(0), text.ids.dim(1), width],
            _ => bail!(Model, "the ONNX graph's `{}` is {}, which has no row for each text", names[0], wire.ty()),
        };
        Ok(wire.assume(shape).cast(DType::F32))
    }
}

fn operand<'g>(port: &Port, text: Text<'g>) -> Result<Wire<'g>> {
    let g = text.ids.builder();
    let wire = match port.name() {
        "input_ids" => text.ids,
        "attention_mask" => text.mask,
        "token_type_ids" => g.input("token_type_ids", text.ids.ty()),
        "position_ids" => g.arange(DType::I64, 0, text.ids.dim(1), 1).broadcast(text.ids.shape()),
        other => bail!(Unsupported, "the ONNX graph takes `{other}`, which is no input of a text encoder"),
    };
    let takes_any_size = port.ty().rank() == 2 && port.ty().shape().iter().all(|size| size.constant().is_none());
    ensure!(
        takes_any_size,
        Unsupported,
        "the ONNX graph's `{}` is {}; export it with a dynamic batch and length",
        port.name(),
        port.ty()
    );
    Ok(wire.cast(port.ty().dtype()))
}

fn head_of(outputs: &[Port], config: &Config) -> Result<Head> {
    let gives = |name: &str| outputs.iter().find(|port| port.name() == name);
    let labels = |count: Dim| count.constant().map_or(0, |count| count as usize);
    // A logit for each token and word of the vocabulary fills in masks.
    let fills_masks = config.list::<String>("architectures")?.iter().any(|class| class.ends_with("ForMaskedLM"));
    match gives(LOGITS).map(|port| port.ty().shape()) {
        Some(&[_, count]) if labels(count) > 0 => Ok(Head::Sequence(labels(count))),
        Some(&[_, _, count]) if labels(count) > 0 && !fills_masks => Ok(Head::Token(labels(count))),
        _ if STATES.into_iter().chain([EMBEDDING]).any(|name| gives(name).is_some()) => Ok(Head::None),
        _ => Err(lacks(outputs, &[STATES[0], EMBEDDING, "logits of a classifier"])),
    }
}

fn lacks(outputs: &[Port], wanted: &[&str]) -> crate::Error {
    let names = listed(outputs.iter().map(|port| format!("`{}`", port.name())));
    error!(Model, "the ONNX graph gives {names}, and no {}", wanted.join(" or "))
}

impl Labeller for Imported {
    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn logits(&self, _: &Weights) -> Result<Diagram> {
        let g = Builder::new();
        g.finish([(LOGITS, self.output(Text::inputs(&g), &[LOGITS])?)])
    }
}
