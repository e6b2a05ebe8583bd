//! Copying a diagram's boxes into a builder, for the passes that add boxes around them.

use crate::diagram::{Builder, Diagram, Graph, Images, Operation, Wire};
use crate::error::Result;

impl Builder {
    /// Has `copy` make the results of each box of `graph` in turn, from the box and its copied operands. New boxes
    /// take the place in the source of the box that they stand for, and their results its results' names and types.
    pub(crate) fn replay<'g>(
        &'g self,
        graph: &Graph,
        inputs: &[Wire<'g>],
        mut copy: impl FnMut(Operation, &[Wire<'g>]) -> Result<Vec<Wire<'g>>>,
    ) -> Result<Images<Wire<'g>>> {
        self.with_graph(|own| own.fresh.follow(graph.fresh));
        graph.walk(inputs.iter().copied(), |operation, operands| {
            let outer = self.set_origin(Some(operation.label.origin.clone()));
            let mut results = copy(operation, &operands)?;
            for (&wire, result) in operation.edge.targets.iter().zip(&mut results) {
                *result = result.conform(graph.ty(wire));
                if let Some(name) = graph.given_name(wire) {
                    result.named(name);
                }
            }
            self.set_origin(outer);
            self.status().map(|()| results)
        })
    }

    /// Adds a diagram's boxes, which share this one's params and given symbols, and gives its outputs.
    pub(crate) fn splice<'g>(&'g self, diagram: &Diagram, inputs: &[Wire<'g>]) -> Result<Vec<Wire<'g>>> {
        let diagram = self.with_graph(|graph| diagram.apart(&[], &mut graph.fresh))?;
        let copy =
            |operation: Operation, operands: &[Wire<'g>]| Ok(self.push_all(operation.label.op.clone(), operands));
        Ok(self.replay(diagram.graph(), inputs, copy)?.of(diagram.graph().targets()))
    }

    /// An input like each of the diagram's.
    pub(crate) fn inputs_of(&self, diagram: &Diagram) -> Vec<Wire<'_>> {
        diagram.inputs().iter().map(|port| self.input(port.name(), port.ty().clone())).collect()
    }
}
