//! The walks over a graph that every pass is made of.

use open_hypergraphs::lax::NodeId;

use super::Graph;
use crate::diagram::Operation;
use crate::error::Result;

/// What a [walk](Graph::walk) has made of each wire.
pub(crate) struct Images<T>(Vec<Option<T>>);

impl<T: Clone> Images<T> {
    /// Wires of boxes that the walk passed over are left out.
    pub fn of(&self, wires: &[NodeId]) -> Vec<T> {
        wires.iter().filter_map(|wire| self.0[wire.0].clone()).collect()
    }
}

/// Which of `count` wires the `roots` depend on. `boxes` are in running order, each with its results, and `needs` gives
/// the wires that one depends on.
pub(crate) fn live_wires<'a, T, Needs: Iterator<Item = NodeId>>(
    count: usize,
    roots: impl IntoIterator<Item = NodeId>,
    boxes: impl DoubleEndedIterator<Item = (T, &'a [NodeId])>,
    needs: impl Fn(T) -> Needs,
) -> Vec<bool> {
    let mut live = vec![false; count];
    for root in roots {
        live[root.0] = true;
    }
    for (each, results) in boxes.rev() {
        if results.iter().any(|wire| live[wire.0]) {
            needs(each).for_each(|wire| live[wire.0] = true);
        }
    }
    live
}

impl Graph {
    /// Carries a value along each wire. `visit` makes the values of a box's results from those of its operands, or
    /// gives none to pass over a box that nothing will ask about.
    pub fn walk<'a, T: Clone>(
        &'a self,
        inputs: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(Operation<'a>, Vec<T>) -> Result<Vec<T>>,
    ) -> Result<Images<T>> {
        let mut images = Images(vec![None; self.wire_count()]);
        for (wire, input) in self.sources().iter().zip(inputs) {
            images.0[wire.0] = Some(input);
        }
        for operation in self.operations() {
            let results = visit(operation, images.of(&operation.edge.sources))?;
            for (wire, result) in operation.edge.targets.iter().zip(results) {
                images.0[wire.0] = Some(result);
            }
        }
        Ok(images)
    }

    /// Which wires the outputs depend on.
    pub fn live_wires(&self) -> Vec<bool> {
        self.wires_behind(self.targets().iter().copied())
    }

    /// Which wires the `roots` depend on, for their values or their sizes.
    pub fn wires_behind(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let computed = self.computed();
        let boxes = self.operations().map(|operation| (operation, &operation.edge.targets[..]));
        live_wires(self.wire_count(), roots, boxes, |Operation { label, edge, .. }| {
            let symbols = if computed.is_empty() { Vec::new() } else { label.op.symbols() };
            edge.sources.iter().copied().chain(symbols.into_iter().filter_map(|symbol| computed.get(symbol).copied()))
        })
    }

    /// How often each wire is an operand or an output.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.wire_count()];
        for wire in self.boxes().flat_map(|(_, edge)| &edge.sources).chain(self.targets()) {
            counts[wire.0] += 1;
        }
        counts
    }

    /// The same inputs and file, with no boxes or outputs yet.
    pub fn with_inputs_only(&self) -> Result<Graph> {
        let mut copy =
            Graph { unconditional: self.unconditional, file: self.file.clone(), fresh: self.fresh, ..Graph::new() };
        for (port, wire) in self.inputs() {
            copy.add_input(port.clone(), self.ty(wire).clone())?;
        }
        Ok(copy)
    }

    /// A copy with only the boxes that give a `live` wire. Those must include all that they read, and the outputs.
    pub fn keeping(&self, live: &[bool]) -> Result<Graph> {
        let mut copy = self.with_inputs_only()?;
        let images = self.walk(copy.sources().to_vec(), |operation, operands| {
            if !operation.gives_any(live) {
                return Ok(Vec::new());
            }
            let results = copy.add_copy(operation.label.clone(), &operands, operation.result_types())?;
            for (&own, &image) in operation.edge.targets.iter().zip(&results) {
                copy.suggest_name(image, self.given_name(own));
            }
            Ok(results)
        })?;
        copy.set_outputs(self.outputs.iter().cloned().zip(images.of(self.targets())));
        Ok(copy)
    }
}
