//! Cutting a diagram down to some of its outputs.

use std::collections::HashSet;

use crate::diagram::{Diagram, Port};
use crate::error::{Result, ensure, error, suggest};

impl Diagram {
    /// The diagram of these outputs alone, in this order, without the boxes, params and inputs that they do not need:
    /// a trained model without its loss and labels, say.
    pub fn select_outputs(&self, names: &[impl AsRef<str>]) -> Result<Diagram> {
        let outputs = self.graph().outputs();
        let mut seen = HashSet::new();
        let mut chosen = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            ensure!(seen.insert(name), Graph, "two outputs are named `{name}`");
            let known = outputs.clone().map(|(port, _)| &*port.name);
            let absent = || error!(Graph, "there is no output `{name}`{}", suggest(name, known));
            let (port, wire) = outputs.clone().find(|(port, _)| *port.name == *name).ok_or_else(absent)?;
            chosen.push((port.clone(), wire));
        }
        let mut selected = self.clone();
        selected.graph_mut().set_outputs(chosen);
        selected.without_unneeded(self.graph().sources().len())
    }

    /// [`pruned`](Self::pruned), and without those of the first `optional` inputs that are not needed.
    pub(super) fn without_unneeded(&self, optional: usize) -> Result<Diagram> {
        let pruned = self.pruned()?;
        pruned.with_inputs(&pruned.needed_inputs(optional)).pruned()
    }

    /// Whether each input is read, or gives the size of a symbol that those which are read leave open.
    fn needed_inputs(&self, optional: usize) -> Vec<bool> {
        let live = self.graph().live_wires();
        let inputs = self.graph().sources().iter().enumerate();
        let mut needed: Vec<bool> = inputs.map(|(index, wire)| live[wire.0] || index >= optional).collect();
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

    fn with_inputs(&self, kept: &[bool]) -> Diagram {
        let mut diagram = self.clone();
        diagram.graph_mut().select_inputs(&Vec::from_iter((0..kept.len()).filter(|&index| kept[index])));
        diagram
    }
}
