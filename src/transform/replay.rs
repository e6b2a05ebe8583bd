//! Copying a diagram's boxes into a builder, for the passes that add boxes around them.

use crate::diagram::{Builder, Diagram, Graph, Label, Wire};
use crate::error::Result;

/// For each wire of a graph, its copy.
pub(crate) struct Copies<'g>(Vec<Option<Wire<'g>>>);

impl<'g> Copies<'g> {
    pub fn of(&self, wires: &[open_hypergraphs::lax::NodeId]) -> Vec<Wire<'g>> {
        wires.iter().filter_map(|wire| self.0[wire.0]).collect()
    }
}

impl Builder {
    /// Has `copy` make the results of each box of `graph` in turn, from the box's position, label and copied operands.
    /// New boxes take the place in the source of the box that they stand for.
    pub(crate) fn replay<'g>(
        &'g self,
        graph: &Graph,
        inputs: &[Wire<'g>],
        mut copy: impl FnMut(usize, &Label, &[Wire<'g>]) -> Result<Vec<Wire<'g>>>,
    ) -> Result<Copies<'g>> {
        let mut copies = Copies(vec![None; graph.names.len()]);
        graph.open.sources.iter().zip(inputs).for_each(|(wire, &input)| copies.0[wire.0] = Some(input));
        for (position, (label, edge)) in graph.boxes().enumerate() {
            let outer = self.set_origin(Some(label.origin.clone()));
            let results = copy(position, label, &copies.of(&edge.sources))?;
            for (wire, result) in edge.targets.iter().zip(results) {
                let result = result.conform(graph.ty(*wire));
                copies.0[wire.0] = Some(graph.names[wire.0].as_ref().map_or(result, |name| result.named(name)));
            }
            self.set_origin(outer);
            self.status()?;
        }
        Ok(copies)
    }

    /// Adds a diagram's boxes, which share this one's symbols and params, and gives its outputs.
    pub(crate) fn splice<'g>(&'g self, diagram: &Diagram, inputs: &[Wire<'g>]) -> Result<Vec<Wire<'g>>> {
        let copies =
            self.replay(diagram.graph(), inputs, |_, label, operands| Ok(self.push_all(label.op.clone(), operands)))?;
        Ok(copies.of(&diagram.graph().open.targets))
    }

    /// An input like each of the diagram's.
    pub(crate) fn inputs_of(&self, diagram: &Diagram) -> Vec<Wire<'_>> {
        diagram.inputs().iter().map(|port| self.input(port.name(), port.ty().clone())).collect()
    }

    /// The diagram so far with these outputs, which have no names, less the boxes that they do not depend on.
    pub(super) fn finish_unnamed<'g>(&'g self, outputs: &[Wire<'g>]) -> Result<Diagram> {
        self.finish(outputs.iter().map(|&wire| ("", wire)))?.pruned()
    }
}

impl Diagram {
    /// [`inline`](Self::inline), at no cost where there is nothing to do.
    pub(super) fn without_calls(&self) -> Result<Diagram> {
        if self.graph().call_depth == 0 { Ok(self.clone()) } else { self.inline() }
    }
}
