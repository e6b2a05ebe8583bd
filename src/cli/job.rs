//! All that one run of a graph takes: the arguments that `run`, `bench` and `verify` share.

use marline::{Diagram, Port, Weights};

use super::compute::ComputeArgs;
use super::failure::Outcome;
use super::graph::{Graph, GraphArgs, WeightsArgs, WireArgs};
use super::inputs::{InputArgs, Inputs};

#[derive(clap::Args)]
pub struct JobArgs {
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten)]
    pub weights: WeightsArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// Stop with an error once a run's `while` loops have taken this many turns [default: no limit]
    #[arg(long, help_heading = "Computing", value_name = "N", default_value_t = u64::MAX, hide_default_value = true)]
    pub max_turns: u64,
}

pub struct Job {
    pub diagram: Diagram,
    pub weights: Weights,
    pub inputs: Inputs,
}

impl JobArgs {
    pub fn load(&self) -> Outcome<Job> {
        let (graph, inputs) = self.graph_and_inputs()?;
        Ok(Job { weights: self.open_weights(&graph)?, diagram: graph.diagram, inputs })
    }

    pub fn open_weights(&self, graph: &Graph) -> Outcome<Weights> {
        self.inputs.seeded(&graph.diagram, self.weights.open(graph)?)
    }

    /// An ONNX model is imported for its inputs, since it may take a shape from their values. One that is cut, or of
    /// which some outputs are selected, has other inputs, and so is imported first if it can be.
    pub fn graph_and_inputs(&self) -> Outcome<(Graph, Inputs)> {
        let WireArgs { cut, select, .. } = &self.graph.wires;
        let model = self.graph.onnx()?;
        let Some(model) = model.filter(|model| cut.is_empty() && (select.is_empty() || model.import().is_err())) else {
            let graph = self.graph.load()?;
            return self.inputs.bind(&graph.diagram.inputs()).map(|inputs| (graph, inputs));
        };
        // Tensors bring their own ranks, but a CSV file has to be read as some: a table.
        let ports = model.inputs_with_default_rank(2)?;
        let mut inputs: Vec<_> = ports.iter().map(Port::name).zip(self.inputs.bind(&ports)?.tensors).collect();
        let graph = self.graph.imported(model.import_for(&inputs)?)?;
        let kept = graph.diagram.inputs();
        inputs.retain(|(name, _)| kept.iter().any(|port| port.name() == *name));
        Ok((graph, inputs.into_iter().map(|(_, tensor)| tensor).collect()))
    }
}
