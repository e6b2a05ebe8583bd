//! Cutting a diagram down to some of its outputs.

use std::collections::HashSet;

use super::mapper::{Frame, Mapper};
use super::rename::Identity;
use crate::diagram::{Builder, Diagram, Port};
use crate::error::{Result, ensure, error, suggest};

impl Diagram {
    /// The diagram of these outputs alone, in this order, without the boxes, params and inputs that they do not need:
    /// a trained model without its loss and labels, say.
    pub fn select_outputs(&self, names: &[impl AsRef<str>]) -> Result<Diagram> {
        let (source, mut selected) = (self.graph(), self.clone());
        let graph = selected.graph_mut();
        (graph.outputs, graph.open.targets) = Default::default();
        let mut seen = HashSet::new();
        for name in names.iter().map(AsRef::as_ref) {
            ensure!(seen.insert(name), Graph, "two outputs are named `{name}`");
            let known = source.outputs.iter().map(|port| &*port.name);
            let absent = || error!(Graph, "there is no output `{name}`{}", suggest(name, known.clone()));
            let position = known.clone().position(|own| own == name).ok_or_else(absent)?;
            graph.add_output(source.outputs[position].clone(), source.open.targets[position]);
        }
        let selected = selected.pruned()?;
        selected.with_inputs(&selected.needed_inputs()).pruned()
    }

    /// Without the boxes that no output depends on.
    pub(crate) fn pruned(&self) -> Result<Diagram> {
        if self.graph().live_wires().into_iter().all(|is_live| is_live) {
            return Ok(self.clone());
        }
        let mut mapper = Mapper::new(&Identity);
        mapper.prunes = true;
        mapper.diagram(&Builder::new(), self, &Frame::default())
    }

    /// Whether each input is read, or gives the size of a symbol that those which are read leave open.
    fn needed_inputs(&self) -> Vec<bool> {
        let (graph, live) = (self.graph(), self.graph().live_wires());
        let mut needed: Vec<bool> = graph.open.sources.iter().map(|wire| live[wire.0]).collect();
        let read = self.with_inputs(&needed);
        let mut open: HashSet<String> = read.symbols().into_iter().collect();
        // Gives how many symbols the port settles.
        let mut bind = |port: &Port| {
            port.ty().shape().iter().filter_map(|dim| dim.as_symbol()).filter(|&symbol| open.remove(symbol)).count()
        };
        read.inputs().iter().for_each(|port| _ = bind(port));
        needed.iter_mut().zip(self.inputs()).for_each(|(needed, port)| *needed |= bind(&port) > 0);
        needed
    }

    /// The wires of the other inputs stay behind, unconnected, until the diagram is pruned.
    fn with_inputs(&self, kept: &[bool]) -> Diagram {
        let mut diagram = self.clone();
        let graph = diagram.graph_mut();
        let ports = graph.inputs.iter().cloned().zip(graph.open.sources.iter().copied());
        (graph.inputs, graph.open.sources) = ports.zip(kept).filter_map(|(port, &kept)| kept.then_some(port)).unzip();
        diagram
    }
}
