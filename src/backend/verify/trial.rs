//! Finding the first wire at which two backends part.

use open_hypergraphs::lax::NodeId;

use super::{Gap, Runner, roundings};
use crate::diagram::{Diagram, Operation, PortLabel};
use crate::error::{Error, Result, error};
use crate::tensor::Tensor;

fn with_outputs(diagram: &Diagram, wires: &[NodeId]) -> Diagram {
    let mut exposed = diagram.clone();
    exposed.graph_mut().set_outputs(wires.iter().map(|&wire| (PortLabel::named(""), wire)));
    exposed
}

/// A wire on which the backends differ.
type Parting = (NodeId, Gap);

pub(super) struct Trial<'a> {
    /// With its calls inlined, so that the wires within them can be looked at.
    pub diagram: Diagram,
    pub inputs: &'a [Tensor],
    /// The wires at whose roundings the reference takes over the backend's values.
    pub rounded: Vec<NodeId>,
    pub backend: Runner<'a>,
    pub reference: Runner<'a>,
    pub tolerance: f64,
    pub least_scale: f64,
}

impl Trial<'_> {
    /// A gap for each output, and then for each rounded wire.
    pub fn gaps(&self, diagram: &Diagram) -> Result<Vec<Gap>> {
        let on_backend = |diagram: &Diagram| {
            (self.backend)(diagram, self.inputs).map_err(|cause| cause.note("the reference backend has no such error"))
        };
        let (got, wanted) = if self.rounded.is_empty() {
            let wanted = (self.reference)(diagram, self.inputs)?;
            (on_backend(diagram)?, wanted)
        } else {
            // The outputs come from a run of their own, in which nothing else is looked at.
            let outputs = diagram.graph().targets();
            let exposed = with_outputs(diagram, &[outputs, &self.rounded].concat());
            let rounded = on_backend(&exposed)?.split_off(outputs.len());
            let fed = roundings::fed_from_outside(&exposed, &self.rounded)?;
            let wanted = (self.reference)(&fed, &[self.inputs, &rounded].concat())?;
            ([on_backend(diagram)?, rounded].concat(), wanted)
        };
        Ok(got.iter().zip(&wanted).map(|(got, wanted)| Gap::between(got, wanted, self.least_scale)).collect())
    }

    /// Runs the diagram with these wires for its outputs, and gives the first that differs.
    fn first_among(&self, wires: &[NodeId]) -> Result<Option<Parting>> {
        let gaps = self.gaps(&with_outputs(&self.diagram, wires))?;
        Ok(wires.iter().copied().zip(gaps).find(|(_, gap)| gap.error > self.tolerance))
    }

    /// The boxes that compute something an output depends on, in order.
    pub fn working_boxes(&self) -> Vec<Operation<'_>> {
        let live = self.diagram.graph().live_wires();
        self.diagram.boxes().filter(|operation| operation.name() != "param" && operation.gives_any(&live)).collect()
    }

    /// All in one run: a wire left out could be fused, and a later one would take the blame.
    pub fn first_exposed(&self) -> Result<Option<Parting>> {
        let wires: Vec<NodeId> = self.working_boxes().iter().flat_map(|each| each.edge.targets.clone()).collect();
        self.first_among(&wires)
    }

    /// Bisects on where to cut the diagram short. Only the wires that cross a cut are looked at, so fusion survives.
    pub fn first_fused(&self, mut parting: Parting) -> Result<Parting> {
        let (boxes, graph) = (self.working_boxes(), self.diagram.graph());
        let (mut agrees, mut differs) = (0, boxes.len());
        while differs - agrees > 1 {
            let cut = agrees.midpoint(differs);
            let mut read_later = vec![false; graph.wire_count()];
            let reads = boxes[cut..].iter().flat_map(|each| &each.edge.sources).chain(graph.targets());
            reads.for_each(|wire| read_later[wire.0] = true);
            let made = boxes[..cut].iter().flat_map(|each| each.edge.targets.iter().copied());
            match self.first_among(&made.filter(|wire| read_later[wire.0]).collect::<Vec<_>>())? {
                Some(earlier) => {
                    differs = cut;
                    parting = earlier;
                }
                None => agrees = cut,
            }
        }
        Ok(parting)
    }

    pub fn report(&self, (wire, gap): Parting) -> Error {
        let (name, tolerance) = (self.diagram.graph().name(wire), self.tolerance);
        let mut report = error!(Backend, "the backends part at the wire `{name}`: {}", gap.place).at_wire(name);
        if let Some(producer) = self.diagram.boxes().find(|operation| operation.edge.targets.contains(&wire)) {
            let operands = producer.operands().into_iter().map(|port| (port.name().to_owned(), port.ty().to_string()));
            report = report.at(producer.location().clone()).showing(producer.to_string(), &Vec::from_iter(operands));
        }
        if gap.error.is_finite() {
            report = report.note(format!("the error is {:.1e}; the tolerance is {tolerance:.1e}", gap.error));
        }
        report
    }
}
